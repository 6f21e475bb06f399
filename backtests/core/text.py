"""Numbers, dates and users' names as people read them, alike in terminals and pages."""

import math
import re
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
