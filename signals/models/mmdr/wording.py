"""MMDR's rules, forecasts and record, as words and table rows."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from signals.models.mmdr.forecast import RuleSet
from signals.models.mmdr.objects import pattern_name
from signals.models.mmdr.pairs import Pairs
from signals.models.mmdr.search import Rule, most_specific
from signals.models.scorecard import percent

COLUMNS = [
    *("rule", "family", "probability_in_training", "probability_afterwards", "pairs_afterwards"),
    *("bars", "right", "wrong", "declined", "intervals", "inside_interval", "mean_width"),
]


def describe_rule(pattern: int, rule: Rule, term_names: list[str]) -> str:
    premises = " and ".join(
        f"{'lower' if comparison % 2 else 'higher'} {term_names[comparison // 2]}"
        for comparison in rule.comparisons
    )
    return f"{pattern_name(pattern)}: {premises} -> higher return"


def in_plain_words(pattern: int, rule: Rule, term_names: list[str]) -> str:
    names = pattern_name(pattern).split()
    days = names if len(names) == 5 else [f"bar {number}" for number in range(1, 6)]

    def words(term: re.Match[str]) -> str:
        first, second, *third = (days[int(place) - 1] for place in term[1].split(","))
        move = f"{first}-to-{second} change"
        return f"{second}-to-{third[0]} change less its {move}" if third else move

    premises = " and ".join(
        f"the {'lower' if comparison % 2 else 'higher'} "
        + re.sub(r"change\(([1-5](?:,[1-5]){1,2})\)", words, term_names[comparison // 2])
        for comparison in rule.comparisons
    )
    return (
        f"of two such weeks, the one with {premises} did better afterwards in "
        f"{rule.probability:.0%} of cases"
    )


def describe_fit(
    by_pattern: dict[int, RuleSet], term_names: list[str], chance: np.ndarray, horizon: int
) -> str:
    families = Counter(rule.family for each in by_pattern.values() for rule in each.rules)
    counts = ", ".join(f"{count} {family}" for family, count in sorted(families.items()))
    lines = [
        f"Rules found: {families.total()}{f' ({counts})' if counts else ''}. Chance alone passes "
        f"about {chance.mean():.0f}: {chance.min()} to {chance.max()} in {len(chance)} searches "
        "with the targets taken from the wrong dates.",
        "A rule compares two runs of five bars, and says which has the higher return over the next "
        f"{horizon} bars. change(i,j) runs from day i to day j, day 5 being the latest; "
        "change(i,j,k) is change(j,k) less change(i,j).",
    ]
    for pattern, rule_set in by_pattern.items():
        chain_ends = most_specific(rule_set.rules)
        lines += (
            f"{describe_rule(pattern, rule, term_names)}: {rule.probability:.0%} of {rule.pairs:,} "
            f"pairs among {len(rule_set.targets):,} objects ({rule.family}, p = {rule.p_value:.2g}"
            f"{', most specific' if rule in chain_ends else ''})"
            for rule in rule_set.rules
        )
    return "\n".join(lines)


def describe_forecast(forecast: pd.Series, horizon: int) -> str:
    action = {1: "buy", -1: "sell", 0: f"no forecast: {forecast.declined}"}[forecast.sign]
    limits = [
        f"{words} {percent(bound)}"
        for words, bound in (("at least", forecast.lower), ("at most", forecast.upper))
        if np.isfinite(bound)
    ]
    if not limits:
        return action
    return (
        f"the next {horizon} bars should return {' and '.join(limits)}; {forecast.for_rise:,.0f} "
        f"comparisons with past weeks imply a rise and {forecast.for_fall:,.0f} a fall -> {action}"
    )


def forecast_row(forecasts: pd.DataFrame, targets: np.ndarray) -> dict[str, Any]:
    signs, lower, upper = (forecasts[name].to_numpy() for name in ("sign", "lower", "upper"))
    right, closed = signs * targets > 0, np.isfinite(upper - lower) & (lower <= upper)
    row = {
        "rule": "all rules together",
        "family": "",
        "bars": len(targets),
        "right": right.mean(),
        "wrong": ((signs != 0) & ~right).mean(),
        "declined": (signs == 0).mean(),
        "intervals": closed.sum(),
    }
    if closed.any():
        row["inside_interval"] = ((lower <= targets) & (targets <= upper))[closed].mean()
        row["mean_width"] = (upper - lower)[closed].mean()
    return row


def rule_row(
    pattern: int, rule: Rule, term_names: list[str], later: Pairs | None
) -> dict[str, Any]:
    hits, pairs, _ = np.ravel(later.score(np.array([rule.comparisons]))) if later else (0, 0, 0)
    return {
        "rule": describe_rule(pattern, rule, term_names),
        "family": rule.family,
        "probability_in_training": rule.probability,
        "probability_afterwards": hits / pairs if pairs else np.nan,
        "pairs_afterwards": pairs,
    }


def summary(table: pd.DataFrame) -> str:
    def mean(column: str, weight: str) -> float:
        return (table[column] * table[weight]).sum() / table[weight].sum()

    sentences = [
        f"On the {table.bars.sum():,.0f} bars that followed the fits, the sign was right on "
        f"{mean('right', 'bars'):.0%}, wrong on {mean('wrong', 'bars'):.0%} and declined on "
        f"{mean('declined', 'bars'):.0%}."
    ]
    if table.intervals.sum():
        sentences.append(
            f"The return fell inside {mean('inside_interval', 'intervals'):.0%} of the "
            f"{table.intervals.sum():,.0f} two-sided intervals, which were "
            f"{percent(mean('mean_width', 'intervals'))} wide on average."
        )
    if table.pairs_afterwards.sum():
        sentences.append(
            f"The rules held for {mean('probability_in_training', 'pairs_afterwards'):.0%} of "
            f"pairs in training and {mean('probability_afterwards', 'pairs_afterwards'):.0%} "
            "afterwards; chance is 50%."
        )
    return " ".join(sentences)
