"""Dates as people write them. Their order is decided for a whole column."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow

from feeds.errors import InputError
from feeds.tables.clock import local_time, offsets_of, split_clock, split_zone
from feeds.tables.names import key
from feeds.tables.numbers import tidy

_MONTHS = {  # the first letters in English, German, French, Spanish, Portuguese, Italian, Dutch
    "jan": "jan|jän|ene|gen",
    "feb": "feb|fév|fev",
    "mar": "mar|mär|mrz|mrt|maa",
    "apr": "apr|avr|abr",
    "may": "may|mai|mag|mei",
    "jun": "jun|juin|giu",
    "jul": "jul|juil|lug",
    "aug": "aug|aoû|aou|ago",
    "sep": "sep|set",
    "oct": "oct|okt|out|ott",
    "nov": "nov",
    "dec": "dec|dez|déc|dic",
}
_MONTH = f"(?:{'|'.join(_MONTHS.values())})[a-zà-ü]*"
_DATE_LIKE = re.compile(
    r"(?i)^\D{0,12}\d{1,4}[-/.年년 ] ?\d{1,2}[-/.月월 ] ?\d{1,4}"
    rf"|^\D{{0,12}}\d{{1,4}}\D{{0,4}}{_MONTH}\W{{0,2}}(?:de )?\d|^(?:\w+,? )?{_MONTH}\W{{1,2}}\d"
    r"|^\d{4}(?:[-/年]|[-: ]?[qm])\d{1,2}月?$|^\d{1,2}/\d{4}$|^\d{8}[ t]\d"
)
_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%y %b %d"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b %y"),
)
_FORMATS_BY_DIGITS: dict[int, tuple[str, ...]] = {
    4: ("%Y",),
    6: ("%Y%m", "%y%m%d", "%d%m%y", "%m%d%y"),
    8: ("%Y%m%d", "%d%m%Y", "%m%d%Y"),
}
SPREADSHEET_DAYS = "spreadsheet days"
_TAIWAN_YEAR_ZERO = 1911
_FIRST_YEAR, _LAST_YEAR = 1600, 2200
_LAST_EPOCH_SECOND = 7e9
_CLEARLY_LESS_EVEN = 0.85


@dataclass(frozen=True)
class Dates:
    stamps: pd.Series  # naive, and NaT where a cell is no date
    how: str
    offsets: pd.Series | None = None  # from UTC, if the stamps are instants
    columns: tuple[str, ...] = ()  # of a table, that they were read from
    period: str | None = None  # M, Q or Y, if the cells name no day; the stamps are its first


def is_date_like(text: str) -> bool:
    return _DATE_LIKE.match(text) is not None


def parse_dates(cells: pd.Series, date_format: str | None = None) -> Dates:
    """Read a column of text, or of timestamps."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        wall = cells.dt.tz_localize(None)
        dates = Dates(*local_time(wall, wall - cells.dt.tz_convert(None), "timestamps"))
    elif cells.dtype.kind == "M":
        dates = Dates(cells, "standard timestamps")
    elif date_format:
        dates = _as_told(tidy(cells), date_format)
    else:
        dates = _iso(cells) or _counted(text := tidy(cells)) or _written(text)
    stamps = dates.stamps.astype("datetime64[us]")
    known = stamps.between(pd.Timestamp(_FIRST_YEAR, 1, 1), pd.Timestamp(_LAST_YEAR, 1, 1))
    stamps = stamps if known.all() else stamps.where(known)
    return replace(dates, stamps=stamps, period=_period_named(cells, dates.how))


def _period_named(cells: pd.Series, form: str) -> str | None:
    if "%" not in form or re.search("%[dj]", form):
        return None
    if not re.search("%[mbB]", form):
        return "Y"
    return "Q" if cells.str.contains(r"[qQ]\d").any() else "M"


def _as_told(text: pd.Series, date_format: str) -> Dates:
    """The format may cover the whole cell, or only the date before a time of day."""
    text, zones = split_zone(text)
    pattern = re.sub(r" ?(%z|%Z|Z)$", "", date_format)
    clock = pd.Timedelta(0)
    if not re.search("%[HI]", pattern):
        text, clock = split_clock(text)
    try:
        if "%" not in pattern:
            raise ValueError(pattern)
        days = pd.to_datetime(text, format=pattern, errors="coerce")
    except (ValueError, re.error):
        raise InputError(f"--date-format {date_format!r} is not a format like %d/%m/%Y.") from None
    wall = _in_the_past(days, pattern) + clock
    return Dates(*local_time(wall, offsets_of(wall, zones), date_format))


def _iso(text: pd.Series) -> Dates | None:
    """The usual case, many times quicker than the general one."""
    try:
        stamps = pyarrow.array(text).cast(pyarrow.timestamp("us"))
    except ValueError:
        return None
    return Dates(pd.Series(np.asarray(stamps), text.index, copy=False), "ISO 8601")


def _counted(text: pd.Series) -> Dates | None:
    """Epoch times, and a spreadsheet's count of days."""
    numeric = text.str.fullmatch(r"-?\d{1,19}(?:\.\d+)?(?:[eE]\+?\d\d?)?")
    if numeric.sum() <= text.count() / 2:
        return None
    counts = text.where(numeric).astype("float64[pyarrow]").astype(float)
    typical = counts.abs().median()
    if 10_000 <= typical < 80_000:
        seconds = (counts.where(counts.between(1, 100_000)) * 86_400).round()
        return Dates(pd.to_datetime(seconds, unit="s", origin="1899-12-30"), SPREADSHEET_DAYS)
    is_written = text.str.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d[0-2]\d(?:[0-5]\d){1,2}")
    if typical < 1e8 or is_written.sum() == numeric.sum():
        return None
    size = counts if counts.min() > _LAST_EPOCH_SECOND else typical  # Binance changed its unit
    seconds = counts / 1000.0 ** np.ceil(np.log(size / _LAST_EPOCH_SECOND) / np.log(1000)).clip(0)
    micros = (seconds.where(seconds.abs() < _LAST_EPOCH_SECOND) * 1e6).round()
    utc = pd.to_datetime(micros, unit="us")
    return Dates(*local_time(utc, pd.Series(pd.Timedelta(0), text.index), "epoch times"))


def _written(text: pd.Series) -> Dates:
    text, zones = split_zone(text)
    text, clock = split_clock(text)
    codes, uniques = pd.factorize(text, use_na_sentinel=False)
    days, how = _best_reading(pd.Series(uniques, name=text.name))
    wall = days.take(codes).set_axis(text.index) + clock
    return Dates(*local_time(wall, offsets_of(wall, zones), how))


def _best_reading(written: pd.Series) -> tuple[pd.Series, str]:
    """The reading that fits most cells; of several, the one that spaces the dates evenly."""
    readings = _readings(_words(written), str(written.name))
    most = max(days.count() for days in readings.values())
    fitting: dict[str, pd.Series] = {}
    for form, days in readings.items():
        if days.count() == most and not any(days.equals(other) for other in fitting.values()):
            fitting[form] = days
    if len(fitting) > 1:
        evenness = {form: _evenness(days) for form, days in fitting.items()}
        best = max(evenness.values())
        floor = best * (_CLEARLY_LESS_EVEN if best >= 0.5 else 1 / 3)
        fitting = {form: days for form, days in fitting.items() if evenness[form] >= floor}
    first = next(iter(fitting))
    example = str(written[fitting[first].first_valid_index() or 0])
    mark = found[0] if (found := re.search(r"[-/. ]", example)) else " "
    if len(fitting) > 1 and not (mark == "." and first == "%d %m %Y"):  # dots mean day first
        choices = " or ".join(f"--date-format '{form.replace(' ', mark)}'" for form in fitting)
        raise InputError(f"dates like {example!r} can be read two ways. Add {choices}.")
    return fitting[first], first.replace(" %", f"{mark}%")


def _words(written: pd.Series) -> pd.Series:
    """Year, month and day with one space between them, and months in English."""
    text = written.str.lower()
    if text.str.fullmatch(r"\d{4}\.0\d").any():  # a spreadsheet shortens October, 1871.10
        text = text.str.replace(r"^(\d{4})\.1$", r"\1.10", regex=True)
    if text.str.contains("[a-z]").any():
        text = text.str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bde\b", "", regex=True)
        text = text.str.replace(r"(\d)(?:st|nd|rd|th)\b", r"\1", regex=True)
        for quarter in range(1, 5):
            text = text.str.replace(
                rf"^(\d{{4}})\W?q{quarter}$", rf"\1 {3 * quarter - 2}", regex=True
            )
        text = text.str.replace(r"^(\d{4})\W?m(\d)", r"\1 \2", regex=True)
        for month, spellings in _MONTHS.items():
            text = text.str.replace(f"(?:{spellings})[a-zà-ü]*", f" {month.upper()} ", regex=True)
    text = text.str.replace(r"^(\d{4,8})\.0$", r"\1", regex=True)
    return text.str.replace(r"[^0-9a-zA-Z]+", " ", regex=True).str.strip()


def _readings(words: pd.Series, column: str) -> dict[str, pd.Series]:
    def read(text: pd.Series, form: str) -> pd.Series:
        days = _in_the_past(pd.to_datetime(text, format=form, errors="coerce"), form)
        return days.where(days.dt.year.between(_FIRST_YEAR, _LAST_YEAR)).astype("datetime64[us]")

    words = words.str.replace(r"^(1\d\d)(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
    shapes = set(words.str.replace(r"\d+", "9", regex=True).str.replace("[A-Z]+", "b", regex=True))
    possible = [form for form in _FORMATS if re.sub("%[^b]", "9", form).replace("%", "") in shapes]
    readings = {form: read(words, form) for form in possible or _FORMATS[:1]}
    for digits, forms in _FORMATS_BY_DIGITS.items():
        if (packed := words.where(words.str.fullmatch(rf"\d{{{digits}}}"))).count():
            if "yyyymm" in key(column):
                forms = forms[:1]
            elif digits == 6 and read(packed, "%Y%m").count() == packed.count():
                forms = forms[:2]  # 200101 to 201212 would also be the 20th of every month
            readings |= {form: read(packed, form) for form in forms}
    if words.str.match(r"1\d\d ").any() or "日期" in column:
        parts = words.str.extract(r"^(\d{2,3})( \d+ \d+)$")
        years = (parts[0].astype(float) + _TAIWAN_YEAR_ZERO).astype("Int64").astype("str")
        readings["Taiwan's calendar years"] = read(years + parts[1], "%Y %m %d")
    return readings


def _in_the_past(days: pd.Series, form: str) -> pd.Series:
    """A two-digit year belongs to the latest century that does not put it in the future."""
    if "%y" not in form:
        return days
    future = days.dt.year > pd.Timestamp.now().year + 1
    return days.mask(future, days - pd.DateOffset(years=100))


def _evenness(days: pd.Series) -> float:
    """How fully the dates fill the calendar that suits them best, from 0 to 1."""
    dates = np.unique(days.dropna().to_numpy("datetime64[D]"))
    months = dates.astype("datetime64[M]").astype(int)
    span = int((dates[-1] - dates[0]).astype(int))
    slots = [span + 1]
    if np.is_busday(dates).all():
        slots.append(int(np.busday_count(dates[0], dates[-1])) + 1)
    if len(dates) > 1 and np.diff(dates).astype(int).min() >= 3:
        slots.append(round(span / 7) + 1)
    for length in (1, 3, 12):
        if len(dates) > 1 and np.diff(months).min() >= length:
            slots.append((months[-1] - months[0]) // length + 1)
    return max(min(len(dates) / count, count / len(dates)) for count in slots)
