"""Six fuzzy time series methods on one core: partition, relations, forecast."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.errors import InputError
from feeds.settings import Parameters
from signals.models.fuzzy.partition import Partition, huarng_length
from signals.models.fuzzy.sets import centre_of_gravity, mean_of_maxima, set_centres

Antecedent = tuple[int, ...]
_TREND_VALUES = 3


class Recent(NamedTuple):
    """What is known at each row, as arrays of rows x lags. Lag 0 is the latest."""

    main: np.ndarray
    second: np.ndarray | None = None  # for two_factor
    high: np.ndarray | None = None  # for type2
    low: np.ndarray | None = None

    def cut(self, cells: Any) -> "Recent":
        """The same rows, or rows and lags, of every series."""
        return Recent(self.main[cells], *(x if x is None else x[cells] for x in self[1:]))

    def earlier(self) -> "Recent":
        """What was known one step before."""
        return self.cut(np.s_[:, 1:])


class FuzzySettings(Parameters):
    """The choices that the forecaster and the trading model share."""

    method: Literal["chen", "weighted", "refined", "type2", "two_factor", "jilani_burney"] = Field(
        "jilani_burney", description="whose fuzzy time series to use"
    )
    length: Literal["average", "distribution"] | Annotated[float, Field(gt=0)] | None = Field(
        None,
        description="an interval's length, or Huarng's rule for it; "
        "by default a seventh of the range for jilani_burney, else average",
    )
    order: int = Field(3, ge=1, le=10, description="two_factor: the states in a relation's key")
    trend: bool = Field(True, description="jilani_burney: lean the sets with the last three values")
    use_relations: bool = Field(
        True, description="learn which states follow which; if not, a state is expected to last"
    )

    @property
    def lags(self) -> int:
        """How many values a forecast looks at."""
        if self.method == "jilani_burney" and self.trend:
            return _TREND_VALUES
        return self.order if self.method == "two_factor" else 1


class FuzzyForecaster(FuzzySettings):
    """Forecasts any series one step ahead: `FuzzyForecaster().fit(past).forecast(series)`.

    Example:
        from signals import FuzzyForecaster
        students = [13055, 13563, 13867, 14696, 15460, 15311, 15603, 15861, 16807]
        forecasts = FuzzyForecaster(method="chen", length=1000).fit(students[:7]).forecast(students)
    """

    universe: tuple[float, float] | None = Field(
        None, description="the range to cut into intervals; by default the training values'"
    )

    def fit(self, series: Any, second: Any = None) -> "FuzzyFit":
        """Learn from a series in time order. two_factor needs a `second` one beside it."""
        return self.learn(_recent(self.lags + 1, series, second))

    def learn(self, recent: Recent) -> "FuzzyFit":
        """Learn from rows of `lags` + 1 values, in time order: lag 0 follows from the others."""
        partition, second = self._partition(recent.main, self.length, self.universe), None
        complete = ~np.isnan(recent.main[:, :2]).any(axis=1)
        if self.method == "refined":
            partition = partition.refined(recent.main[complete, 1], recent.main[complete, 0])
        elif self.method == "jilani_burney":
            partition = partition.split_by_frequency(recent.main[~np.isnan(recent.main[:, 0]), 0])
            if partition.midpoints(np.array(0)) <= 0 or np.nanmin(recent.main) <= 0:
                raise InputError("jilani_burney needs positive values. Shift the series above 0.")
        elif self.method == "two_factor":
            lags = _needed(recent.second, "second", self.method)
            # A length in the main series' units means nothing for another series.
            second = self._partition(lags, self.length if isinstance(self.length, str) else None)
            complete = ~np.isnan(np.hstack([recent.main, lags[:, 1:]])).any(axis=1)
        fit = FuzzyFit(self, partition, second)
        if self.use_relations:
            known = recent.cut(complete)
            successors = partition.states(known.main[:, 0]).tolist()
            groups = defaultdict(list)
            for key, successor in zip(fit.keys(known.earlier()), successors, strict=True):
                groups[key].append(successor)
            fit.groups.update(groups)
        return fit

    def _partition(
        self, lags: np.ndarray, length: Any, universe: tuple[float, float] | None = None
    ) -> Partition:
        if np.isnan(lags[:, 0]).all():
            raise InputError("The series has no values to learn from.")
        if universe and universe[0] >= universe[1]:
            raise InputError(f"The universe {universe} is empty. Give it as (low, high).")
        low, high = universe or (np.nanmin(lags[:, 0]), np.nextafter(np.nanmax(lags[:, 0]), np.inf))
        if length is None and self.method == "jilani_burney":
            margin = 0 if universe else 1e-9 * (abs(high) or 1)  # the top edge is not included
            return Partition.of_length((high + margin - low) / 7, low, high)
        if not isinstance(length, float):
            steps = lags[:, 0] - lags[:, 1]
            length = huarng_length(steps[~np.isnan(steps)], length or "average")
        if not universe:
            low, high = math.floor(low / length) * length, (math.floor(high / length) + 1) * length
        return Partition.of_length(length, low, high)


@dataclass(frozen=True, eq=False)
class FuzzyFit:
    """A partition, and for each key the states that followed it, in time order."""

    settings: FuzzySettings
    partition: Partition
    second_partition: Partition | None
    groups: dict[Antecedent, list[int]] = field(default_factory=dict)
    # Defuzzified sets, kept as they are first needed.
    _centres: dict[int, dict[int, float]] = field(default_factory=dict, repr=False)
    _maxima: dict[frozenset[int], float] = field(default_factory=dict, repr=False)

    def forecast(
        self, series: Any, second: Any = None, high: Any = None, low: Any = None
    ) -> pd.Series:
        """Row t is the forecast for row t + 1, from values up to t; NaN where one is missing.

        two_factor needs the `second` series, and type2 each row's `high` and `low`.
        """
        recent = _recent(self.settings.lags, series, second, high, low)
        needed = self.settings.lags if self.second_partition else 1
        given = np.hstack([lags[:, :needed] for lags in recent if lags is not None])
        known = ~np.isnan(given).any(axis=1)
        forecasts = np.full(len(known), np.nan)
        forecasts[known] = self.predict(recent.cut(known))
        return pd.Series(forecasts, pd.Series(series).index, name="forecast")

    def predict(self, recent: Recent) -> np.ndarray:
        """The next value after each row."""
        cases = list(zip(self.keys(recent), self._circumstances(recent), strict=True))
        forecasts = {case: self._defuzzify(*case) for case in set(cases)}
        return np.array([forecasts[case] for case in cases])

    def keys(self, recent: Recent) -> list[Antecedent]:
        """The left side of each row's relation: its state, or both factors' latest states."""
        if self.second_partition is None:
            return list(zip(self.partition.states(recent.main[:, 0]).tolist()))
        order, second = self.settings.order, _needed(recent.second, "second", "two_factor")
        main = self.partition.states(recent.main[:, :order])
        both = np.hstack([main, self.second_partition.states(second[:, :order])])
        return list(map(tuple, both.tolist()))

    def _circumstances(self, recent: Recent) -> list[Any]:
        """What a method looks at beside the key: the trend, or the states of the high and low."""
        if self.settings.method == "type2":
            extremes = (_needed(lags, "high and low", "type2")[:, 0] for lags in recent[2:])
            return list(zip(*(self.partition.states(x).tolist() for x in extremes), strict=True))
        if self.settings.method == "jilani_burney" and self.settings.trend:
            latest, before, oldest = recent.main[:, :_TREND_VALUES].T
            bend = (latest - before) - (before - oldest)
            return ((bend > 0).astype(int) - (bend < 0)).tolist()
        return [0] * len(recent.main)

    def _defuzzify(self, key: Antecedent, circumstance: Any) -> float:
        method, group = self.settings.method, self.groups.get(key, [key[0]])
        if method in ("chen", "refined"):
            return self._mean_of_maxima(frozenset(group))
        if method == "type2":
            views = [frozenset(self.groups.get((state,), ())) for state in (*key, *circumstance)]
            joined = frozenset.union(*views), frozenset.intersection(*views)
            return sum(self._mean_of_maxima(states or frozenset(key)) for states in joined) / 2
        if method == "weighted":
            return self._weighted_by_recency(group)
        if method == "two_factor" and key not in self.groups:
            return self._weighted_by_recency(key[: self.settings.order][::-1])
        counts = Counter(group)
        centres = self._set_centres(list(counts), circumstance)
        return centre_of_gravity(centres, list(counts.values()))

    def _mean_of_maxima(self, states: frozenset[int]) -> float:
        if states not in self._maxima:
            self._maxima[states] = mean_of_maxima(self.partition, np.array(list(states)))
        return self._maxima[states]

    def _weighted_by_recency(self, states: Sequence[int]) -> float:
        weights: dict[int, int] = {}
        for place, state in enumerate(states, start=1):
            weights[state] = weights.get(state, 0) + place
        midpoints = self.partition.midpoints(np.array(list(weights)))
        return centre_of_gravity(midpoints.tolist(), list(weights.values()))

    def _set_centres(self, states: list[int], trend: int) -> list[float]:
        known = self._centres.setdefault(trend, {})
        if new := [state for state in states if state not in known]:
            harmonic = self.settings.method == "jilani_burney"
            centres = set_centres(self.partition, np.array(new), trend, harmonic)
            known.update(zip(new, centres, strict=True))
        return [known[state] for state in states]


def lagged(values: np.ndarray, count: int, step: int = 1) -> np.ndarray:
    """Rows x lags: column k holds the values of k steps before, NaN before the first."""
    padded = np.concatenate([np.full((count - 1) * step, np.nan), values])
    return padded[np.arange(len(values))[:, None] + step * np.arange(count)[::-1]]


def _recent(count: int, *series: Any) -> Recent:
    arrays = [None if each is None else pd.Series(each).to_numpy(float) for each in series]
    given = [values for values in arrays if values is not None]
    if len({len(values) for values in given}) > 1 or np.isinf(given).any():
        raise InputError("The series must be of one length, with no infinite values.")
    return Recent(*(None if values is None else lagged(values, count) for values in arrays))  # type: ignore[arg-type]


def _needed(lags: np.ndarray | None, name: str, method: str) -> np.ndarray:
    if lags is None:
        raise InputError(f"The method {method} needs the {name} series too. Pass it by name.")
    return lags
