"""A signal that is trained walk-forward, and the one driver that trains it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.errors import InputError
from feeds.market import Market
from signals.base import Signal
from signals.outputs import as_numbers, carry_forward
from signals.targets import Spread, Targets


class Model(Signal):
    """Write `features`, `label`, `fit` and `decide`; the framework withholds the future.

    Example:
        from signals import Model

        class Drift(Model):
            def features(self, bars):
                return bars.close.pct_change(5).to_frame("rise")

            def label(self, bars):
                return bars.close.shift(-5) / bars.close - 1

            def fit(self, X, y):
                return X.rise.corr(y)

            def decide(self, fitted, X):
                return fitted * X.rise > 0
    """

    min_train_bars: int = Field(250, ge=2, description="bars before the first fit")
    train_bars: int | None = Field(750, ge=2, description="the training window grows to this")
    refit_bars: int = Field(125, ge=1, description="bars between fits")
    seed: int = Field(0, ge=0, description="seed for the model's own randomness")

    is_quick: ClassVar[bool] = False
    # With fewer labelled rows than this the model stays flat until the next refit.
    min_labels: ClassVar[int] = 20
    # Bars before a row that its label needs. Stating it spares `label` the older history.
    label_lookback: ClassVar[int | None] = None

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        """Row t may use bars up to t. Rows with a NaN are neither trained on nor decided."""
        raise self._missing("features(self, bars)")

    def label(self, bars: pd.DataFrame) -> pd.Series:
        """What is to be learned. It may look ahead, and must be NaN until it is known."""
        raise self._missing("label(self, bars)")

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Any:
        """Return whatever `decide` needs, such as a fitted scikit-learn estimator."""
        raise self._missing("fit(self, X, y)")

    def decide(self, fitted: Any, X: pd.DataFrame) -> Any:
        """One target for each row, from that row alone. NaN keeps the previous target."""
        raise self._missing("decide(self, fitted, X)")

    def explain(self, fitted: Any) -> str | None:
        """Optional: the fit's rules in words, one to a line."""
        return None

    def assess(self, fitted: Any, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame | None:
        """Optional: a table that scores a fit on the bars that followed it. For reports only."""
        return None

    def summarise(self, assessments: pd.DataFrame) -> str | None:
        """Optional: a few sentences on the `assess` tables of all the fits, stacked."""
        return None

    def reason(self, fitted: Any, row: pd.DataFrame) -> str | None:
        """Optional: the rule that decides this one row of features, in words."""
        return None

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        return walk_forward(self, bars).targets

    def bars_needed(self) -> int:
        return self.min_train_bars - 1

    def targets_on(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        task = partial(
            self._on_ticker, market, keep_walks and type(self).generate is Model.generate
        )
        is_spread = len(market.tickers) > 1 and spread is not map  # which hides a StopIteration
        parts = list(
            spread(task, market.tickers) if is_spread else (task(t) for t in market.tickers)
        )
        walks = {name: walk for name, (_, walk) in zip(market.tickers, parts, strict=True) if walk}
        return Targets.joined(market, (values for values, _ in parts), walks=walks)

    def _on_ticker(self, market: Market, keep_walk: bool, ticker: str) -> tuple[np.ndarray, Any]:
        bars = market.bars(ticker)
        walk = walk_forward(self, bars) if keep_walk and len(bars) else None
        return walk.targets.to_numpy() if walk else self.ticker_targets(
            bars, market.next_stamp
        ), walk

    def readers(self, market: Market) -> list[tuple[Callable[[Any], Any], Callable[[], Any]]]:
        return [(self.features, market.bars), (self.label, market.bars)]


@dataclass(frozen=True)
class Fit:
    """A fit made at the close of row `start`, which decides the rows before `stop`."""

    start: int
    stop: int
    labelled_rows: int
    fitted: Any


@dataclass(frozen=True)
class Walk:
    """One walk-forward pass. `fits` leaves out the refits that had nothing to learn from."""

    model: Model  # the copy that was run
    targets: pd.Series
    features: pd.DataFrame
    complete: np.ndarray  # rows whose features are all known
    fits: list[Fit]

    def rows(self, fit: Fit) -> np.ndarray:
        """The rows that `fit` decides."""
        return fit.start + np.flatnonzero(self.complete[fit.start : fit.stop])


def refit_rows(bars: int, min_train_bars: int, refit_bars: int) -> range:
    """Counted from the first bar, so that new data never rewrites old targets."""
    return range(min_train_bars - 1, bars, refit_bars)


def walk_forward(model: Model, bars: pd.DataFrame) -> Walk:
    """Fit on what was known at each refit, and decide the rows up to the next one."""
    model = model.fresh()
    features = features_of(model, bars)
    decisions = np.full(len(bars), np.nan)
    walk = Walk(
        model, pd.Series(decisions, bars.index, copy=False), features, _complete(features), []
    )
    for start in refit_rows(len(bars), model.min_train_bars, model.refit_bars):
        stop = min(start + model.refit_bars, len(bars))
        rows, y = _training_labels(model, bars, start, walk.complete)
        if len(y) < model.min_labels or (y.to_numpy() == y.iloc[0]).all():
            decisions[start:stop] = 0.0
            continue
        fit = Fit(start, stop, len(y), model.fit(features.take(rows), y))
        walk.fits.append(fit)
        if len(ahead := walk.rows(fit)):
            decisions[ahead] = decisions_of(model, fit.fitted, features.take(ahead))
    first = model.min_train_bars - 1
    if first < len(bars) and np.isnan(decisions[first]):
        decisions[first] = 0.0
    targets = pd.Series(carry_forward(decisions), bars.index)
    return Walk(model, targets, features, walk.complete, walk.fits)


def features_of(model: Model, bars: pd.DataFrame) -> pd.DataFrame:
    """The model's features on the bars' own dates."""
    features = model.features(bars.copy())
    if isinstance(features, pd.Series):
        features = features.to_frame()
    if not isinstance(features, pd.DataFrame):
        raise InputError(
            f"{type(model).__name__}.features returned {type(features).__name__}. "
            "Return a DataFrame with the index of `bars`."
        )
    return _on_dates(features, bars.index, f"{type(model).__name__}.features")


def labels_of(model: Model, bars: pd.DataFrame) -> pd.Series:
    """The model's labels on the bars' own dates, NaN where they are not known."""
    labels = model.label(bars.copy())
    what = f"{type(model).__name__}.label"
    if not isinstance(labels, pd.Series):
        return pd.Series(as_numbers(labels, bars.index, what), bars.index)
    return _on_dates(labels, bars.index, what)


def decisions_of(model: Model, fitted: Any, X: pd.DataFrame) -> np.ndarray:
    return as_numbers(model.decide(fitted, X), X.index, f"{type(model).__name__}.decide")


def known_labels(labels: pd.Series, rows: np.ndarray) -> pd.Series:
    """The labels of these rows, as scikit-learn wants them: masking leaves bools as objects."""
    known = labels.take(rows)
    return known.infer_objects() if known.dtype == object else known


def _training_labels(
    model: Model, bars: pd.DataFrame, refit: int, complete: np.ndarray
) -> tuple[np.ndarray, pd.Series]:
    """The training rows, and their labels as history cut at the refit gives them."""
    first = 0 if model.train_bars is None else max(0, refit + 1 - model.train_bars)
    oldest = 0 if model.label_lookback is None else max(0, first - model.label_lookback)
    labels = labels_of(model, bars.iloc[oldest : refit + 1])
    known = pd.notna(labels.array)[first - oldest :]
    rows = first + np.flatnonzero(known & complete[first : refit + 1])
    return rows, known_labels(labels, rows - oldest)


def _complete(features: pd.DataFrame) -> np.ndarray:
    numbers = features.select_dtypes("number").to_numpy(float, na_value=np.nan)
    return features.notna().to_numpy().all(axis=1) & np.isfinite(numbers).all(axis=1)


def _on_dates(table: Any, index: pd.Index, what: str) -> Any:
    if table.index.equals(index):
        return table
    if not (table.index.is_unique and table.index.isin(index).all()):
        raise InputError(f"{what} returned rows that are not the bars' dates. Keep `bars.index`.")
    return table.reindex(index)
