"""The length of a bar."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from feeds.errors import InputError

MINUTE, HOUR, DAY = (pd.Timedelta(1, unit) for unit in ("min", "h", "D"))
WEEK, MONTH = 7 * DAY, 30 * DAY

_SAMPLED_GAPS = 50_000
_PERIODS = {DAY: "D", WEEK: "W", MONTH: "M", 3 * MONTH: "Q", 12 * MONTH: "Y"}
_WORDS = {
    DAY: "daily",
    WEEK: "weekly",
    MONTH: "monthly",
    3 * MONTH: "quarterly",
    12 * MONTH: "yearly",
}
_UNITS = {
    **dict.fromkeys(("m", "min"), MINUTE),
    **dict.fromkeys(("h", "hourly"), HOUR),
    **dict.fromkeys(("d", "daily"), DAY),
    **dict.fromkeys(("w", "wk", "weekly"), WEEK),
    **dict.fromkeys(("mo", "monthly"), MONTH),
}


@dataclass(frozen=True, order=True)
class Interval:
    """A bar's nominal length; a month counts as 30 days."""

    length: pd.Timedelta

    @classmethod
    def parse(cls, text: str) -> "Interval":
        found = re.fullmatch(r"([1-9]\d{0,3})?([a-z]+)", str(text).strip().replace("D", "d"))
        if found and found[2] in _UNITS:
            length = int(found[1] or 1) * _UNITS[found[2]]
            if length in _PERIODS or (length < DAY and not DAY % length):
                return cls(length)
        raise InputError(
            f"--interval {str(text)[:20]!r} is not known. Use 1m, 5m, 15m, 30m, 1h, 1d, 1wk or 1mo."
        )

    @classmethod
    def of(cls, stamps: np.ndarray | pd.DatetimeIndex) -> "Interval":
        """The usual distance between sorted stamps, passing over nights, weekends and holidays."""
        stamps = np.asarray(stamps)
        stride = len(stamps) // _SAMPLED_GAPS | 1
        gaps = stamps[1::stride] - stamps[:-1:stride]
        gaps = gaps[gaps > np.timedelta64(0, "s")]
        if not len(gaps):
            return cls(DAY)
        usual = pd.Timedelta(np.quantile(gaps, 0.3, method="lower"))
        if usual < 20 * HOUR:
            return cls(usual)
        if usual < 5 * DAY:
            return cls(DAY)
        return cls(next((step for step in _PERIODS if 0.7 < usual / step < 1.2), usual))

    @property
    def is_intraday(self) -> bool:
        return self.length < DAY

    def __str__(self) -> str:
        if self.length in _WORDS:
            return _WORDS[self.length]
        units = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": MINUTE / 60}
        name = next((name for name, unit in units.items() if self.length >= unit), "second")
        return f"{self.length / units[name]:g}-{name}"

    def starts(self, index: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """The start of the period that holds each stamp."""
        if self.is_intraday:
            return index.floor(self.length)
        return index.to_period(_PERIODS[self.length]).start_time.as_unit("us")
