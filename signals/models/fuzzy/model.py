"""Fuzzy time series as a walk-forward model."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.errors import InputError, did_you_mean
from signals.model import Model
from signals.models.fuzzy.forecaster import FuzzyFit, FuzzyForecaster, FuzzySettings, Recent, lagged
from signals.models.labels import bar_numbers, forward_return
from signals.models.scorecard import percent

# A change is kept as an index, 102 for +2%, because the fuzzy metric needs positive values.
_UNCHANGED = 100.0
_SPANS = (1, 5, 10)
_OUTLIERS = 0.01
_RANKS = 5


@dataclass(frozen=True)
class ChangeFit:
    """One fit, on the changes over `span` bars."""

    span: int
    limits: tuple[float, float]  # changes beyond these count as these
    fuzzy: FuzzyFit
    training: Recent
    offset: float = 0.0  # what the intervals' midpoints add to every forecast
    threshold: float = 0.0


class FuzzyTS(FuzzySettings, Model):
    """Forecasts the price's next change from fuzzy relations between past changes.

    Example:
        from feeds import load_market
        from signals import FuzzyTS
        targets = FuzzyTS(method="chen").generate(load_market("MSFT", end="2002").bars())
    """

    train_bars: int | None = Field(2500, ge=21, description="the training window grows to this")
    change_bars: int | None = Field(
        None, ge=1, description="bars that a change spans; by default each fit picks 1, 5 or 10"
    )
    threshold: float | None = Field(
        None,
        ge=0,
        description="a smaller forecast keeps the position; by default a quarter of their spread",
    )
    second_factor: str | None = Field(
        None, description="two_factor: the column whose change is used; by default the bar's range"
    )

    label_lookback: ClassVar[int | None] = 0

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        """For each span and series, the latest changes that do not overlap, newest first."""
        count = self.lags + 1
        names: list[str] = []
        columns = []
        for span in self._spans:
            for name, values in self._series(bars, span).items():
                names += (f"{name} over {span} bars, lag {lag}" for lag in range(count))
                columns.append(lagged(values.to_numpy(float), count, span))
        return pd.DataFrame(np.hstack(columns), bars.index, names)

    def label(self, bars: pd.DataFrame) -> pd.Series:
        """The next bar's return, which picks the span. Relations come from the features' lags."""
        return forward_return(bars.close, 1)

    def fit(self, X: pd.DataFrame, y: pd.Series) -> ChangeFit:
        values, returns = X.to_numpy(), y.to_numpy()
        span = max(
            self._spans, key=lambda n: _foresight(self._recent(values, n).main[:, 0], returns)
        )
        training = self._recent(values, span)
        # One crash would stretch the range until all ordinary days shared an interval.
        sizes = np.sort(np.abs(np.log(training.main[:, 0] / _UNCHANGED)))
        reach = np.exp(sizes[int((1 - _OUTLIERS) * len(sizes))] or sizes[-1] or _OUTLIERS)
        limits = (_UNCHANGED / reach, _UNCHANGED * reach)
        settings = {name: getattr(self, name) for name in FuzzySettings.model_fields}
        fuzzy = FuzzyForecaster(**settings).learn(_within(training, limits))
        fitted = ChangeFit(span, limits, fuzzy, training)
        forecasts = _expected(fitted, training.earlier())
        offset = forecasts.mean() - (_within(training, limits).main[:, 0].mean() / _UNCHANGED - 1)
        threshold = forecasts.std() / 4 if self.threshold is None else self.threshold
        return replace(fitted, offset=offset * self.use_relations, threshold=threshold)

    def decide(self, fitted: ChangeFit, X: pd.DataFrame) -> np.ndarray:
        changes = self.forecast(fitted, X)
        return np.where(np.abs(changes) > fitted.threshold, np.sign(changes), np.nan)

    def forecast(self, fitted: ChangeFit, X: pd.DataFrame) -> np.ndarray:
        """The return expected over the `fitted.span` bars after each row."""
        return _expected(fitted, self._recent(X.to_numpy(), fitted.span))

    def explain(self, fitted: ChangeFit) -> str:
        heading = (
            f"Method {self.method}, on the {fitted.span}-bar change in "
            f"{len(fitted.fuzzy.partition)} intervals. A forecast is the average for its interval."
        )
        rules = (
            f"{rule.rule} -> {percent(rule.forecast)} next, {_action(fitted, rule.forecast)}: "
            f"{rule.rose:.0%} of {rule.cases} cases rose"
            for rule in _record(fitted, fitted.training).itertuples()
        )
        return "\n".join([heading, *rules])

    def assess(self, fitted: ChangeFit, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame | None:
        """A row for each interval. Errors are returns; "same as yesterday" forecasts no change."""
        # The changes that end in the first rows began before the fit.
        later = self._recent(X.to_numpy()[bar_numbers(X.index) >= fitted.span], fitted.span)
        if not len(later.main):
            return None
        table = _record(fitted, later).drop(columns="rose")
        in_training = _record(fitted, fitted.training).right
        table.insert(3, "right_in_training", in_training.reindex(table.index))
        return table.rename(columns={"right": "right_afterwards"}).reset_index(drop=True)

    def summarise(self, assessments: pd.DataFrame) -> str:
        def mean(values: pd.Series) -> float:
            return np.average(values, weights=assessments.cases)

        error = mean(assessments.rmse**2) ** 0.5
        naive = mean(assessments.rmse_same_as_yesterday**2) ** 0.5
        return (
            f"Over the {assessments.cases.sum():,} forecasts that followed the fits, the error "
            f"(RMSE) was {percent(error)} of the price, against {percent(naive)} for "
            '"same as yesterday": '
            f"{'better' if error < naive else 'no better'} than expecting no change. The direction "
            f"was right in {mean(assessments.right_afterwards):.0%} of them, and "
            f"{mean(assessments.unseen):.0%} had no relation to go on."
        )

    def reason(self, fitted: ChangeFit, row: pd.DataFrame) -> str:
        latest = self._recent(row.to_numpy(), fitted.span).main[-1, 0]
        state = fitted.fuzzy.partition.states(np.clip(latest, *fitted.limits))
        change = self.forecast(fitted, row)[-1]
        return (
            f"{_interval(fitted, state)} (it is {percent(latest / _UNCHANGED - 1)}) -> "
            f"{percent(change)} next, {_action(fitted, change)}"
        )

    @property
    def _spans(self) -> tuple[int, ...]:
        return (self.change_bars,) if self.change_bars else _SPANS

    @property
    def _series_names(self) -> tuple[str, ...]:
        beside = {"type2": ("high", "low"), "two_factor": ("second",)}
        return ("main", *beside.get(self.method, ()))

    def _series(self, bars: pd.DataFrame, span: int) -> dict[str, pd.Series]:
        before = bars.close.shift(span)
        return {
            name: self._second(bars, span)
            if name == "second"
            else _UNCHANGED * (bars["close" if name == "main" else name] / before)
            for name in self._series_names
        }

    def _second(self, bars: pd.DataFrame, span: int) -> pd.Series:
        if self.second_factor is None:
            return 100 * (bars.high / bars.low - 1)
        if self.second_factor not in bars:
            raise InputError(
                f"second_factor '{self.second_factor}' is not a column of the bars."
                f"{did_you_mean(self.second_factor, bars.columns)} "
                f"Choose from {', '.join(bars.columns)}, or add a series with --extra."
            )
        now, before = bars[self.second_factor], bars[self.second_factor].shift(span)
        # Relative to the mean size, so that zeros and negative values have a change too.
        return 200 * (now - before) / (now.abs() + before.abs()).replace(0, 1)

    def _recent(self, features: np.ndarray, span: int) -> Recent:
        shape = (len(features), len(self._spans), len(self._series_names), self.lags + 1)
        series = features.reshape(shape)[:, self._spans.index(span)].swapaxes(0, 1)
        return Recent(**dict(zip(self._series_names, series, strict=True)))


def _action(fitted: ChangeFit, change: float) -> str:
    return "no order" if abs(change) <= fitted.threshold else "buy" if change > 0 else "sell"


def _foresight(changes: np.ndarray, returns: np.ndarray) -> float:
    """How much the next bar's mean return differs between the fifths of `changes`."""
    cuts = np.sort(changes)[np.arange(1, _RANKS) * len(changes) // _RANKS]
    fifths = np.searchsorted(cuts, changes)
    sums = np.bincount(fifths, returns - returns.mean())
    return (sums**2 / np.maximum(np.bincount(fifths), 1)).sum()


def _within(recent: Recent, limits: tuple[float, float]) -> Recent:
    prices = ("main", "high", "low") if recent.high is not None else ("main",)
    return recent._replace(**{name: np.clip(getattr(recent, name), *limits) for name in prices})


def _expected(fitted: ChangeFit, recent: Recent) -> np.ndarray:
    return fitted.fuzzy.predict(_within(recent, fitted.limits)) / _UNCHANGED - 1 - fitted.offset


def _interval(fitted: ChangeFit, state: np.ndarray) -> str:
    partition = fitted.fuzzy.partition
    start, end = (percent(edge / _UNCHANGED - 1) for edge in partition.starts(state + np.arange(2)))
    lowest, highest = state == partition.states(np.array(fitted.limits))
    where = f"below {end}" if lowest else f"{start} or more" if highest else f"{start} to {end}"
    return f"{fitted.span}-bar change {where}"


def _record(fitted: ChangeFit, recent: Recent) -> pd.DataFrame:
    """For each state, how the forecasts of each row's latest change fared."""
    before = _within(recent.earlier(), fitted.limits)
    forecast, actual = _expected(fitted, before), recent.main[:, 0] / _UNCHANGED - 1
    states, places, cases = np.unique(
        fitted.fuzzy.partition.states(before.main[:, 0]), return_inverse=True, return_counts=True
    )

    def mean(values: np.ndarray | list[bool]) -> np.ndarray:
        return np.bincount(places, values) / cases

    columns = {
        "rule": [_interval(fitted, state) for state in states],
        "forecast": mean(forecast),
        "cases": cases,
        "rose": mean(actual > 0),
        "right": mean(forecast * actual > 0),
        "rmse": mean((forecast - actual) ** 2) ** 0.5,
        "rmse_same_as_yesterday": mean(actual**2) ** 0.5,
        "unseen": mean([key not in fitted.fuzzy.groups for key in fitted.fuzzy.keys(before)]),
    }
    return pd.DataFrame(columns, states)
