"""Times of day and UTC offsets, turned into naive exchange time."""

import pandas as pd

_ZONE_NAME = r"[ECMP][SD]?T|[CE]ES?T|[BIJK]ST|HKT|MSK|[A-Z][A-Za-z]+/[A-Za-z_]+"
_ZONE = rf"(?:Z|(?:UTC|GMT)?[-+]\d\d:?(?:\d\d)?|UTC|GMT|{_ZONE_NAME})"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[aApP]\.?[mM]\.?)?"
CLOCK = rf"{_TIME}|\d{{1,6}}"
_HOUR = pd.Timedelta(hours=1)


def split_offset(text: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    """The text without its time zone, and the offsets from UTC if it gives them."""
    text = text.str.replace(r" \([A-Za-z ]+ Time\)$", "", regex=True)  # as browsers write it
    zoned = rf"^(.*{_TIME}) ?({_ZONE})$"
    if not (has_zone := text.str.contains(f"{_TIME} ?{_ZONE}$")).any():
        return text, None
    zones = text.str.replace(zoned, r"\2", regex=True).where(has_zone)
    offsets = {zone: _offset(zone) for zone in zones.dropna().unique()}
    by_row = pd.Series(offsets, dtype="timedelta64[us]").reindex(zones).set_axis(text.index)
    return text.str.replace(zoned, r"\1", regex=True), by_row


def _offset(zone: str) -> pd.Timedelta:
    digits = zone.lstrip("UTCGMZ").replace(":", "")
    if not digits:
        return pd.Timedelta(0)
    if digits[0] not in "+-":
        return pd.NaT  # a name such as EST: the clock is the exchange's already
    size = pd.Timedelta(hours=int(digits[1:3]), minutes=int(digits[3:] or 0))
    return -size if digits[0] == "-" else size


def split_clock(text: pd.Series) -> tuple[pd.Series, pd.Series | pd.Timedelta]:
    """The date's text, and the time of day that follows it."""
    text = text.str.replace(r"^(\d{8})[ T]*(\d\d)(\d\d)(\d\d)$", r"\1 \2:\3:\4", regex=True)
    text = text.str.replace(r"^(\d{8})[ T]*(\d\d)(\d\d)$", r"\1 \2:\3", regex=True)
    text = text.str.replace(r"(\d{4}\S* \d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", regex=True)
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


def local_time(wall: pd.Series, offset: pd.Series | None, how: str) -> tuple[pd.Series, str]:
    """The clock as written is the exchange's, but for three cases that `how` then names."""
    if offset is None or offset.isna().all() or wall.isna().all():
        return wall, how
    if (wall.dropna() == wall.dropna().dt.normalize()).all():
        return wall, how
    utc = wall - offset.fillna(offset.mode()[0])
    if offset.max() - offset.min() > _HOUR:
        return utc + offset.mode()[0], f"{how}, moved to their commonest UTC offset"
    if offset.nunique() > 1 and wall.nunique() < utc.nunique():
        return utc, f"{how}, in UTC because the local clock repeats an hour"
    if (offset.dropna() != pd.Timedelta(0)).any():
        return wall, f"{how}, in local time"
    weekdays = utc.dt.day_of_week
    if utc.dt.hour.min() >= 12 and (weekdays == 6).any() and not weekdays.isin((4, 5)).any():
        is_daily = utc.dt.normalize().nunique() == utc.nunique()
        if is_daily:  # Monday's midnight in Tokyo is Sunday in UTC
            return utc.dt.ceil("D"), f"{how}, moved from UTC to the next day's session"
    return utc, f"{how}, in UTC"
