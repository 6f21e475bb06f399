"""Which columns date the rows."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from feeds.errors import InputError
from feeds.tables.clock import CLOCK, local_time, offsets_of, parse_clock, split_zone
from feeds.tables.dates import Dates, is_date_like, parse_dates
from feeds.tables.names import find_roles, is_sure, key, role_of
from feeds.tables.numbers import tidy

_SAMPLE_ROWS = 2000


def find_dates(frame: pd.DataFrame, date_format: str | None) -> Dates | None:
    """The rows' dates, with the time of day if it has a column of its own."""
    by_key = {key(name): name for name in frame}
    parts = tuple(by_key[part] for part in ("year", "month", "day") if part in by_key)
    is_named = any(role_of(name) == "date" and is_sure(name) for name in frame)
    if len(parts) > 1 and "year" in by_key and not is_named:
        first, *rest = (_text(frame[part]) for part in parts)
        joined = first.str.cat(rest, sep="-").rename(parts[0])
        return _with_clock(frame, parse_dates(joined, date_format), parts)
    for name, is_certain in _candidates(frame):
        cells = frame[name] if frame[name].dtype == "str" else _text(frame[name])
        dates = parse_dates(cells, date_format)
        if dates.stamps.count() > cells.count() / 2:
            return _with_clock(frame, dates, (name,))
        if is_certain:
            example = str(cells[dates.stamps.isna()].dropna().iloc[0])[:40]
            fault = f"does not match {date_format!r}" if date_format else "is not a known date"
            raise InputError(
                f"{example!r} in column {name!r} {fault}. "
                "Give its form with --date-format, such as %d/%m/%Y."
            )
    return None


def _candidates(frame: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    """Columns to try, and whether failing to read one is an error."""
    sample = frame.head(_SAMPLE_ROWS)
    roles = find_roles(frame)
    timed = [name for name in roles.get("time", []) if not _is_clock(sample[name])]
    named = roles.get("date", []) + timed
    if len(named) > 1:
        named.sort(key=lambda name: -sample[name].nunique())
    if _look_like_dates(sample.iloc[:, 0]):  # then DT or DAY, without dates, is a ticker
        named = [name for name in named if _look_like_dates(sample[name])]
    for name in named:
        yield name, name == named[-1] and role_of(name) == "date" and is_sure(name)
    unnamed = [name for name in frame if name not in named]
    has_prices = "close" in roles or "adj_close" in roles
    for name in unnamed if has_prices else unnamed[:2]:
        if _look_like_dates(sample[name]):
            yield name, False
    is_spare = has_prices and not any(frame.columns[0] in names for names in roles.values())
    for name in unnamed[:2]:  # figures such as 20240131, under no heading or an unknown one
        if name.startswith("column ") or (is_spare and name == frame.columns[0]):
            whole = _text(sample[name]).str.fullmatch(r"\d{5,}|\d\.\d+[eE]\+?\d+")
            is_years = (
                name == "column 1"
                and sample[name].dtype.kind in "if"
                and (
                    sample[name].dropna().between(1800, 2200).all()
                    and (sample[name].diff().dropna() == 1).all()
                )
            )
            if whole.mean() > 0.7 or is_years:
                yield name, False


def _look_like_dates(sample: pd.Series) -> bool:
    if sample.dtype.kind != "O":
        return sample.dtype.kind == "M"
    cells = sample.dropna().head(200).tolist()
    return sum(is_date_like(str(cell).strip()) for cell in cells) > 0.7 * len(cells)


def _with_clock(frame: pd.DataFrame, dates: Dates, used: tuple[str, ...]) -> Dates:
    for name in frame:
        if name in used or not (role_of(name) == "time" or name.startswith("column ")):
            continue
        sample = frame[name].head(_SAMPLE_ROWS)
        if not _is_clock(sample):
            continue
        if role_of(name) == "time" or _text(sample).str.contains(":").any():
            times, zones = split_zone(_text(frame[name]))
            wall = dates.stamps.dt.normalize() + parse_clock(times)
            if (dates.stamps.dropna() != dates.stamps.dropna().dt.normalize()).any():
                return replace(dates, columns=(*used, name))  # the date column has the time too
            return Dates(*local_time(wall, offsets_of(wall, zones), dates.how), (*used, name))
    return replace(dates, columns=used)


def _is_clock(sample: pd.Series) -> bool:
    if sample.dtype.kind == "M":
        return False
    text = split_zone(_text(sample).dropna())[0]
    return bool(text.str.fullmatch(f"(?:{CLOCK})").mean() > 0.7)


def _text(cells: pd.Series) -> pd.Series:
    """Tidy text, unless the cells are timestamps already."""
    if cells.dtype.kind == "M":
        return cells
    text = tidy(cells)
    return text.str.removesuffix(".0") if cells.dtype.kind == "f" else text
