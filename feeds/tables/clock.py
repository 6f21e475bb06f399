"""Times of day and their zones."""

from zoneinfo import available_timezones

import pandas as pd

_ZONE_NAME = r"[ECMP][SD]?T|[CE]ES?T|[BIJK]ST|HKT|MSK|[A-Z][A-Za-z]+/[A-Za-z_]+"
_ZONE = rf"(?:Z|(?:UTC|GMT)?[-+]\d\d:?(?:\d\d)?|UTC|GMT|{_ZONE_NAME})"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[aApP]\.?[mM]\.?)?"
CLOCK = rf"{_TIME}|\d{{1,6}}"
_HOUR = pd.Timedelta(hours=1)
_EARLIEST_MIDNIGHT = 10 * _HOUR  # in UTC, the day before
_EASTERN_MIDNIGHTS = (13, 14, 15, 16, 18.5, 22, 23)  # hours of UTC at which no large market closes
_ZONES = {  # CST and IST are left out, as each names several
    "America/New_York": "ET EST EDT", "America/Chicago": "CT CDT", "America/Denver": "MT MST MDT",
    "America/Los_Angeles": "PT PST PDT", "Europe/London": "BST", "Europe/Berlin": "CET CEST",
    "Europe/Athens": "EET EEST", "Europe/Moscow": "MSK", "Asia/Tokyo": "JST", "Asia/Seoul": "KST",
    "Asia/Hong_Kong": "HKT",
}  # fmt: skip
_BY_ABBREVIATION = {short: zone for zone, shorts in _ZONES.items() for short in shorts.split()}


def split_zone(text: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    """The text without its time zone, and the zones or offsets if it gives them."""
    text = text.str.replace(r" \([A-Za-z ]+ Time\)$", "", regex=True)  # as browsers write it
    zoned = rf"^(.*{_TIME}) ?({_ZONE})$"
    if not (has_zone := text.str.contains(f"{_TIME} ?{_ZONE}$")).any():
        return text, None
    zones = text.str.replace(zoned, r"\2", regex=True).where(has_zone)
    return text.str.replace(zoned, r"\1", regex=True), zones


def offsets_of(wall: pd.Series, zones: pd.Series | None) -> pd.Series | None:
    """Each row's offset from UTC, NaT where its zone is not known."""
    if zones is None:
        return None
    offsets = pd.Series(pd.NaT, wall.index, "timedelta64[us]")
    names = _BY_ABBREVIATION | ({"CST": "America/Chicago"} if (zones == "CDT").any() else {})
    for zone, rows in zones.groupby(zones).groups.items():
        digits = zone.lstrip("UTCGMZ").replace(":", "") if zone not in names else zone
        if not digits or digits[0] in "+-":
            size = pd.Timedelta(hours=int(digits[1:3] or 0), minutes=int(digits[3:] or 0))
            offsets[rows] = -size if digits[:1] == "-" else size
        elif (name := names.get(zone, zone)) in available_timezones():
            is_summer = zone.endswith("DT") or zone in ("BST", "CEST", "EEST")
            local = wall[rows].dt.tz_localize(name, is_summer, "shift_forward")
            offsets[rows] = wall[rows] - local.dt.tz_convert(None)
    return offsets


def split_clock(text: pd.Series) -> tuple[pd.Series, pd.Series | pd.Timedelta]:
    """The date's text, and the time of day that follows it."""
    text = text.str.replace(r"^(\d{8})[ T]*(\d\d)(\d\d)(\d\d)$", r"\1 \2:\3:\4", regex=True)
    text = text.str.replace(r"^(\d{8})[ T]*(\d\d)(\d\d)$", r"\1 \2:\3", regex=True)
    text = text.str.replace(r"(\d{4}\S* \d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", regex=True)
    text = text.str.replace(r" (\d\d?)[- ]?([AaPp][Mm])$", r" \1:00 \2", regex=True)
    timed = rf"^(.*?)[ T_,]+({_TIME})$"
    if not (has_time := text.str.contains(f"[ T_,]{_TIME}$")).any():
        return text, pd.Timedelta(0)
    clock = text.str.replace(timed, r"\2", regex=True).where(has_time)
    return text.str.replace(timed, r"\1", regex=True), parse_clock(clock)


def parse_clock(text: pd.Series) -> pd.Series:
    """Times such as 9:30, 4:00 PM or 093000. An empty cell is midnight; a bad one is NaT."""
    codes, uniques = pd.factorize(text.fillna("0"))
    times = pd.Series(uniques)
    if times.str.fullmatch(r"\d{1,6}").sum() > (times == "0").sum():
        digits = times[times.str.fullmatch(r"\d{1,6}")].str.len().max()
        packed = times.str.zfill(digits + digits % 2).str.ljust(6, "0")
        times = packed.str.replace(r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3", regex=True)
    pattern = r"^(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap])?\.?m?\.?$"
    parts = times.replace("0", "0:00").str.lower().str.replace(",", ".").str.extract(pattern)
    hours = parts[0].astype(float)
    hours = hours.mask(parts[3].notna(), hours % 12 + 12 * (parts[3] == "p")).where(hours <= 24)
    seconds = hours * 3600 + parts[1].astype(float) * 60 + parts[2].astype(float).fillna(0)
    return pd.to_timedelta((seconds * 1e6).round(), unit="us").take(codes).set_axis(text.index)


def local_time(
    wall: pd.Series, offset: pd.Series | None, how: str
) -> tuple[pd.Series, str, pd.Series | None]:
    """The stamps on one clock, how they came to it, and their offsets if they are instants."""
    if offset is None or offset.isna().all() or wall.isna().all():
        return wall, how, None
    if (wall.dropna() == wall.dropna().dt.normalize()).all():
        return wall, how, None
    offset = offset.fillna(usual := offset.mode()[0])
    utc = wall - offset
    if utc.dropna().drop_duplicates().sort_values().diff().min() > 20 * _HOUR:
        if _is_own_clock(wall, offset) or (days := session_days(utc)).equals(wall.dt.normalize()):
            return wall, how, None
        return days, f"{how}, each put on the day of its session", None
    if offset.max() - offset.min() > _HOUR:
        return utc + usual, f"{how}, moved to their commonest UTC offset", 0 * offset + usual
    if offset.nunique() > 1 and wall.nunique() < utc.nunique():
        return utc, f"{how}, in UTC because the local clock repeats an hour", 0 * offset
    return wall, f"{how}, in {'local time' if (offset != 0 * _HOUR).any() else 'UTC'}", offset


def _is_own_clock(wall: pd.Series, offset: pd.Series) -> bool:
    """Whether daily bars at one local time of day fall on working days, or on months' ends."""
    weekdays = set(wall.dt.day_of_week.dropna())
    in_the_gulf = offset.max() in (3 * _HOUR, 4 * _HOUR) and not weekdays & {4, 5}
    is_usual = not weekdays & {5, 6} or in_the_gulf or wall.dropna().dt.is_month_end.all()
    return bool(is_usual and wall.dt.time.nunique() == 1 and (offset != 0 * _HOUR).any())


def session_days(utc: pd.Series) -> pd.Series:
    """The dates of bars of a day or more. East of UTC a day's midnight falls on the day before."""
    days = utc.dt.normalize()
    times = (utc - days).dropna()
    is_late = times >= _EARLIEST_MIDNIGHT
    weekdays, dates = set(days.dt.day_of_week[is_late.index[is_late]]), days[is_late.index]
    is_eve = (
        times.max() - times.min() > 20 * _HOUR  # summer time takes midnight across that of UTC
        or (not weekdays & {4, 5} and (6 in weekdays or (times == 23 * _HOUR).all()))
        or (5 in weekdays and not weekdays & {3, 4})  # a week from Sunday to Thursday
        or (
            dates.dt.is_month_end.all()
            and (times / _HOUR).isin(_EASTERN_MIDNIGHTS).all()
            and bool(weekdays & {5, 6})
        )
    )
    return days.mask(is_late.reindex(days.index, fill_value=False) & is_eve, days + 24 * _HOUR)
