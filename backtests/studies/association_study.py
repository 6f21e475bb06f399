"""`mine associations`: after Wittman (2002) and Liao and others (2008)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.core.text import counted, stamp
from backtests.studies.columns import Periodicity, last_of_each
from backtests.studies.result import Findings
from backtests.studies.source import StudyInput
from backtests.studies.study import SIGNIFICANT, StudyOptions, study
from feeds.wording import some
from signals.mining.baskets import check_size, mine_rules, to_baskets
from signals.mining.clustering import cluster
from signals.mining.representations import unit_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_BASKETS = 30
_MOST_SERIES_FOR_PAIRS = 30
_RECORD = ("mean_change", "volatility", "later_mean_change", "later_volatility")
_SHARES = ("support", "confidence", "later_support", "later_confidence")


class AssociationOptions(StudyOptions):
    period: Periodicity = Field("week", description="one basket for each")
    threshold: float = Field(0.01, ge=0, lt=1, description="a larger move is an up or a down")
    min_support: float = Field(0.1, gt=0, le=1, description="share of baskets that bear a rule out")
    min_confidence: float = Field(0.6, ge=0, le=1, description="for rules within one period")
    min_lagged_confidence: float = Field(0.35, ge=0, le=1, description="for lagged rules")
    max_premises: int | None = Field(
        None, ge=1, le=4, description="items in a premise; by default 2, or 1 above 30 series"
    )
    lag: int = Field(1, ge=1, description="periods from a lagged rule's premise to its conclusion")
    holdout: float = Field(
        0.3, ge=0, le=0.9, description="share of the baskets, the latest, kept to test the rules"
    )
    max_rules: int = Field(500, ge=1, description="strongest rules of each kind that are kept")
    label_column: str | None = Field(None, description="the column of --labels to build indices by")


@study(takes_labels=True)
def associations(source: StudyInput, options: AssociationOptions) -> Findings:
    """Find the rises and falls that come together or in turn, and test them on later dates.

    `data` is tickers' prices. With `labels`, the rules are between an index of each label.
    Parameters go in as keyword `options`, or in `params`.

    Example:
        import backtests
        rules = backtests.studies.associations("MSFT", period="month").tables["lagged_rules"]
    """
    changes = _changes(source, options)
    premises = options.max_premises or (2 if changes.shape[1] <= _MOST_SERIES_FOR_PAIRS else 1)
    check_size(changes.shape[1], premises)
    split = round(len(changes) * (1 - options.holdout))
    if split - options.lag < _FEWEST_BASKETS:
        needed = f"{_FEWEST_BASKETS + options.lag} baskets to mine, one for each {options.period}"
        raise source.too_few(needed, split, "Give more dates, or a shorter period.")
    baskets = to_baskets(changes.to_numpy(), options.threshold)
    mine = partial(
        mine_rules,
        baskets[:split],
        baskets[split:],
        min_support=options.min_support,
        most_items=premises,
        keep=options.max_rules,
    )
    same, same_count = mine(lag=0, min_confidence=options.min_confidence)
    lagged, lagged_count = mine(lag=options.lag, min_confidence=options.min_lagged_confidence)
    same_held, lagged_held = (rules[rules["later_p"] <= SIGNIFICANT] for rules in (same, lagged))

    tested = split < len(changes)
    findings = Findings(
        len(lagged_held) > 0,
        f"{'Worth a backtest' if len(lagged_held) else 'Nothing to trade'}: {len(lagged_held):,} "
        f"of {len(lagged):,} forecasting (lagged) rules held on later data, before costs. Of the "
        f"{len(same):,} rules within a period {len(same_held):,} held, but those only say what "
        "moves together, and cannot be traded."
        if tested
        else f"Mined {counted(len(same), 'rule')} within a period and {len(lagged):,} lagged. "
        "With no holdout, none is tested.",
    )
    test = (
        f" {len(changes) - split:,} later ones test them: a rule holds if its direction does, "
        "after allowing for the number of rules."
    )
    findings.say(
        f"They come from {split:,} baskets up to {stamp(changes.index[split - 1])}, one for each "
        f"{options.period}.{test if tested else ''}",
        baskets=split,
        later_baskets=len(changes) - split,
        same_period_rules=same_count,
        same_period_held=len(same_held),
        lagged_rules=lagged_count,
        lagged_held=len(lagged_held),
    )
    if max(same_count, lagged_count) > options.max_rules:
        findings.say(
            f"In all, {same_count:,} rules within a period and {lagged_count:,} lagged ones pass "
            f"the limits; the strongest {options.max_rules:,} of each kind are kept."
        )
    items = [f"{name} {way}" for way in ("up", "down") for name in changes.columns]
    for name, title, rules in (
        ("rules", "Rules within a period, strongest first", same),
        ("lagged_rules", f"Rules with a lag of {counted(options.lag, options.period)}", lagged),
    ):
        findings.table(name, title, _in_words(rules, items, tested), _SHARES)
        if tested and len(rules):
            findings.say(
                f"The median lift of the {'lagged' if rules is lagged else 'same-period'} rules "
                f"went from {rules['lift'].median():.2f} to {rules['later_lift'].median():.2f}."
            )
    linked = same_held if tested else same
    _portfolios(findings, changes, split, linked, options.seed)
    findings.picture(
        "Each rule's lift when mined and later" if tested else "Each rule's support and confidence",
        partial(_draw, same, lagged, tested),
    )
    return findings


def _changes(source: StudyInput, options: AssociationOptions) -> pd.DataFrame:
    """Each series' change in each period. With labels, the series are equal-weight indices."""
    prices = source.prices()
    labels = source.labels_for(prices.columns, options.label_column)
    if labels is None:
        return last_of_each(source.balanced(prices), options.period).pct_change().iloc[1:]
    prices = source.using(prices.loc[:, labels.notna()])
    changes = last_of_each(prices, options.period).pct_change().iloc[1:]
    indices = changes.T.groupby(labels).mean().T
    source.note(
        f"Built {indices.shape[1]} equal-weight indices from the labels. A stock counts in "
        "the periods in which it has a change: all but "
        f"{changes.isna().to_numpy().sum():,} of {changes.size:,}."
    )
    if len(empty := indices.columns[indices.isna().any()]):
        source.note(f"Neither up nor down in the periods when they have no stock: {some(empty)}.")
    return indices


def _in_words(rules: pd.DataFrame, items: list[str], tested: bool) -> pd.DataFrame:
    words = rules.assign(
        premise=[" and ".join(items[item] for item in premise) for premise in rules["premise"]],
        conclusion=[items[item] for item in rules["conclusion"]],
    )
    return words if tested else words.loc[:, :"lift"]


def _portfolios(
    findings: Findings, changes: pd.DataFrame, split: int, rules: pd.DataFrame, seed: int
) -> None:
    """Liao's second stage: k-means on the series that the rules tie together."""
    tied = [
        {item % changes.shape[1] for item in (*premise, conclusion)}
        for premise, conclusion in zip(rules["premise"], rules["conclusion"], strict=True)
    ]
    series, rows = np.array(sorted(set().union(*tied)), int), []
    if len(series):
        past = unit_rows(changes.iloc[:split, series].fillna(0).to_numpy().T)
        groups = cluster(past, "kmeans", None if len(series) > 2 else 1, seed)
        for number in range(groups.max() + 1):
            members = series[groups == number]
            basket = changes.iloc[:, members].mean(axis=1)
            record = [
                x for part in (basket[:split], basket[split:]) for x in (part.mean(), part.std())
            ]
            inside = sum(map(set(members).issuperset, tied))
            rows.append([number + 1, ", ".join(changes.columns[members]), inside, *record])
    findings.table(
        "portfolios",
        "Portfolio candidates: k-means on the series that the rules tie together",
        pd.DataFrame(rows, columns=["portfolio", "members", "rules_inside", *_RECORD]),
        _RECORD,
        note="Equal weights; changes are per period and before costs. This is no backtest.",
    )


def _draw(same: pd.DataFrame, lagged: pd.DataFrame, tested: bool, figure: "Figure") -> None:
    x, y = ("lift", "later_lift") if tested else ("support", "confidence")
    kinds = {"within a period": same, "lagged": lagged}
    for axes, (title, rules) in zip(figure.subplots(1, 2), kinds.items(), strict=True):
        held = rules["later_p"] <= SIGNIFICANT
        axes.scatter(rules[x][~held], rules[y][~held], 12, color="0.6", label="not confirmed")
        axes.scatter(rules[x][held], rules[y][held], 12, color="C0", label="held")
        axes.set(title=title, xlabel=x, ylabel=y.replace("_", " "))
        if tested:
            axes.axline((1, 1), slope=1, color="0.4", linewidth=0.8, label="unchanged")
            axes.axhline(1, color="0.4", linestyle=":", label="no association")
            axes.legend()
