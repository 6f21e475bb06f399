"""The one walk-forward driver: for one ticker, for a pool of them, and for a ranking."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from signals.base import BaseSignal
from signals.cases import Cases

ALL_TICKERS = "all tickers"  # the name of a walk that is not one ticker's


class Trained(BaseSignal):
    """What the driver asks of any model."""

    min_train_bars: int = Field(250, ge=2, description="bars before the first fit")
    train_bars: int | None = Field(750, ge=2, description="the training window grows to this")
    refit_bars: int = Field(125, ge=1, description="bars between fits")
    seed: int = Field(0, ge=0, description="seed for the model's own randomness")

    # With fewer labelled rows than this there is no fit until the next refit.
    min_labels: ClassVar[int] = 20
    # Bars before a row that its label needs. Stating it spares `label` the older history.
    label_lookback: ClassVar[int | None] = None

    def cases(self, prices: Any) -> Cases:
        raise NotImplementedError

    def most_rows(self) -> int | None:
        """A fit that has more takes this many, at random."""
        return None

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Any:
        """Return whatever the later steps need, such as a fitted scikit-learn estimator."""
        raise self._missing("fit(self, X, y)")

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

    def bars_needed(self) -> int:
        return self.min_train_bars - 1


@dataclass(frozen=True)
class Fit:
    """A fit made at the close of bar `start`, which decides the bars before `stop`."""

    start: int
    stop: int
    labelled_rows: int
    used_rows: int
    fitted: Any


@dataclass(frozen=True)
class Walk:
    """One pass. `fits` leaves out the refits that had nothing to learn from."""

    cases: Cases
    decisions: np.ndarray  # for each row of the cases; NaN where there was none
    fits: list[Fit]

    @property
    def model(self) -> Any:
        """The copy that was run."""
        return self.cases.model

    @property
    def features(self) -> pd.DataFrame:
        return self.cases.features

    @cached_property
    def _decidable(self) -> np.ndarray:
        return self.cases.complete & self.cases.is_asked

    def rows(self, fit: Fit) -> np.ndarray:
        """The rows that `fit` decides."""
        span = self.cases.between(fit.start, fit.stop)
        return span.start + np.flatnonzero(self._decidable[span])

    def reason_on(self, date: pd.Timestamp, column: int = 0) -> str | None:
        """In the words of the fit of that time, for the latest bar up to `date`."""
        bar, cases = int(self.cases.dates.searchsorted(date, side="right")) - 1, self.cases
        fit = next((fit for fit in reversed(self.fits) if fit.start <= bar < fit.stop), None)
        span = cases.between(bar, bar + 1)
        rows = np.flatnonzero(self._decidable[span] & (cases.columns[span] == column))
        if not (fit and len(rows)) or type(self.model).reason is Trained.reason:
            return None
        return self.model.reason(fit.fitted, self.features.iloc[span.start + rows[0] :][:1])

    def table(self, tickers: int = 1) -> np.ndarray:
        """The decisions as dates x tickers."""
        table = np.full((len(self.cases.dates), tickers), np.nan)
        table[self.cases.bars, self.cases.columns] = self.decisions
        return table


def refit_rows(bars: int, min_train_bars: int, refit_bars: int) -> range:
    """Counted from the first bar, so that new data never rewrites old targets."""
    return range(min_train_bars - 1, bars, refit_bars)


def walk_forward(model: Trained, prices: Any, unfitted: float = 0.0) -> Walk:
    """Fit on what was known at each refit, and decide the rows up to the next one."""
    model = model.fresh()
    cases = model.cases(prices)
    walk, bars = Walk(cases, np.full(len(cases.bars), np.nan), []), len(cases.dates)
    usable = cases.complete & cases.is_member
    for start in refit_rows(bars, model.min_train_bars, model.refit_bars):
        stop = min(start + model.refit_bars, bars)
        first = 0 if model.train_bars is None else max(0, start + 1 - model.train_bars)
        span, known = cases.between(first, start + 1), np.empty(0, int)
        if span.stop > span.start:
            labels = cases.labels(first, start)
            known = np.flatnonzero(pd.notna(labels.array) & usable[span])
        count, most = len(known), model.most_rows() or len(known)
        if count > most:
            random = np.random.default_rng([model.seed, start])
            known = np.sort(random.choice(known, most, replace=False, shuffle=False))
        y = known_labels(labels, known) if len(known) >= model.min_labels else None
        if y is None or (y.to_numpy() == y.iloc[0]).all():
            walk.decisions[cases.between(start, stop)] = unfitted
            continue
        fit = Fit(start, stop, count, len(y), model.fit(cases.features.take(span.start + known), y))
        walk.fits.append(fit)
        if len(ahead := walk.rows(fit)):
            walk.decisions[ahead] = cases.decisions(fit.fitted, cases.features.take(ahead))
    return walk


def known_labels(labels: pd.Series, rows: np.ndarray) -> pd.Series:
    """The labels of these rows, as scikit-learn wants them: masking leaves bools as objects."""
    known = labels.take(rows)
    return known.infer_objects() if known.dtype == object else known
