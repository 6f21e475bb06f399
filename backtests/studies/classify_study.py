"""`mine classify`: after Sun and Li (2008) and Lu and Chen (2009)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.core.text import counted
from backtests.studies.result import Findings
from backtests.studies.source import StudyInput
from backtests.studies.study import SIGNIFICANT, StudyOptions, study
from backtests.studies.wording import p_phrase
from feeds.errors import InputError
from feeds.tables.names import find_column
from feeds.wording import some
from signals.mining.classification import (
    Classifier,
    Learning,
    cross_validate,
    error_rates,
    fit_classifier,
)
from signals.mining.induction import generalise, generalised_relation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TARGET_NAMES = ("class", "label", "target", "bankrupt", "bankruptcy", "distress", "default")
_GROUP_NAMES = ("pair", "firm", "company", "ticker", "symbol")
_RATES = ("type_1_error", "type_2_error", "balanced_accuracy", "precision")


class ClassifyOptions(StudyOptions):
    target: str | None = Field(None, description="the class; by default so named, or the last")
    positive: str | None = Field(None, description="the class to detect; by default the rarer")
    group: str | None = Field(
        None, description="rows that share it stay in one fold; by default pair, firm or ticker"
    )
    ignore: tuple[str, ...] = Field((), description="columns to leave out")
    folds: int = Field(5, ge=2, le=50, description="folds of cross-validation")
    attributes: int = Field(15, ge=1, description="attributes kept, by information gain")
    max_values: int = Field(12, ge=2, description="text with more is generalised or removed")
    max_depth: int = Field(5, ge=1, le=30, description="most conditions in a rule")
    min_leaf: int = Field(5, ge=1, description="fewest training rows behind a rule")
    rounds: int = Field(10, ge=1, le=1000, description="boosted trees, each of depth 3")
    base_rate: float | None = Field(
        None, gt=0, lt=1, description="the class's share outside the sample, for the precision"
    )


@study(takes_labels=True)
def classify(source: StudyInput, options: ClassifyOptions) -> Findings:
    """Learn which columns tell one class of rows from the rest, and score that on unseen rows.

    `data` is a table with a column for the class. `labels` gives text values their parents.
    Parameters go in as keyword `options`, or in `params`.

    Example:
        import backtests
        import pandas as pd
        firms = pd.DataFrame({"debt": [n / 7 for n in range(60)], "bankrupt": [0] * 40 + [1] * 20})
        rules = backtests.studies.classify(firms, folds=3).tables["rules"]
    """
    table, classes, groups, positive = _cases(source, options)
    how = Learning(
        options.attributes, options.max_depth, options.min_leaf, options.rounds, options.seed
    )
    flags = cross_validate(table, classes, groups, options.folds, how)
    base_rate = options.base_rate or classes.mean()
    errors = pd.DataFrame(
        {"model": name, **error_rates(flagged.to_numpy(), classes, base_rate, groups)}
        for name, flagged in flags.items()
    )
    errors["p"] = (errors["p"] * len(errors)).clip(upper=1)
    best = errors.loc[errors["balanced_accuracy"].idxmax()]
    real = best["p"] <= SIGNIFICANT
    findings = Findings(
        real,
        f"The table tells {positive} from the rest with a balanced accuracy of "
        f"{best['balanced_accuracy']:.0%} on unseen rows, where guessing gets 50%."
        if real
        else f"Nothing in the table tells {positive} from the rest better than chance.",
    )
    findings.say(
        f"{classes.sum():,} of {len(classes):,} rows have {positive}. Cuts, attributes and trees "
        f"were learned afresh in each of {options.folds} folds ({p_phrase(best['p'])}).",
        balanced_accuracy=best["balanced_accuracy"],
        p_value=best["p"],
    )
    for row in errors.itertuples():
        findings.say(
            f"{row.model.capitalize()}: {row.type_1_error:.1%} of them missed (Type I), and "
            f"{row.type_2_error:.1%} of the others flagged (Type II)."
        )
    note = f"Precision is the share of flags that are right if {base_rate:.1%} have {positive}."
    findings.table("errors", "Errors on unseen rows", errors, _RATES, note=note)

    classifier = fit_classifier(table, classes, how)
    attributes = pd.DataFrame(
        {
            "attribute": each.name,
            "gain_bits": each.gain_bits,
            "missing": table[each.name].isna().mean(),
            "levels": "; ".join(each.level_names[:-1]),
        }
        for each in classifier.attributes
    )
    if real:
        _explain(findings, classifier, table, classes, positive)
    findings.table("attributes", "Attributes by information gain", attributes, ("missing",))
    findings.picture(
        "Information gain, and errors on unseen rows", partial(_draw, attributes, errors), height=5
    )
    return findings


def _cases(
    source: StudyInput, options: ClassifyOptions
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray | None, str]:
    """The attributes, each row's class (0 or 1) and group, and class 1 in words."""
    table = source.frame(source.table()).reset_index(drop=True)
    table = table.drop(columns=[find_column(table, name, (), "ignore") for name in options.ignore])
    named = find_column(table, options.target, _TARGET_NAMES, "target")
    target = named or table.columns[-1]
    group = find_column(table, options.group, _GROUP_NAMES, "group")
    if unknown := table[target].isna().sum():
        source.note(f"Left out {counted(unknown, 'row')} without a class.")
    table = table[table[target].notna()]
    # Rows of many ratios are equal only if copied. Rows of a few categories are often equal.
    distinct = table.drop_duplicates()
    has_ratios = (distinct.select_dtypes("number").nunique() > len(distinct) / 2).any()
    if has_ratios and (copies := len(table) - len(distinct)):
        source.note(f"Left out {counted(copies, 'copied row')}, which a test fold would recognise.")
        table = distinct
    table = source.using(table)
    classes, positive = _classes(table[target], options.positive)
    groups = None if group is None else pd.factorize(table[group], use_na_sentinel=False)[0]
    members = np.arange(len(table)) if groups is None else groups
    rarer = min(len(np.unique(members[classes == side])) for side in (0, 1))
    if rarer < 2 * options.folds:
        needed = f"{2 * options.folds} {'rows' if group is None else 'groups'} of each class"
        raise source.too_few(needed, rarer, "Give more rows, or fewer folds.")
    if group is not None:
        source.note(f"Rows with the same {group} stay in one fold.")

    table = table.drop(columns=[target, group or target]).replace([np.inf, -np.inf], np.nan)
    table, climbed, removed = generalise(table, options.max_values, source.hierarchy())
    if counters := [name for name, values in table.items() if _counts_rows(values)]:
        table, removed = table.drop(columns=counters), removed + counters
    if climbed:
        source.note(f"Generalised by the labels: {some(climbed)}.")
    if removed:
        source.note(f"Removed as names, row numbers or text of many values: {some(removed)}.")
    if not table.shape[1]:
        raise InputError(f"No column is left to tell {target} from. Add columns of numbers.")
    if missing := table.isna().to_numpy().sum():
        source.note(
            f"{missing:,} values are missing. A rule may ask whether one is; a threshold takes it "
            "for the training median."
        )
    return table, classes, groups, f"{target} = {positive}"


def _classes(values: pd.Series, positive: str | None) -> tuple[np.ndarray, str]:
    words = values.astype(str).str.removesuffix(".0")
    kinds = words.value_counts().sort_index(ascending=False).sort_values(kind="stable").index
    if len(kinds) < 2 or (positive is None and len(kinds) > 2):
        raise InputError(
            f"The class column '{values.name}' has {counted(len(kinds), 'value')}, not 2. Name "
            "another with --param target=NAME, or the value to detect with --param positive=VALUE."
        )
    if positive is not None and positive not in kinds:
        raise InputError(f"'{values.name}' is never {positive}. Its values: {some(kinds)}.")
    positive = kinds[0] if positive is None else positive
    return (words == positive).to_numpy(int), positive


def _counts_rows(values: pd.Series) -> bool:
    """In a file sorted by class, a row number would give the class away."""
    whole = pd.api.types.is_numeric_dtype(values) and (values % 1 == 0).all()
    return bool(whole and values.is_unique and values.is_monotonic_increasing)


def _explain(
    findings: Findings,
    classifier: Classifier,
    table: pd.DataFrame,
    classes: np.ndarray,
    positive: str,
) -> None:
    leaves = classifier.leaves(table)
    rules = pd.DataFrame(
        {
            "rule": rule,
            "says": positive if classifier.tree.posterior[leaf] > 0.5 else "the rest",
            "rows": (leaves == leaf).sum(),
            "positive_share": classes[leaves == leaf].mean(),
        }
        for leaf, rule in classifier.rules().items()
    )
    findings.table(
        "rules",
        "The pruned tree's rules",
        rules.sort_values("positive_share", ascending=False),
        ("positive_share",),
        note="Shares are of the whole table, which the tree learned from, so they flatter it.",
    )
    findings.table(
        "relation",
        "The table generalised to its three best attributes",
        generalised_relation(table, classes, classifier.attributes[:3]),
        ("positive_share",),
    )
    telling = [
        each.name
        for each in classifier.attributes
        if (absent := table[each.name].isna().to_numpy()).sum() >= 20
        and classes[absent].mean() > 3 * classes.mean()
    ]
    if telling:
        findings.say(
            f"Rows that lack a value for {' or '.join(map(repr, telling[:3]))} have {positive} "
            "over three times as often. Check that those gaps came before the outcome."
        )


def _draw(attributes: pd.DataFrame, errors: pd.DataFrame, figure: "Figure") -> None:
    gains, rates = figure.subplots(1, 2, width_ratios=(3, 2))
    best = attributes.head(15)[::-1]
    names = [name if len(name) < 50 else f"{name[:47]}..." for name in best["attribute"]]
    gains.barh(range(len(best)), best["gain_bits"], tick_label=names)
    gains.set(xlabel="information gain (bits)")
    for shift, row in zip((-0.2, 0.2), errors.itertuples(), strict=True):
        heights = [100 * row.type_1_error, 100 * row.type_2_error]
        rates.bar([shift, 1 + shift], heights, 0.4, label=row.model)
    rates.set_xticks([0, 1], ["Type I\n(missed)", "Type II\n(false alarm)"])
    rates.set(ylabel="%")
    rates.margins(y=0.25)
    rates.legend()
