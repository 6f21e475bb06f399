"""Downloads kept as one Parquet file for each ticker and interval."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

import pandas as pd

from feeds.errors import InputError
from feeds.folders import home

FORMAT = 2

_TICKER = r"[A-Z0-9^][A-Z0-9.\-=^&_]{0,24}"
_SPLIT_ADJUSTED = ["open", "high", "low", "close", "dividend", "gain"]
_LISTING = ("zone", "currency", "kind")


class WorseDownloadError(InputError):
    """A download holds less than the cache does."""


class DamagedCacheError(InputError):
    """A file of the cache cannot be read."""


@dataclass(frozen=True, eq=False)
class History:
    """Stamps are on the exchange's clock. Format 1 had no zone, currency, kind or dividends."""

    bars: pd.DataFrame  # as Yahoo gives them: adjusted for splits, with `adj_close` for dividends
    fetched_at: pd.Timestamp
    fresh_until: pd.Timestamp
    zone: str | None = None
    currency: str | None = None
    kind: str | None = None  # Yahoo's word, such as EQUITY or INDEX


def folder() -> Path:
    return home() / "prices"


def checked_ticker(name: str) -> str:
    if not re.fullmatch(_TICKER, name.upper()):
        raise InputError(f"{name[:40]!r} is not a ticker. They look like MSFT, BRK-B or 2330.TW.")
    return name.upper()


def _path(ticker: str, interval: str) -> Path:
    return folder() / f"{interval}_{quote(checked_ticker(ticker), safe='')}.parquet"


def entries() -> list[tuple[str, str]]:
    """The ticker and interval of each cached history."""
    names = (path.stem.split("_", 1) for path in folder().glob("*_*.parquet"))
    found = ((unquote(ticker), interval) for interval, ticker in names)
    return sorted(entry for entry in found if re.fullmatch(_TICKER, entry[0]))


def read(ticker: str, interval: str) -> History | None:
    if not (path := _path(ticker, interval)).exists():
        return None
    try:
        bars = pd.read_parquet(path)
        details, bars.attrs = bars.attrs, {}
        if details["format"] <= FORMAT:
            times = (pd.Timestamp(details[name]) for name in ("fetched_at", "fresh_until"))
            return History(bars, *times, *map(details.get, _LISTING))
    except (OSError, ValueError, KeyError):
        raise DamagedCacheError(f"the cache's file {path} is damaged") from None
    raise InputError(f"Another version of this program wrote {path}. Upgrade, or delete the file.")


def store(ticker: str, interval: str, download: History) -> History:
    """Join a download to what is cached, and replace the file in one step."""
    from filelock import FileLock

    path = _path(ticker, interval)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock"), timeout=30):
        with suppress(DamagedCacheError):
            if cached := read(ticker, interval):
                bars = _joined(cached.bars, download.bars, interval, path)
                download = replace(download, bars=bars)
        stored = download.bars.copy(deep=False)
        stored.attrs = {
            "format": FORMAT,
            "fetched_at": download.fetched_at.isoformat(),
            "fresh_until": download.fresh_until.isoformat(),
            **{name: getattr(download, name) for name in _LISTING},
        }
        draft = path.with_suffix(".draft")
        stored.to_parquet(draft)
        draft.replace(path)
    return download


def _joined(old: pd.DataFrame, new: pd.DataFrame, interval: str, path: Path) -> pd.DataFrame:
    """The download, after any older cached bars, which are put on its scale.

    Yahoo serves a sliding window (days of minutes, 99 years of days), and rescales all of it
    after each split or dividend.
    """
    priced_old, priced_new = (bars.index[bars["close"] > 0] for bars in (old, new))
    covered = priced_old[priced_old >= priced_new[0]]
    shared = covered.intersection(priced_new)
    earlier = old[old.index < new.index[0]].copy()
    is_worse = priced_new[-1] < priced_old[-1] or len(shared) < 0.99 * len(covered)
    if len(earlier) and len(shared):
        scales = (new.loc[shared] / old.loc[shared]).head(20)
        is_worse |= scales["close"].std() > 0.01 * scales["close"].mean()  # another company
        scale = scales["close"].median()
        earlier[earlier.columns.intersection(_SPLIT_ADJUSTED)] *= scale
        earlier["volume"] /= scale
        if "adj_close" in earlier:
            earlier["adj_close"] *= scales["adj_close"].fillna(scale).iloc[0]
    elif len(earlier):  # no scale in common; intraday, the search for splits guards the join
        is_worse |= interval == "1d"
    if is_worse:
        raise WorseDownloadError(
            f"Yahoo sent less than the cache holds; to take it anyway, delete {path}"
        )
    return pd.concat([earlier, new]) if len(earlier) else new
