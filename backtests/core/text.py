"""Numbers, dates and users' names as people read them, alike in terminals and pages."""

import math
import re
from collections.abc import Mapping
from typing import Any

from feeds.errors import counted as counted

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
MISSING = "n/a"


def stamp(moment: Any) -> str:
    """A date, with its time only if it has one."""
    return str(moment).removesuffix(" 00:00:00")


def percent(value: float | None, signed: bool = False, digits: int = 1) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    return f"{value:{'+' if signed else ''}z,.{digits}%}"


def number(value: float | None, digits: int = 2) -> str:
    return MISSING if value is None or not math.isfinite(value) else f"{value:z,.{digits}f}"


def printable(text: object) -> str:
    """Without the control characters that could redraw a terminal."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", str(text))


def gain(value: float | None) -> str:
    return percent(value, signed=True)


def money(value: float | None) -> str:
    return number(value, 2 if value and abs(value) < 100 else 0)


def price(value: float) -> str:
    """With cents, and at least five significant digits below 10."""
    return number(value, 4 - math.floor(math.log10(value)) if 0 < value < 10 else 2)


def shares(count: float) -> str:
    return number(count, 4 if abs(count) >= 1 else 8).rstrip("0").rstrip(".")


def bps(value: float) -> str:
    return f"{number(value, 1).removesuffix('.0')} bps"


def whole(count: int) -> str:
    return f"{count:,}"


def p_value(value: float) -> str:
    return f"{value:.2g}"


def subject(tickers: list[str]) -> str:
    return ", ".join(tickers) if len(tickers) <= 5 else counted(len(tickers), "ticker")


def value_text(value: Any) -> str:
    """As `--param` takes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def settings_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in values.items())
