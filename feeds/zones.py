"""An intraday bar is an instant. Series are joined on instants, on the first ticker's clock."""

from dataclasses import dataclass, replace
from datetime import timezone

import numpy as np
import pandas as pd

from feeds.calendars import SAMPLED_BARS, Hours, exchange_named, exchanges, largest_exchanges
from feeds.errors import InputError
from feeds.intervals import DAY, HOUR, Interval
from feeds.options import for_each_name
from feeds.settings import DataOptions

_SHORTEST_NIGHT = 3 * HOUR


@dataclass(frozen=True, eq=False)
class Clock:
    """Sorted stamps as they were written, and what is known of their zone."""

    name: str
    stamps: pd.DatetimeIndex
    zone: str | None = None
    offsets: np.ndarray | None = None  # from UTC, in seconds
    is_download: bool = False  # so it is on its own exchange's clock, whatever others are on

    def told(self, options: DataOptions) -> "Clock":
        """With the zone that the options give it, if it has none of its own."""
        if self.zone or self.offsets is not None:
            return self
        zones = for_each_name(options.timezone)
        zone = zones.get(self.name.upper()) or (None if self.is_download else zones.get(""))
        return replace(self, zone=checked_zone(zone) if zone else None)

    def instants(self) -> pd.DatetimeIndex | None:
        if self.offsets is not None:
            return (self.stamps - self.offsets.astype("timedelta64[s]")).tz_localize("UTC")
        if self.zone is None:
            return None
        is_first = ~self.stamps.duplicated()  # of the hour that comes twice in autumn
        local = self.stamps.tz_localize(self.zone, is_first, nonexistent="NaT")
        if local.hasnans:
            raise InputError(
                f"{self.name} has a bar at {self.stamps[local.isna()][0]}, a time that {self.zone} "
                "skipped for summer time. Check --timezone: Etc/GMT+5 is five hours behind UTC."
            )
        return local

    def guessed(self) -> "Clock":
        """With the zone of the one large exchange whose hours its own clock shows, if any."""
        if self.zone or self.offsets is not None:
            return self
        fitting = [one.zone for one in largest_exchanges() if one.keeps_its_hours(self.stamps)]
        return replace(self, zone=fitting[0]) if len(fitting) == 1 else self


def checked_zone(zone: str) -> str:
    try:
        pd.Timestamp(0, tz=zone)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"--timezone {zone[:40]!r} is not known. Write it as America/New_York, or UTC."
        ) from None
    return zone


def exchange_time(clock: Clock, options: DataOptions) -> Clock:
    """The clock on which a market is shown, and its sessions are cut: that of its exchange."""
    named = options.calendar and exchange_named(options.calendar).zone
    if (instants := clock.instants()) is None:
        return replace(clock, zone=named or None)
    zone = named or (clock.is_download and clock.zone) or _likely_zone(clock, instants)
    if _shown_in(instants, zone).nunique() < instants.nunique():
        zone = "UTC"  # it trades through the hour that comes twice
    return Clock(clock.name, _shown_in(instants, zone), zone, is_download=clock.is_download)


def stamps_on(clock: Clock, main: Clock) -> pd.DatetimeIndex:
    """The stamps of `clock` as the clock of the main series shows them."""
    if clock.instants() is not None and main.zone:
        return _shown_in(clock.instants(), main.zone)
    own, others = Hours.of(clock.stamps), Hours.of(main.stamps)
    slack = max(Interval.of(one.stamps).length for one in (clock, main))
    early, late = own.first - others.first, own.last - others.last
    is_unzoned = clock.instants() is None
    is_alike = max(abs(early), abs(late)) < max(slack, HOUR / 2)
    if is_alike and (_has_nights(own) or (is_unzoned and _same_week(clock.stamps, main.stamps))):
        return clock.stamps
    instants, zone = clock.guessed().instants(), main.guessed().zone
    if instants is not None and zone:
        return _shown_in(instants, zone)
    is_shifted = abs(early - late) <= slack and abs(early) > HOUR / 2
    is_within = _has_nights(others) and clock.stamps[-SAMPLED_BARS:].isin(main.stamps).mean() > 0.95
    in_files = not (clock.is_download or main.is_download or main.zone)
    if is_unzoned and (is_within or (in_files and not is_shifted)):
        return clock.stamps
    unknown = [one.name for one in (main, clock) if one.guessed().instants() is None]
    flags = " ".join(f"--timezone '{name}=ZONE'" for name in unknown)
    raise InputError(
        f"{main.name} and {clock.name} may be on different clocks, and the zone of "
        f"{' and '.join(unknown)} is not known, so one could show the other's future. Add {flags}, "
        f"with a zone such as America/Chicago{', or download it again' * clock.is_download}."
    )


def _shown_in(instants: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    return instants.tz_convert(zone).tz_localize(None)


def _has_nights(hours: Hours) -> bool:
    return hours.last - hours.first < DAY - _SHORTEST_NIGHT


def _same_week(*stamps: pd.DatetimeIndex) -> bool:
    """Whether two series that trade all night rest in the same hours of the week."""
    week = [one[one > one[-1] - 60 * DAY] for one in stamps]
    one, other = (set(part.day_of_week * 24 + part.hour) for part in week)
    return min(part[-1] - part[0] for part in week) < 7 * DAY or len(one ^ other) <= 2


def _likely_zone(clock: Clock, instants: pd.DatetimeIndex) -> str:
    """The exchange whose hours fit; or else a zone in which no session runs past midnight."""
    written, recent = clock.zone or _zone_written(clock, instants), instants[-SAMPLED_BARS:]
    if recent[-1] - recent[0] < DAY:
        return written
    own = [one for one in exchanges().values() if one.zone == written != "UTC"]
    for exchange in (*own, *largest_exchanges()):
        if exchange.keeps_its_hours(_shown_in(recent, exchange.zone)):
            return exchange.zone
    in_session = recent[1:] - recent[:-1] <= max(
        _SHORTEST_NIGHT, Interval.of(recent.tz_convert(None)).length
    )
    if np.count_nonzero(~in_session) < recent.normalize().nunique() / 3:
        return "UTC"  # it trades round the clock

    def faults(zone: str) -> tuple[int, int, int]:
        """Sessions cut in two, bars on weekends, and openings that summer time moves about."""
        days = (local := _shown_in(recent, zone)).normalize()
        cuts = np.count_nonzero((days[1:] != days[:-1]) & in_session)
        openings = pd.Series((local - days)[1:][~in_session]).value_counts()
        return int(cuts), int(np.count_nonzero(days.day_of_week > 4)), -openings.max()

    large = (exchange.zone for exchange in largest_exchanges())
    fixed = (f"UTC{hours:+03d}:00" for hours in sorted(range(-12, 15), key=abs) if hours)
    return min((written, "UTC", *large, *fixed), key=faults)


def _zone_written(clock: Clock, instants: pd.DatetimeIndex) -> str:
    """A zone that has the offsets that were written, so that summer time is kept."""
    offsets = pd.Series(clock.offsets)
    if not offsets.any():
        return "UTC"
    rows = slice(None, None, len(instants) // 500 + 1)
    for zone in dict.fromkeys(one.zone for one in exchanges().values()):
        if _shown_in(instants[rows], zone).equals(clock.stamps[rows]):
            return zone
    return str(timezone(pd.Timedelta(seconds=offsets.mode()[0])))
