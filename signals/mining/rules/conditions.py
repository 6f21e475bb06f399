"""A feature cut into a few steps, and the conditions that can be put on it."""

import calendar
from typing import Any, NamedTuple

import numpy as np

from signals.features.catalogue import CATALOGUE
from signals.features.others import describe_other

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
MOST_STEPS = 13  # the months, and step 0, which is for NaN
_SAMPLED = 20_000
_NAMED_STEPS: dict[str, Any] = {"weekday": calendar.day_name, "month": calendar.month_name}
_FIXED_EDGES = {"day_of_month": (5, 15, 25)}


class Condition(NamedTuple):
    """`feature sign level`, which holds on the steps from `first` to `last`."""

    feature: str
    is_rank: bool  # of the feature's place among the tickers, from 0 to 1
    sign: str
    level: float
    first: int
    last: int

    def __str__(self) -> str:
        if self.feature in _NAMED_STEPS:
            return f"it is {_NAMED_STEPS[self.feature][int(self.level)]}"
        known = CATALOGUE.get(self.feature)
        words, is_fraction = known[:2] if known else describe_other(self.feature)
        if self.is_rank:
            end, part = ("lowest", self.level) if self.sign == "<=" else ("highest", 1 - self.level)
            return f"{words} is in the {end} {part:.0%} of the tickers"
        level = f"{self.level * 100:.10g}%" if is_fraction else f"{self.level:.10g}"
        return f"{words} {self.sign.replace('==', '=')} {level}"


class Stepped(NamedTuple):
    steps: np.ndarray  # shaped like the values
    conditions: list[Condition]


def stepped(
    name: str, values: np.ndarray, counted: np.ndarray, is_rank: bool = False
) -> list[Stepped]:
    """Thresholds are round numbers near the quantiles of the `counted` values.

    A fact of the calendar has a step for each value, so 24 hours come in two parts.
    """
    known = values[counted & np.isfinite(values)]
    if name in _NAMED_STEPS or name == "hour":
        levels, most = np.unique(known), MOST_STEPS - 1
        return [
            Stepped(
                _steps(values, part[:-1]) * np.isin(values, part),
                [Condition(name, False, "==", float(at), n, n) for n, at in enumerate(part, 1)],
            )
            for part in np.split(levels, range(most, len(levels), most))
            if len(levels) > 1
        ]
    edges = np.array(QUANTILES if is_rank else _FIXED_EDGES.get(name) or _round_quantiles(known))
    sample, conditions = known[:: len(known) // _SAMPLED + 1], []
    for step, edge in enumerate(edges.tolist(), 1):
        below = (sample <= edge).mean() if len(sample) else 0.0
        if 0 < below < 0.62:  # the rarer side, or both near the middle
            conditions.append(Condition(name, is_rank, "<=", edge, 1, step))
        if 0.38 < below < 1:
            conditions.append(Condition(name, is_rank, ">", edge, step + 1, len(edges) + 1))
    return [Stepped(_steps(values, edges), conditions)] * bool(conditions)


def _round_quantiles(known: np.ndarray) -> list[float]:
    if not len(known):
        return []
    sample = known[:: len(known) // _SAMPLED + 1]
    edges = np.quantile(sample, QUANTILES, method="lower")
    spread = edges[-2] - edges[1] or np.ptp(sample) or 1.0
    digits = 1 - int(np.floor(np.log10(spread)))
    return sorted({round(float(edge), digits) + 0.0 for edge in edges})


def _steps(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    steps = (~np.isnan(values)).view(np.uint8)
    for edge in edges:
        steps = steps + (values > edge)
    return steps
