"""One model for all the tickers, trained walk-forward, whose forecasts are scores."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from feeds.errors import InputError
from feeds.market import Market, Panel
from signals import features as library
from signals.cases import Cases
from signals.features.across import correlations
from signals.features.tables import FeatureTables
from signals.outputs import as_table, held_on_bars
from signals.ranking import Ranking, unranked_on
from signals.walk import ALL_TICKERS, Trained, walk_forward

_TRAINING_STEP = 5  # bars between training rows, whose labels mostly overlap
_ROWS_A_BAR = 150  # a wider panel takes a longer step, to fit in memory
_MOST_ASSESSED_ROWS = 10_000


class RankingModel(Trained, Ranking):
    """Write `fit`, and if you wish `features`, `label` and `predict`. Rows are (date, ticker).

    Example:
        from sklearn.linear_model import Ridge
        from signals import RankingModel

        class Linear(RankingModel):
            def fit(self, X, y):
                return Ridge().fit(X, y)
    """

    horizon: int = Field(21, ge=1, description="bars over which the return is ranked")
    min_train_bars: int = Field(504, ge=2, description="bars before the first fit")
    train_bars: int | None = Field(1260, ge=2, description="the training window grows to this")
    refit_bars: int = Field(252, ge=1, description="bars between fits")
    max_rows: int | None = Field(200_000, ge=20, description="a fit samples this many rows at most")

    # Otherwise a row with a NaN feature is neither trained on nor scored.
    takes_missing: ClassVar[bool] = False

    def features(self, panel: Panel) -> Mapping[str, pd.DataFrame]:
        """Tables of dates x tickers, by name. Row t may use bars up to t."""
        return library.of(panel)

    def label(self, panel: Panel) -> pd.DataFrame:
        """What is to be learned. It may look ahead, and must be NaN until it is known."""
        close = panel.close.ffill()  # one that ends keeps its last price, and so is not forgotten
        later = close.shift(-self.horizon) / panel.close - 1
        return library.rank(later.where(panel.members))

    def predict(self, fitted: Any, X: pd.DataFrame) -> Any:
        """A score for each row, from the rows of its own date alone."""
        return fitted.predict(X)

    def assess(self, fitted: Any, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
        """What each feature adds is the IC that is lost by dealing it out to the wrong tickers."""
        dates = X.index.codes[0]
        kept = np.isin(dates, np.unique(dates)[:: -(-len(X) // _MOST_ASSESSED_ROWS)])
        X, y, dates = X[kept], y[kept], np.unique(dates[kept], return_inverse=True)[1]
        cells, values = (dates, X.index.codes[1]), X.to_numpy()
        shuffled = np.lexsort((np.random.default_rng(self.seed).random(len(X)), dates))

        def table(column: Any) -> np.ndarray:
            spread = np.full((dates[-1] + 1, cells[1].max() + 1), np.nan)
            spread[cells] = column
            return spread

        def ic(inputs: np.ndarray) -> float:
            scores = self.predict(fitted, pd.DataFrame(inputs, X.index, X.columns, copy=False))
            return np.nan_to_num(correlations(table(scores), table(y))).mean()

        whole, added, mixed = ic(values), [], values.copy()
        for column in range(X.shape[1]):
            mixed[:, column] = values[shuffled, column]
            added.append(whole - ic(mixed))
            mixed[:, column] = values[:, column]
        found = pd.DataFrame({"feature": X.columns, "added_ic": added, "dates": dates[-1] + 1})
        return found.sort_values("added_ic", ascending=False, kind="stable")

    def summarise(self, assessments: pd.DataFrame) -> str | None:
        if (added := added_by_feature(assessments)) is None:
            return None
        named = [f"{in_words(name)} ({ic:+.3f})" for name, ic in added.head(3).items() if ic > 0]
        if not named:
            return "On the dates that followed the fits, no feature added to the IC."
        return f"On the dates that followed the fits, the most IC came from {', '.join(named)}."

    def most_rows(self) -> int | None:
        return self.max_rows

    def cases(self, prices: Any) -> Cases:
        return PanelCases(self, *prices)

    def score(self, panel: Panel) -> pd.DataFrame:
        walk = walk_forward(self, (panel, np.arange(len(panel.close))), unfitted=np.nan)
        return pd.DataFrame(
            walk.table(panel.close.shape[1]), panel.close.index, panel.close.columns
        )

    def scores_on(self, market: Market, keep_walks: bool) -> tuple[np.ndarray, dict[str, Any]]:
        if type(self).score is not RankingModel.score:
            return super().scores_on(market, keep_walks)
        panel = market.panel(copy=False)
        rows = self.choice_rows(panel)
        walk = walk_forward(self, (panel, rows), unfitted=np.nan)
        scores = walk.table(len(market.tickers))
        rows = rows[np.isnan(scores[rows]).all(axis=1)]
        return unranked_on(rows, scores, panel), {ALL_TICKERS: walk} if keep_walks else {}

    def readers(self, market: Market) -> list[tuple[Callable[[Any], Any], Callable[[], Any]]]:
        return [(self.features, market.panel), (self.label, market.panel)]


class PanelCases(Cases):
    """The members on every few bars, to train on, and on the bars that are `asked` for."""

    deciding = "predict"

    def __init__(self, model: RankingModel, panel: Panel, asked: np.ndarray, step: int = 0) -> None:
        self.model, self._panel, self._asked, self.dates = model, panel, asked, panel.close.index
        usual = max(_TRAINING_STEP, panel.close.shape[1] // _ROWS_A_BAR)
        self._step = step or min(model.horizon, usual)
        is_trained = np.arange(len(self.dates)) % self._step == 0
        rows = np.union1d(np.flatnonzero(is_trained), asked)
        is_case = (panel.close.notna() & panel.members).to_numpy()[rows]
        places, self.columns = np.nonzero(is_case)
        self.bars = rows[places]
        self.is_member, self.is_asked = is_trained[self.bars], np.isin(self.bars, asked)
        names, values = self._features_at(rows, is_case)
        levels, codes = [self.dates, panel.close.columns], [self.bars, self.columns]
        index = pd.MultiIndex(levels, codes, names=["date", "ticker"], verify_integrity=False)
        self.features = pd.DataFrame(values.T, index, names, copy=False)

    @cached_property
    def complete(self) -> np.ndarray:
        known = np.isfinite(self.features.to_numpy())
        return known.any(axis=1) if self.model.takes_missing else known.all(axis=1)

    def _features_at(self, rows: np.ndarray, is_case: np.ndarray) -> tuple[list[str], np.ndarray]:
        """In 32 bits, as a large panel has millions of rows."""
        panel, what = self._panel, f"{type(self.model).__name__}.features"
        tables = self.model.features(panel.rows(slice(None)))
        if not (isinstance(tables, Mapping) and tables):
            raise InputError(
                f"{what} must return a dict of tables, as in {{'rise': panel.close.pct_change(5)}}."
            )
        if isinstance(tables, FeatureTables) and tables.is_like(panel):
            values = tables.stacked(rows, np.float32).reshape(len(tables), -1)
            return list(tables), values if is_case.all() else values[:, is_case.ravel()]
        values = np.empty((len(tables), len(self.bars)), np.float32)
        for number, (name, table) in enumerate(tables.items()):
            if isinstance(table, pd.Series):  # of the market as a whole
                table = pd.DataFrame(dict.fromkeys(panel.close.columns, table))
            named = f"{what}['{name}']"
            table = held_on_bars(table, self.dates, named, panel.next_stamp)
            values[number] = as_table(table, panel, named)[self.bars, self.columns]
        return list(map(str, tables)), values

    def _labels(self, oldest: int, first: int, last: int) -> pd.Series:
        cut, span = self._panel.rows(slice(oldest, last + 1)), self.between(first, last + 1)
        table = as_table(self.model.label(cut), cut, f"{type(self.model).__name__}.label")
        cells = self.bars[span] - oldest, self.columns[span]
        return pd.Series(table[cells], self.features.index[span], name="label")

    def cut(self, last: int, listed_only: bool = False) -> "PanelCases":
        panel = self._panel.rows(slice(last + 1))
        panel = panel.listed() if listed_only else panel
        return PanelCases(self.model.fresh(), panel, self._asked[self._asked <= last], self._step)


def added_by_feature(assessments: pd.DataFrame | None) -> pd.Series | None:
    """Over all the fits' later dates, the largest first. None if `assess` was replaced."""
    if assessments is None or not {"feature", "added_ic", "dates"} <= set(assessments):
        return None
    feature, dates = assessments["feature"], assessments["dates"]
    added = (assessments["added_ic"] * dates).groupby(feature).sum() / dates.groupby(feature).sum()
    return added.sort_values(ascending=False, kind="stable")


def in_words(name: str) -> str:
    return library.describe(name) if name in library.NAMES else name
