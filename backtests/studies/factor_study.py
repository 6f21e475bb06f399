"""`mine factors`: after Ludvigson and Ng (2007) and Wang and Kuo (2004)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from backtests.core.text import counted, number, stamp
from backtests.studies.macro_panel import FactorOptions, load_panel
from backtests.studies.result import Findings
from backtests.studies.source import StudyInput
from backtests.studies.study import SIGNIFICANT, study
from backtests.studies.wording import p_phrase
from feeds.wording import some
from signals.mining.factors import (
    extract_factors,
    forecast_recursively,
    most_factors,
    regress,
    risk_return,
)
from signals.mining.information import rank_by_gain
from signals.mining.regression import against_the_mean
from signals.mining.selection import select_factors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_TRAINING_ROWS, _FEWEST_TEST_ROWS = 30, 15
_TESTS = 2  # one for the return, one for its volatility


@study()
def factors(source: StudyInput, options: FactorOptions) -> Findings:
    """Find the few factors behind many series, and test their forecasts of return and volatility.

    `data` is monthly or quarterly tables, or the prices of 3 tickers or more. It takes no `labels`.
    Parameters go in as keyword `options`, or in `params`.

    Example:
        import backtests
        from feeds import simulate_market
        print(backtests.studies.factors(simulate_market(2000, 9), horizon=1).headline)
    """
    panel = load_panel(source, options)
    series = panel.series
    horizon = options.horizon or (3 if panel.period == "month" else 1)
    ahead = {
        "return": panel.returns.rolling(horizon).sum(),
        "volatility": panel.variances.rolling(horizon).sum().clip(0) ** 0.5,
    }
    # One row for each horizon, so that no two targets overlap.
    targets = pd.DataFrame(ahead).shift(-horizon - options.lag)[::horizon].dropna()
    rows = series.index.get_indexer(targets.index)
    first = round(len(targets) * (1 - options.holdout))
    if first < _FEWEST_TRAINING_ROWS or len(rows) - first < _FEWEST_TEST_ROWS:
        needed = max(
            _FEWEST_TRAINING_ROWS / (1 - options.holdout), _FEWEST_TEST_ROWS / options.holdout
        )
        spans = f"{np.ceil(needed):.0f} spans of {counted(horizon, panel.period)}"
        raise source.too_few(spans, len(rows), "Give more dates, or a shorter horizon.")

    found = extract_factors(series.to_numpy(), options.max_factors)
    count = found.scores.shape[1]
    scores = pd.DataFrame(found.scores, series.index, [f"factor {n + 1}" for n in range(count)])
    findings = Findings(count > 0, "")
    findings.say(
        f"Forecasts are of the next {counted(horizon, panel.period)}, from values "
        f"{counted(options.lag, panel.period)} old, and are scored from "
        f"{stamp(targets.index[first])}.",
        factors=count,
        variance_share=found.variance_shares[:count].sum(),
    )
    if count == most_factors(series.shape, options.max_factors):
        findings.say(f"Bai and Ng's criterion keeps all {count} that it tries; there may be more.")
    findings.table(
        "factors", "Factors", _describe(series, scores, found.variance_shares), ("share",)
    )
    forecasts = forecast_recursively(
        series.to_numpy(), rows, targets.to_numpy(), first, options.max_factors
    )
    fitted, works = _regressions(findings, scores.iloc[rows], targets, forecasts, first)
    _select(findings, series.iloc[rows], targets, first, options)
    findings.headline = (
        f"{counted(count, 'factor')}, with {found.variance_shares[:count].sum():.0%} of the "
        f"variance of {series.shape[1]:,} series. Out of sample they forecast "
        + (" and ".join(works) or "neither return nor volatility")
        + ("." if len(works) != 1 else " only.")
        if count
        else f"The {series.shape[1]:,} series have no common factor."
    )
    findings.table("scores", "The factors' values", scores.reset_index(names="date"), shown=False)
    findings.picture(
        "Each component's share of the variance, and the first factors through time",
        partial(_draw_factors, found.variance_shares, scores),
        height=4.4,
    )
    if count:
        findings.picture(
            "Fitted risk and return, and the forecasts' gain over the past mean",
            partial(_draw_forecasts, fitted, targets, forecasts),
        )
    return findings


def _describe(series: pd.DataFrame, scores: pd.DataFrame, shares: np.ndarray) -> pd.DataFrame:
    rows = []
    for (name, values), share in zip(scores.items(), shares, strict=False):
        nearest = series.corrwith(values).sort_values(key=abs, ascending=False).head(5)
        words = ", ".join(f"{column} ({value:+.2f})" for column, value in nearest.items())
        rows.append({"factor": name, "share": share, "most_correlated": words})
    return pd.DataFrame(rows, columns=["factor", "share", "most_correlated"])


def _regressions(
    findings: Findings,
    scores: pd.DataFrame,
    targets: pd.DataFrame,
    forecasts: np.ndarray,
    first: int,
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the fitted values, and the targets that the factors forecast out of sample."""
    tables, works, fitted = [], [], pd.DataFrame(index=targets.index)
    for (name, actual), forecast in zip(targets.items(), forecasts.T, strict=True):
        terms, fitted[name] = regress(scores, actual.to_numpy())
        inside = fitted[name].var() / actual.var()
        mean = actual.expanding().mean().shift().to_numpy()
        outside, p_value = against_the_mean(
            actual.to_numpy()[first:], forecast[first:], mean[first:]
        )
        p_value = min(1.0, _TESTS * p_value)
        works += [name] if p_value <= SIGNIFICANT else []
        findings.say(
            f"The factors explain {inside:.1%} of the {name} in sample, and {outside:z.1%} when "
            f"estimated afresh at each date ({p_phrase(p_value)}).",
            **{name: {"r_squared": inside, "out_of_sample_r_squared": outside, "p_value": p_value}},
        )
        tables.append(terms.assign(of=name))
    relation = risk_return(fitted["return"].to_numpy(), fitted["volatility"].to_numpy())
    if relation is None:
        findings.say(
            "With no factor for one of them, there is no risk-return relation to measure.",
            risk_return_slope=None,
        )
    else:
        slope = relation.iloc[1]
        findings.say(
            f"Given their last values, the fitted return moves by {slope['coefficient']:+.2f} for "
            f"each unit of fitted volatility (t = {number(slope['t'], 1)}); their plain "
            f"correlation is {fitted['return'].corr(fitted['volatility']):+.2f}. Both are fitted "
            "in sample from the same factors, so t overstates the evidence.",
            risk_return_slope=slope["coefficient"],
        )
        tables.append(relation.assign(of="fitted return"))
    terms = pd.concat(tables)[["of", "term", "coefficient", "t"]]
    findings.table("regressions", "Regressions on the factors that the BIC keeps", terms)
    return fitted, works


def _select(
    findings: Findings, X: pd.DataFrame, targets: pd.DataFrame, first: int, options: FactorOptions
) -> None:
    chosen, redundant = [], []
    for name, actual in targets.items():
        selection = select_factors(
            X,
            actual.to_numpy(),
            first,
            search=options.search,
            min_independence=options.min_independence,
            seed=options.seed,
        )
        p_value, names = min(1.0, _TESTS * selection.p_value), list(selection.importance.index)
        findings.found |= p_value <= SIGNIFICANT
        findings.say(
            f"For the {name}, {options.search} search among "
            f"{X.shape[1] - len(selection.redundant):,} independent series keeps "
            + (
                f"{some(names)}. A network on them leaves {selection.undiscovered_share:.0%} "
                f"unexplained on later dates ({p_phrase(p_value)})."
                if names
                else "none."
            )
        )
        findings.measures[name] |= {
            "selected": names,
            "undiscovered_share": selection.undiscovered_share,
            "selection_p_value": p_value,
        }
        chosen += [(name, *each) for each in selection.importance.items()]
        redundant += [(name, *each) for each in selection.redundant.items()]
    findings.table(
        "selected",
        "Independent, important series",
        pd.DataFrame(chosen, columns=["for", "series", "importance"]),
        note="Importance is the R squared on later dates that is lost when the series is shuffled.",
    )
    repeats = pd.DataFrame(redundant, columns=["for", "series", "repeats"])
    findings.table("redundant", "Series that repeat another", repeats, shown=False)
    gains = rank_by_gain(X, (targets["return"] > 0).to_numpy(int))
    passing = int((gains["p"] <= SIGNIFICANT).sum())
    findings.say(
        f"{gains['series'][0]} tells most about the direction of the return "
        f"({gains['gain_bits'][0]:.3f} bits); {passing} of {len(gains):,} tell more than chance.",
        informative_series=passing,
    )
    findings.table("information_gain", "Information gain on the return's direction", gains)


def _draw_factors(shares: np.ndarray, scores: pd.DataFrame, figure: "Figure") -> None:
    shown = scores.iloc[:, :3]
    layout = [["scree", name, name] for name in shown] or [["scree"]]
    axes = figure.subplot_mosaic(layout)
    colours = ["C0" if n < scores.shape[1] else "0.7" for n in range(len(shares[:15]))]
    axes["scree"].bar(range(1, len(colours) + 1), 100 * shares[:15], color=colours)
    axes["scree"].set(xlabel="component (grey is not kept)", ylabel="variance (%)")
    axes["scree"].locator_params(axis="x", integer=True)
    for name, values in shown.items():
        axes[name].plot(values, linewidth=0.7)
        axes[name].set(ylabel=name)


def _draw_forecasts(
    fitted: pd.DataFrame, targets: pd.DataFrame, forecasts: np.ndarray, figure: "Figure"
) -> None:
    relation, gains = figure.subplots(1, 2, width_ratios=(1, 2))
    relation.scatter(100 * fitted["volatility"], 100 * fitted["return"], 8)
    relation.set(xlabel="fitted volatility (%)", ylabel="fitted return (%)")
    errors = (targets - forecasts).dropna() ** 2
    naive = (targets - targets.expanding().mean().shift()).loc[errors.index] ** 2
    for name, saved in ((naive - errors).cumsum() / naive.sum()).items():
        gains.plot(100 * saved, label=name)
    gains.axhline(0, color="0.4", linestyle=":")
    gains.set(ylabel="squared error saved so far (%)")
    gains.legend()
