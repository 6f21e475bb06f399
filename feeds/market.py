"""The bars of one or many tickers on one clock."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from feeds.extra import OWN_COLUMNS, Extra
from feeds.packing import OwnBars

BAR_COLUMNS = ("open", "high", "low", "close", "volume")
_TABLES = (*BAR_COLUMNS, "extras", "members")
_ABSENT = dict.fromkeys(BAR_COLUMNS, np.nan) | {"true_open": True, "unadjusted": 1.0}


@dataclass(frozen=True)
class Panel:
    """What a `UniverseSignal` sees: tables of dates x tickers, NaN where a ticker has no bar.

    Example:
        from feeds import load_market
        panel = load_market(["IBM", "MSFT"]).panel()
        print(panel.close.pct_change(250).where(panel.members).rank(axis=1))
    """

    open: pd.DataFrame
    high: pd.DataFrame
    low: pd.DataFrame
    close: pd.DataFrame
    volume: pd.DataFrame
    extras: pd.DataFrame  # `extras["NAME.column"]` is a Series; or dates x tickers, if by ticker
    members: pd.DataFrame  # whether it may be held after that close; all True without --members
    groups: pd.Series | None = None  # each ticker's label, from --labels
    next_stamp: pd.Timestamp | None = None  # as in its market
    timezone: str | None = None

    def rows(self, rows: slice) -> "Panel":
        """A copy with only these. pandas copies a table once something writes to it."""
        index, tables = self.close.index, {name: getattr(self, name).iloc[rows] for name in _TABLES}
        following = index[rows.stop] if (rows.stop or len(index)) < len(index) else self.next_stamp
        groups = None if self.groups is None else self.groups.copy()
        return replace(self, groups=groups, next_stamp=following, **tables)

    def bars(self, ticker: str) -> pd.DataFrame:
        """One ticker's own bars, with the extras."""
        extras = {name: self.extras[name] for name in self.extras.columns.unique(0)}
        tables = {name: getattr(self, name) for name in BAR_COLUMNS} | extras
        columns = {name: one if one.ndim == 1 else one[ticker] for name, one in tables.items()}
        return pd.DataFrame(columns)[self.close[ticker].notna()]

    def listed(self) -> "Panel":
        """Without the tickers that have no bar."""
        kept = self.close.columns[self.close.notna().any()]
        tables = {name: getattr(self, name)[kept] for name in (*BAR_COLUMNS, "members")}
        extras = self.extras
        if extras.columns.nlevels > 1:
            extras = extras.loc[:, extras.columns.get_level_values(1).isin([*kept, ""])]
        groups = None if self.groups is None else self.groups[kept]
        return replace(self, extras=extras, groups=groups, **tables)


@dataclass(frozen=True)
class Suspicion:
    """A ticker's suspect moves that were let through, and the note that tells of them."""

    ticker: str
    stamps: tuple[np.datetime64, ...]
    note: str


@dataclass(frozen=True, eq=False)
class Listing:
    """The currency that a ticker is quoted in, and its worth in the market's on each date."""

    currency: str
    rates: pd.Series


@dataclass(frozen=True, eq=False)
class Market:
    """Adjusted bars as arrays of dates x tickers, NaN where a ticker has no bar.

    Example:
        from feeds import load_market
        market = load_market(["IBM", "MSFT"])
        print(market.tickers, market.close.shape, market.bars("IBM").tail())
    """

    index: pd.DatetimeIndex
    tickers: tuple[str, ...]
    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    volume: np.ndarray  # 0 where the source has none
    true_open: np.ndarray  # False where the open is missing or only repeats the last close
    unadjusted: np.ndarray  # quoted price / adjusted price; 1 where that is not known
    extras: tuple[Extra, ...] = ()
    source: str = "bars in memory"
    notes: tuple[str, ...] = ()
    suspicions: tuple[Suspicion, ...] = ()
    members: np.ndarray | None = None  # whether it may be held after each close, if that was given
    understood: tuple[tuple[str, str], ...] = ()  # how its source was read, in words
    unpriced_members: float = 0.0  # the part of the members that the data lacks
    halted: np.ndarray | None = None  # the bars on which nothing was traded, if there are any
    basis: str = "as given"  # whether the prices earn dividends, in words
    currency: str | None = None
    timezone: str | None = None  # of intraday stamps, if it is known
    groups: Mapping[str, str] | None = None  # the label of each ticker that has one
    next_stamp: pd.Timestamp | None = None  # of the bar after the last, if that is known
    zones: Mapping[str, str] = field(default_factory=dict)  # of each downloaded ticker's exchange
    calendar: str | None = None  # the exchange of the days that were joined into longer bars
    listings: Mapping[str, Listing] = field(default_factory=dict)  # of the converted tickers

    @classmethod
    def from_bars(cls, bars: Mapping[str, pd.DataFrame], **details: Any) -> "Market":
        """Align checked bars. Columns `true_open`, `unadjusted` and `halted` are used if given."""
        first, *others = (frame.index for frame in bars.values())
        index = first.append(others).unique().sort_values() if others else first
        whole = [len(frame) == len(index) for frame in bars.values()]
        arrays: dict[str, Any] = {}
        halts = {"halted": False} if any("halted" in frame for frame in bars.values()) else {}
        for name, absent in (_ABSENT | halts).items():
            array = arrays[name] = np.empty((len(index), len(bars)), type(absent))
            if not (all(whole) and all(name in frame for frame in bars.values())):
                array.fill(absent)
        for column, frame in enumerate(bars.values()):
            rows = slice(None) if whole[column] else index.get_indexer(frame.index)
            for name in arrays.keys() & set(frame.columns):
                arrays[name][rows, column] = frame[name].to_numpy()
        return cls(index.rename("date"), tuple(bars), **arrays, **details)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def description(self) -> str:
        """What the prices are."""
        known = self.currency and f"in {self.currency}", self.timezone and f"{self.timezone} time"
        return ", ".join(filter(None, (*known, self.basis)))

    @cached_property
    def has_bar(self) -> np.ndarray:
        return ~np.isnan(self.close)

    @cached_property
    def is_complete(self) -> bool:
        return bool(self.has_bar.all())

    @cached_property
    def has_outsiders(self) -> bool:
        """Whether some ticker is at some time no member."""
        return self.members is not None and not self.members.all()

    def derived(self, make: Callable[..., Any], *settings: Hashable) -> Any:
        """`make(self, *settings)`. A sweep's market keeps it for the next combination."""
        return make(self, *settings)

    @cached_property
    def extra_columns(self) -> pd.DataFrame:
        """The outside series that all tickers share."""
        joined = [extra.on(self.index) for extra in self.extras if not extra.is_by_ticker]
        return pd.concat(joined, axis=1) if joined else pd.DataFrame(index=self.index)

    @cached_property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        """The others, each as dates x tickers."""
        tables = (extra.on(self.index) for extra in self.extras if extra.is_by_ticker)
        return {
            name: table[name].reindex(columns=list(self.tickers))
            for table in tables
            for name in table.columns.unique(0)
        }

    @cached_property
    def last_rows(self) -> np.ndarray:
        """The row of each ticker's last bar."""
        return len(self) - 1 - self.has_bar[::-1].argmax(axis=0)

    def last_known(self, values: np.ndarray) -> np.ndarray:
        """Of an array of dates x tickers, the value on each ticker's last bar."""
        return values[self.last_rows, np.arange(len(self.tickers))]

    def by_ticker(
        self, compute: Callable[..., pd.DataFrame], *tables: np.ndarray, carried: bool = False
    ) -> np.ndarray:
        """`compute(*tables)` with each column holding only its ticker's own bars, from the top.

        So a window counts those bars, whatever other markets do. The result is back on the
        market's dates, and NaN where a ticker has no bar unless the last value is `carried` on.
        """
        own = OwnBars(self.has_bar)
        values = compute(*(pd.DataFrame(own.packed(table), copy=False) for table in tables))
        return own.unpacking(carried=carried)(np.asarray(values, float))

    def bars(self, ticker: str | None = None) -> pd.DataFrame:
        """A fresh copy of one ticker's bars (by default the first one's), with the extras."""
        column = 0 if ticker is None else self.tickers.index(ticker)
        present = self.has_bar[:, column]
        rows = slice(None) if present.all() else present
        values = np.stack([getattr(self, name)[rows, column] for name in BAR_COLUMNS])
        frame = pd.DataFrame(values.T, self.index[rows], _BAR_LABELS.copy(), copy=False)
        if not self.extras:
            return frame
        own = [table.iloc[rows, column].rename(name) for name, table in self.extra_tables.items()]
        return pd.concat([frame, self.extra_columns[rows], *own], axis=1)

    def panel(self, copy: bool = True) -> Panel:
        """All the bars, as dates x tickers. Without `copy`, they must not be written to."""
        tickers = pd.Index(self.tickers)
        members = np.ones(self.close.shape, bool) if self.members is None else self.members
        *tables, table = (
            pd.DataFrame(array, self.index, tickers, copy=copy)
            for array in (*(getattr(self, name) for name in BAR_COLUMNS), members)
        )
        extras = self.extra_columns.copy()
        if self.extra_tables:
            shared = {name: column.to_frame("") for name, column in extras.items()}
            extras = pd.concat(shared | self.extra_tables, axis=1)
        groups = None if self.groups is None else pd.Series(self.groups, tickers, "str", "group")
        return Panel(*tables, extras, table, groups, self.next_stamp, self.timezone)  # type: ignore[call-arg]

    def without_own_columns(self) -> "Market":
        """Without the other columns that its price file had."""
        extras = tuple(extra for extra in self.extras if extra.name != OWN_COLUMNS)
        return self if len(extras) == len(self.extras) else replace(self, extras=extras)

    def head(self, count: int) -> "Market":
        """The market as it stood after `count` dates. Tickers not yet listed keep their column."""
        index = self.index[:count]
        extras = tuple(extra.until(index[-1]) for extra in self.extras)
        following = self.index[count] if count < len(self) else self.next_stamp
        cells = self._cells(slice(count))
        return replace(self, index=index, extras=extras, next_stamp=following, **cells)

    def tail(self, first: int) -> "Market":
        """From row `first` on, without the tickers that ended before it."""
        later = replace(self, index=self.index[first:], **self._cells(slice(first, None)))
        return later.select(list(np.array(self.tickers, object)[later.has_bar.any(axis=0)]))

    def select(self, tickers: Sequence[str]) -> "Market":
        """Only these tickers, on the dates when one of them has a bar."""
        columns = [self.tickers.index(ticker) for ticker in tickers]
        rows = np.flatnonzero(self.has_bar[:, columns].any(axis=1))
        cells = self._cells((rows[:, None], columns))
        return replace(self, index=self.index[rows], tickers=tuple(tickers), **cells)

    def _cells(self, cells: Any) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in (*_ABSENT, "members", "halted")}
        return {name: array[cells] for name, array in arrays.items() if array is not None}

    @cached_property
    def sha256(self) -> str:
        """A fingerprint of the dates, prices and extras, whatever file they came from."""
        digest = hashlib.sha256(self.index.as_unit("us").asi8.tobytes())
        for name in BAR_COLUMNS:
            digest.update(np.ascontiguousarray(getattr(self, name)).data)
        outside = self.without_own_columns()
        for table in (
            (outside.extra_columns, *outside.extra_tables.values()) if outside.extras else ()
        ):
            digest.update(table.to_numpy(float).tobytes())
        return digest.hexdigest()


_BAR_LABELS = pd.Index(BAR_COLUMNS)  # building an Index costs more than the rest of `bars`
