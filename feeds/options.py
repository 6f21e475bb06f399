"""The options of `load_market`, parsed and checked."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError, did_you_mean
from feeds.tables.lists import read_names
from feeds.wording import some, when

Names = str | Iterable[str] | None
Day = str | int | datetime.date | np.datetime64

_YEAR, _MONTH = r"\d{4}", r"\d{4}-\d\d?"
_YEAR_FIRST = rf"{_YEAR}|{_MONTH}|\d{{8}}|\d{{4}}([-/.]\d\d?){{2}}([ T]\d.*)?"
_MONTH_IN_WORDS = r"(?=.*[A-Za-z]{3})(?=.*\b\d{4}\b).*"


def parse_date(text: Day, flag: str) -> pd.Timestamp:
    """`text` as a naive timestamp. A form that countries read differently is refused.

    `flag` is the name that an error gives it.

    Example:
        from feeds import parse_date
        print(parse_date("3 April 2015", "--start"))
    """
    written = str(text).strip()
    try:
        if re.fullmatch(f"{_YEAR_FIRST}|{_MONTH_IN_WORDS}", written):
            stamp = pd.Timestamp(written).tz_localize(None)
            if 1600 <= stamp.year <= 2200:
                return stamp.as_unit("us")
    except ValueError:
        pass
    raise InputError(f"{flag} {written[:40]!r} is not a date. Write it as 2015-06-30.")


@dataclass(frozen=True)
class Span:
    """`--start` and `--end`. `last` is the final instant of the day, month or year of `--end`."""

    first: pd.Timestamp | None = None
    last: pd.Timestamp | None = None

    @classmethod
    def parse(cls, start: Day | None, end: Day | None) -> "Span":
        first = None if start is None else parse_date(start, "--start")
        last = None if end is None else parse_date(end, "--end")
        if last is not None and last == last.normalize():
            written = str(end).strip()
            unit = (
                "Y"
                if re.fullmatch(_YEAR, written)
                else "M"
                if re.fullmatch(_MONTH, written)
                else "D"
            )
            last = last.to_period(unit).end_time.as_unit("us")
        if first is not None and last is not None and first > last:
            raise InputError(f"--start {when(first)} is after --end {last.date()}. Swap them.")
        return cls(first, last)

    def count(self, stamps: np.ndarray | pd.DatetimeIndex) -> int:
        """How many of the sorted stamps come by the end."""
        if self.last is None:
            return len(stamps)
        return int(np.searchsorted(np.asarray(stamps), self.last.to_datetime64(), side="right"))


def parse_names(names: Names) -> list[str]:
    """Tickers from "A,B", "@FILE" or a sequence of those, each once."""
    groups = [names] if isinstance(names, str | int) else () if names is None else names
    parts = (part.strip() for group in map(str, groups) for part in _listed(group))
    return list({part.upper(): part for part in parts if part}.values())


def _listed(text: str) -> list[str]:
    return read_names(text[1:]) if text.startswith("@") else text.split(",")


def for_each_name(given: Any) -> dict[str, Any]:
    """`[NAME=]VALUE` items, or a mapping, by upper-case name. The bare value is under ""."""
    if isinstance(given, Mapping):
        return {str(name).upper(): value for name, value in given.items()}
    items = (str(item).rpartition("=") for item in ([given] if isinstance(given, str) else given))
    return {name.strip().upper(): value.strip() for name, _, value in items}


_BAR_SUFFIX = re.compile(r"_(\d+[a-z]+|daily|weekly|monthly)", re.IGNORECASE)


def match_names(wanted: Iterable[str], known: Iterable[str], flag: str, source: str) -> list[str]:
    """The known tickers that were asked for, in any case. SPY finds a lone SPY_1min."""
    by_upper_case = {name.upper(): name for name in known}
    names = list(by_upper_case.values())
    stems = Counter(name.partition("_")[0] for name in by_upper_case)
    for name in names:
        if stems[stem := name.upper().partition("_")[0]] == 1 and _BAR_SUFFIX.fullmatch(
            name, len(stem)
        ):
            by_upper_case[stem] = name
    for name in wanted:
        if name.upper() not in by_upper_case:
            hint = did_you_mean(name, names) or f" It has {some(names)}."
            raise InputError(f"{flag}: there is no {name[:40]!r} in {source}.{hint}")
    return [by_upper_case[name.upper()] for name in wanted]


@dataclass(frozen=True)
class Split:
    """`--split [TICKER:]DATE=RATIO`: from `date` on, one old share is `ratio` new ones."""

    ticker: str | None
    date: pd.Timestamp
    ratio: float

    @classmethod
    def parse(cls, text: str) -> "Split":
        found = re.fullmatch(r"(?:(.+):)?(\d{4}[^:=]*)=(.+)", str(text).strip())
        if not found or not (ratio := parse_ratio(found[3])) > 0:
            raise InputError(
                f"--split {str(text)[:60]!r} is not [TICKER:]DATE=RATIO. A 2-for-1 split is "
                "2024-10-28=2, and a 1-for-10 reverse split is 2024-10-28=1:10."
            )
        return cls(found[1], parse_date(found[2], "--split").normalize(), ratio)


def parse_splits(texts: str | Iterable[str] | None) -> list[Split]:
    return [Split.parse(text) for text in ([texts] if isinstance(texts, str) else texts or ())]


def parse_ratio(text: str) -> float:
    """New shares for each old one, from "2", "3:2", "1/10" or "2-for-1". NaN for anything else."""
    try:
        new, old, *rest = [*map(float, re.split(r"[:/]|[- ]for[- ]", text)), 1.0]
        ratio = new / old
    except (ValueError, ZeroDivisionError):
        return math.nan
    return ratio if len(rest) < 2 and 1e-6 < ratio < 1e6 else math.nan
