"""Loading `--extra NAME=FILE|TICKER[:LAG]`, and working out when each value was known."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.extra import Extra
from feeds.intervals import DAY, HOUR, MINUTE, WEEK, Interval
from feeds.labels import spelled_as
from feeds.market import BAR_COLUMNS, Market
from feeds.options import Span
from feeds.periods import at_own_period, period_ends
from feeds.prices.building import build_market
from feeds.prices.shapes import holds_bars, prices_in
from feeds.resampling import resample
from feeds.settings import DataOptions
from feeds.sources import gather, is_ticker
from feeds.tables.by_ticker import dated_by_latest, spread_by
from feeds.tables.names import find_roles
from feeds.tables.table import Table, read_table
from feeds.wording import some, when
from feeds.zones import Clock, stamps_on

Extras = str | Iterable[str] | Mapping[str, Any] | None

_LAG_UNITS = {"min": MINUTE, "h": HOUR, "d": DAY, "w": WEEK, "wk": WEEK, "mo": 31 * DAY}


@dataclass(frozen=True)
class ExtraSpec:
    name: str
    source: Any
    lag: pd.Timedelta | None


def parse_extras(extras: Extras) -> list[ExtraSpec]:
    if isinstance(extras, Mapping):
        pairs = [(str(name), source) for name, source in extras.items()]
    else:
        texts = [extras] if isinstance(extras, str) else extras or ()
        pairs = [str(text).partition("=")[::2] for text in texts]
    specs: dict[str, ExtraSpec] = {}
    for name, source in pairs:
        if not re.fullmatch(r"\w[\w&^ -]*", name) or (isinstance(source, str) and not source):
            raise InputError(
                f"--extra {name[:60]!r} is not NAME=FILE|TICKER[:LAG], such as vix=^VIX or "
                "money=m2.csv:45d. A name has letters, digits and _."
            )
        if name in specs:
            raise InputError(f"--extra {name} is given twice. Use two names.")
        lag = None
        if isinstance(source, tuple) and len(source) == 2:
            source, lag = source
        elif isinstance(source, str) and (
            found := re.fullmatch(r"(.+):(-?[\d.]+ ?[a-zA-Z]*)", source)
        ):
            source, lag = found.groups()
        specs[name] = ExtraSpec(name, source, None if lag is None else _parse_lag(lag, name))
    return list(specs.values())


def _parse_lag(lag: Any, name: str) -> pd.Timedelta:
    if hasattr(lag, "total_seconds") and lag.total_seconds() >= 0:
        return pd.Timedelta(lag)
    found = re.fullmatch(r"(\d{1,3}) ?([a-z]+)", str(lag).lower().replace("days", "d"))
    if not found or found[2] not in _LAG_UNITS:
        raise InputError(
            f"--extra {name} has the lag {str(lag)[:20]!r}. Write a whole number from 0 to 999 and "
            "a unit: 30min, 2h, 45d, 2w or 3mo."
        )
    return int(found[1]) * _LAG_UNITS[found[2]]


def load_extra(
    spec: ExtraSpec, market: Market, span: Span, options: DataOptions
) -> tuple[list[Extra], list[str]]:
    """The series as far as it was known by the last bar, a part for each period, and notes."""
    index, bars = market.index, Interval.of(market.index)
    try:
        given = None if is_ticker(spec.source) else _table_of(spec, options)
        if given and (keys := _tickers_in(given, market)) is not None:
            return _by_ticker(spec, given, keys, market)
        table, clock, is_price, notes = _read(spec, given, bars, span, options)
        rows = Interval.of(table.index)
        if rows.is_intraday and bars.is_intraday:
            main = Clock(market.tickers[0], index, market.timezone)
            table = table.set_axis(stamps_on(clock, main).rename("date")).sort_index(kind="stable")
        parts = _by_period(table, rows, is_price)
    except InputError as error:
        raise InputError(f"--extra {spec.name}: {error}") from None
    slowest, own = max(parts, key=lambda part: part[1])
    if spec.lag is None and (own > bars or len(table) == 1):
        label = f"{spec.name}.{slowest.columns[0]}" if own > rows else spec.name
        raise InputError(
            f"--extra {label} is {own}, slower than the {bars} bars, so it needs a lag: how "
            f"long after the end of its period each value was published. Add one, as in "
            f"{spec.name}=FILE:45d."
        )
    notes += [
        f"Column {some(map(repr, part), 3)} is {own}, so its lag counts from that period's end."
        for part, own in parts
        if own > rows
    ]
    extras = [
        Extra(spec.name, part, _known_at(part.index, own, bars, spec.lag), is_price and own == rows)
        for part, own in parts
    ]
    soonest, own = min(
        zip(extras, (own for _, own in parts), strict=True), key=lambda pair: pair[0].known_at[0]
    )
    known_at, dates = soonest.known_at, soonest.table.index
    if known_at[0] > index[-1]:
        raise InputError(
            f"--extra {spec.name} is first known on {when(known_at[0])}, after the last bar "
            f"({when(index[-1])}). Use a series that covers these dates."
        )
    first_bar = index[index.searchsorted(known_at[0])]
    row = known_at.searchsorted(first_bar, side="right") - 1
    notes = [f"Extra {spec.name}: {note}" for note in notes]
    notes.append(
        f"Extra {spec.name} ({own}): its value dated {when(dates[row])} is first used at the "
        f"close of {when(first_bar)}."
    )
    if max(known_at[-1], table.index[-1]) + max(3 * own.length, 3 * bars.length, WEEK) < index[-1]:
        notes.append(
            f"Extra {spec.name} ends on {when(table.index[-1])}; later bars keep that value."
        )
    return [extra.until(index[-1]) for extra in extras], notes


def _by_period(
    table: pd.DataFrame, rows: Interval, is_price: bool
) -> list[tuple[pd.DataFrame, Interval]]:
    """The columns in their order, those of one period together. Prices go by their close."""
    if is_price:
        closes, period = at_own_period(table["close"], rows)
        return [(table.reindex(closes.index, method="bfill"), period)]
    columns = (at_own_period(cells, rows) for _, cells in table.items())
    return [
        (pd.concat([cells for cells, _ in same], axis=1, sort=True), period)
        for period, same in groupby(columns, key=lambda column: column[1])
    ]


def _table_of(spec: ExtraSpec, options: DataOptions) -> Table:
    source = spec.source
    if isinstance(source, pd.Series) and source.name is None:
        source = source.rename("value")
    if isinstance(source, pd.Series | pd.DataFrame) and source.index.nlevels > 1:
        source = source.reset_index()
    return options.with_dates_settled(lambda form: read_table(source, date_format=form))


def _tickers_in(table: Table, market: Market) -> pd.Series | None:
    """The column that says whose each row is: a ticker's, or a group's. None if all share them."""
    known = [*market.tickers, *dict.fromkeys((market.groups or {}).values())]
    named = find_roles(table.frame).get("ticker", [])
    for name in (*named, *table.frame.select_dtypes(exclude=["number", "bool"])):
        codes, names = pd.factorize(
            table.frame[name].astype("str").str.replace(r"\.0$", "", regex=True)
        )
        names = spelled_as(names, known)
        if len(names) == 1 and (holds_bars(table) or not names.isin(known).any()):
            continue  # one other market's prices or figures
        if names.isin(known).any():
            return pd.Series(names.take(codes).where(codes >= 0), name=name)
        if name in named:
            raise InputError(
                f"{table.name} is for {some(names, 4)}, and none of them is among this run's "
                f"tickers, such as {some(market.tickers, 3)}. Spell them as the prices do."
            )
    return None


def _by_ticker(
    spec: ExtraSpec, table: Table, keys: pd.Series, market: Market
) -> tuple[list[Extra], list[str]]:
    """Companies report on days of their own, so a date is taken as written, but for `_ended`."""
    table, keys = dated_by_latest(replace(table, frame=table.frame.drop(columns=keys.name)), keys)
    bars, groups, has = Interval.of(market.index), market.groups or {}, set(keys.dropna())
    owners = {t: t if t in has else groups.get(t) for t in market.tickers}
    owners = {ticker: owner for ticker, owner in owners.items() if owner in has}
    if bars.is_intraday and not (stamps := table.frame.index).is_normalized:
        clock = Clock(spec.name, stamps, offsets=table.offsets)
        stamps = stamps_on(clock, Clock(market.tickers[0], market.index, market.timezone))
        table = replace(table, frame=table.frame.set_axis(stamps))
    given = spread_by(table, keys.where(keys.isin(list(owners.values()))))
    parts = {name: given[name] for name in given.columns.unique(0)}
    periods = {name: _usual_period(part) for name, part in parts.items()}
    own = max(periods.values())
    if spec.lag is None and (own > bars or len(given) == 1):
        raise InputError(
            f"it is {own}, slower than the {bars} bars, so it needs a lag: how long after its date "
            f"each value was published. Add one, as in {spec.name}=FILE:45d; or :1d if the dates "
            "are those of publication."
        )
    parts = {
        name: _ended(part, periods[name])[list(owners.values())].set_axis(list(owners), axis=1)
        for name, part in parts.items()
    }
    wide = pd.concat(parts, axis=1, sort=True).dropna(how="all")
    known_at = _known_at(wide.index, min(*periods.values(), Interval(DAY)), bars, spec.lag)
    if own > Interval(DAY) and not (spec.lag or bars.is_intraday):
        known_at = known_at + DAY  # a report may follow that day's close
    if known_at[0] > market.index[-1]:
        raise InputError(
            f"it is first known on {when(known_at[0])}, after the last bar. Use figures that cover "
            "these dates."
        )
    missing = [ticker for ticker in market.tickers if ticker not in owners]
    note = (
        f"Extra {spec.name} ({own}) is joined by {keys.name}: its values dated "
        f"{when(wide.index[0])} are first known on {when(known_at[0])}."
        + f" None for {some(missing, 5)}."
        * bool(missing)
    )
    notes = [*(f"Extra {spec.name}: {said}" for said in table.notes), note]
    return [Extra(spec.name, wide, known_at).until(market.index[-1])], notes


def _usual_period(figure: pd.DataFrame) -> Interval:
    return Interval.of(figure.iloc[:, figure.count().argmax()].dropna().index)


def _ended(figure: pd.DataFrame, usual: Interval) -> pd.DataFrame:
    """A ticker's dates that are all the first of a month stand for the periods that start there."""
    is_at_starts = figure[figure.index.day != 1].isna().all() & figure.notna().any()
    columns = {}
    for key, cells in figure.loc[:, is_at_starts].items():
        cells = cells.dropna()
        cells, period = at_own_period(cells, Interval.of(cells.index) if len(cells) > 1 else usual)
        columns[key] = cells.groupby(period_ends(cells.index, period)).last()
    return pd.concat([figure.loc[:, ~is_at_starts], pd.DataFrame(columns)], axis=1, sort=True)


def _read(
    spec: ExtraSpec, table: Table | None, bars: Interval, span: Span, options: DataOptions
) -> tuple[pd.DataFrame, Clock, bool, list[str]]:
    reading = DataOptions(offline=options.offline, timezone=options.timezone)
    needed = Span(last=span.last)
    span = Span() if bars.is_intraday else needed  # on another clock, --end falls elsewhere
    if table is None:
        interval = bars if bars.is_intraday else Interval(DAY)
        prices = gather(spec.source, reading, needed, interval)
    else:
        if not holds_bars(table):
            figures, offsets = _figures(table)
            clock = Clock(spec.name, figures.index, offsets=offsets).told(options)
            return figures, clock, False, list(table.notes)
        prices, interval = prices_in(table, spec.name), None
    if len(prices.quotes) > 1:
        raise InputError(f"{prices.source} holds {len(prices.quotes)} tickers. Give one.")
    prices.quotes = [quotes := replace(prices.quotes[0], ticker=spec.name)]
    market = build_market(prices, span, reading, allow_suspects=True)
    market = resample(market, interval) if interval else market
    clock = Clock(spec.name, market.index, market.timezone, is_download=quotes.is_download)
    return market.bars()[list(BAR_COLUMNS)], clock, True, list(market.notes)


def _figures(table: Table) -> tuple[pd.DataFrame, np.ndarray | None]:
    """And each row's offset from UTC, if the table has them."""
    if not isinstance(table.frame.index, pd.DatetimeIndex):
        raise InputError(f"{table.name} has no column of dates. Head one 'date'.")
    frame = table.frame.select_dtypes(["number", "bool"]).astype(float)
    rows = frame.notna().any(axis=1).to_numpy()
    frame, lines = frame[rows], table.lines[rows]
    if frame.empty:
        raise InputError(f"{table.name} has no column of numbers.")
    is_repeat = frame.index.duplicated()
    if (conflicts := is_repeat & ~frame.reset_index(names="").duplicated().to_numpy()).any():
        raise InputError(
            f"{table.name}, {table.line_word} {lines[conflicts][0]} gives other values for "
            f"{when(frame.index[conflicts][0])}. Keep one row for each date."
        )
    return frame[~is_repeat], None if table.offsets is None else table.offsets[rows][~is_repeat]


def _known_at(
    stamps: pd.DatetimeIndex, own: Interval, bars: Interval, lag: pd.Timedelta | None
) -> pd.DatetimeIndex:
    """The first stamp that a bar must have for each value to be known at its close."""
    if own == bars and lag == pd.Timedelta(0):
        return stamps if own.is_intraday else stamps.normalize()
    if bars.is_intraday:
        if not own.is_intraday:
            return period_ends(stamps, own) + DAY + lag
        wait = bars.length if lag is None else lag
        return stamps + wait + (own.length if own > bars else pd.Timedelta(0))
    if own.is_intraday and lag is not None:
        return (stamps + lag).normalize() if not lag % DAY else (stamps + lag).ceil("D")
    return period_ends(stamps, own) + (DAY if lag is None else lag)
