"""Loads a study's data, and keeps count of all that it leaves out."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtests.core.text import counted, stamp
from backtests.studies.result import StudyData
from feeds import InputError, Market, Table, read_table
from feeds.labels import read_hierarchy, read_labels
from feeds.loading import read_market
from feeds.options import Span
from feeds.settings import DataOptions
from feeds.sources import is_ticker
from feeds.tables.files import SUFFIXES
from feeds.tables.table import existing_path
from feeds.wording import some
from signals.mining.coverage import common_span, complete_columns

MAX_MISSING = 0.02
_MOST_SEPARATE_SERIES = 25
_MORE_DATES = "Give more, or widen --start and --end."


class StudyInput:
    """`start` cuts the data, as a study needs no warm-up."""

    def __init__(
        self, study: str, data: Any, labels: Any, loading: DataOptions, allow_suspects: bool
    ) -> None:
        self._study, self._data, self._labels, self._loading = study, data, labels, loading
        self._allow_suspects = allow_suspects
        self._span = Span.parse(loading.start, loading.end)
        self._name = "a table in memory"
        self._notes: list[str] = []
        self._used = pd.DataFrame()

    @property
    def names_prices(self) -> bool:
        """Whether the data is sure to be bars, and so is not to be read as a table."""
        bars = isinstance(self._data, Market | Mapping | list | tuple) or is_ticker(self._data)
        return bars or self._data is None or bool(self._loading.ticker)

    def prices(self, field: str = "close", least: int = 1) -> pd.DataFrame:
        """Dates x tickers, NaN where there is no bar. Tickers with suspect prints are left out."""
        market = self._market()
        prices = self._cut(pd.DataFrame(getattr(market, field), market.index, list(market.tickers)))
        suspects = self._suspects(market)
        if self._allow_suspects:
            self._notes += suspects.values()
        elif suspects:
            if prices.shape[1] - len(suspects) < least <= prices.shape[1]:
                read_market(self._data, self._loading)  # its refusal names every remedy
            prices = prices.drop(columns=list(suspects))
            self.note(
                f"Left out {counted(len(suspects), 'ticker')} with suspect prices: "
                f"{some(suspects)}. `backtests data show` lists the moves, and --allow-suspects "
                "keeps them."
            )
        if len(absent := prices.columns[prices.count() == 0]):
            self.note(f"Left out for having no bars in these dates: {some(absent)}.")
        prices = prices.drop(columns=absent).dropna(how="all")
        if prices.shape[1] < least:
            step = "Give more with --ticker A,B,C or --data FOLDER."
            raise self.too_few(counted(least, "ticker"), prices.shape[1], step)
        return prices

    def quoted_closes(self) -> pd.DataFrame:
        """Closes as they were quoted, in columns `ticker` and `close`."""
        market = self._market()
        closes = pd.DataFrame(market.close * market.unadjusted, market.index, list(market.tickers))
        long = self._cut(closes).melt(var_name="ticker", value_name="close", ignore_index=False)
        return long.dropna()

    def separate_series(self, least_rows: int) -> dict[str, pd.Series]:
        """Each ticker's closes on its own dates, for the studies that take one at a time."""
        prices = self.prices()
        if prices.shape[1] > _MOST_SEPARATE_SERIES:
            raise InputError(
                f"{self._study} reports on each ticker, so it takes up to {_MOST_SEPARATE_SERIES}, "
                f"but {self._name} has {prices.shape[1]:,}. Choose with --ticker A,B."
            )
        if prices.count().max() < least_rows:
            raise self.too_few(counted(least_rows, "bar"), prices.count().max())
        growth = np.log(prices.ffill()).diff().where(prices.notna())
        unfit = prices.columns[(prices.count() < least_rows) | (growth.std() < 1e-12)]
        if len(unfit) == prices.shape[1]:
            raise InputError(f"The price of {some(unfit)} never varies. Give other data.")
        if len(unfit):
            self.note(f"Left out for under {least_rows:,} bars, or a flat price: {some(unfit)}.")
        prices = self.using(prices.drop(columns=unfit).dropna(how="all"))
        return {ticker: closes.dropna() for ticker, closes in prices.items()}

    def balanced(self, table: pd.DataFrame, least: int = 1, least_rows: int = 1) -> pd.DataFrame:
        """The dates and series that can be compared, without gaps."""
        span = common_span(table)
        if len(span) < least_rows:
            raise self.too_few(f"{least_rows:,} dates that the series share", len(span))
        if len(span) < len(table):
            self.note(
                f"Used {len(span):,} of {len(table):,} dates; too few series have the other ones."
            )
        coverage = complete_columns(span, MAX_MISSING)
        flat = list(coverage.table.columns[coverage.table.nunique() < 2])
        for names, fault in (
            (coverage.late, "starting late"),
            (coverage.ended, "ending early"),
            (coverage.gappy, f"lacking over {MAX_MISSING:.0%} of the dates"),
            (flat, "never changing"),
        ):
            if names:
                self.note(f"Left out {len(names):,} series for {fault}: {some(names, 8)}.")
        if coverage.carried:
            self.note(f"{counted(coverage.carried, 'missing value')} took the last known one.")
        kept = coverage.table.drop(columns=flat)
        if kept.shape[1] < least:
            step = " ".join([*self._notes[-3:], "Give more, or other dates."])
            raise self.too_few(f"{least} series that vary over the same dates", kept.shape[1], step)
        return self.using(kept)

    def tables(self) -> list[Table]:
        """The file or DataFrame, or every file of the folder."""
        if self.names_prices:
            raise InputError(f"{self._study} reads a table, not tickers. Give --data FILE.")
        sources = [self._data]
        if isinstance(self._data, str | os.PathLike):
            self._name = os.fspath(self._data)
            if (path := existing_path(self._data)).is_dir():
                files = (file for file in sorted(path.iterdir()) if file.name[0] not in ".~")
                sources = [
                    file for file in files if file.suffix.lower() in set(SUFFIXES) - {".json"}
                ]
        if not sources:
            raise InputError(f"{self._name} holds no table. Name another folder, or a file.")
        how = {"date_format": self._loading.date_format, "columns": self._loading.columns}
        how["table"] = self._loading.table
        return [read_table(source, **how) for source in sources]

    def frame(self, table: Table, dated: bool = False) -> pd.DataFrame:
        """A table's rows from `start` to `end`."""
        self._notes += table.notes
        if isinstance(table.frame.index, pd.DatetimeIndex):
            return self._cut(table.frame)
        if dated or self._span != Span():
            raise InputError(f"{table.name} has no dates. Name them with --columns date=NAME.")
        return table.frame

    def table(self) -> Table:
        first, *others = self.tables()
        if others:
            names = some([Path(table.name).name for table in (first, *others)])
            raise InputError(
                f"{self._name} holds {len(others) + 1} tables. Give --data one file: {names}."
            )
        return first

    def labels_for(self, tickers: pd.Index, column: str | None) -> pd.Series | None:
        """Each ticker's label, NaN if it has none. None without `--labels`."""
        if self._labels is None:
            if column is not None:
                raise InputError("label_column needs a file of labels. Add --labels FILE.")
            return None
        labels, origin = read_labels(self._labels, tickers, column)
        missing = labels.index[labels.isna()]
        lacking = f" {len(missing):,} have none: {some(missing, 8)}." if len(missing) else ""
        self.note(f"Labels for {labels.count():,} tickers come from {origin}.{lacking}")
        return labels

    def hierarchy(self) -> dict[str, str]:
        return {} if self._labels is None else read_hierarchy(self._labels)

    def using(self, table: pd.DataFrame, least_rows: int = 1) -> pd.DataFrame:
        """Record `table` as what the study looked at."""
        if len(table) < least_rows:
            raise self.too_few(counted(least_rows, "row"), len(table))
        self._used = table
        return table

    def note(self, note: str) -> None:
        self._notes.append(note)

    def too_few(self, needed: str, count: int, step: str = _MORE_DATES) -> InputError:
        return InputError(f"{self._study} needs {needed}, but {self._name} has {count:,}. {step}")

    def record(self) -> StudyData:
        used, dated = self._used, isinstance(self._used.index, pd.DatetimeIndex)
        return StudyData(
            source=self._name,
            series=list(map(str, used.columns)),
            rows=len(used),
            first=stamp(used.index.min()) if dated else None,
            last=stamp(used.index.max()) if dated else None,
            sha256=hashlib.sha256(pd.util.hash_pandas_object(used).to_numpy()).hexdigest(),
            notes=self._notes,
        )

    def _market(self) -> Market:
        market = read_market(self._data, self._loading, allow_suspects=True)
        self._name = market.source
        suspect = {one.note for one in market.suspicions}
        self._notes += [n for n in market.notes if n not in suspect and "orders fill" not in n]
        return market

    def _cut(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.loc[self._span.first : self._span.last]

    def _suspects(self, market: Market) -> dict[str, str]:
        """The loader's note on each ticker that has a suspect move between `start` and `end`."""
        first = (self._span.first or market.index[0]).normalize()
        return {
            one.ticker: one.note
            for one in market.suspicions
            if one.ticker in market.tickers
            and any(
                first <= day <= market.index[-1] for day in pd.to_datetime(one.stamps).normalize()
            )
        }
