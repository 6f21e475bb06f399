"""One ticker's whole history from Yahoo, through yfinance."""

import itertools
import logging
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from feeds.calendars import exchange_in
from feeds.download.cache import History
from feeds.errors import InputError
from feeds.folders import home
from feeds.intervals import HOUR, Interval

INTERVALS = ("1d", "1h", "30m", "15m", "5m", "2m", "1m")
# yfinance goes on without its cookie after a timeout, so a ticker must have time for several.
REQUEST_SECONDS, DEADLINE_SECONDS = 6.0, 120.0

_COLUMNS = {
    "Open": "open",
    "High": "high",
    "Low": "low",
    "Close": "close",
    "Adj Close": "adj_close",
    "Volume": "volume",
    "Stock Splits": "split",
    "Dividends": "dividend",
    "Capital Gains": "gain",
    "Repaired?": "repaired",
}
_SERVER_FAULT = re.compile(r"(?i)status_code = 5|server.error|gateway|unavailable")
_FRESH_FOR = pd.Timedelta(hours=4)
_SETTLING = pd.Timedelta(minutes=30)  # quotes are delayed, and the closing auction's comes late

_calls = itertools.count()


class YahooUnavailableError(InputError):
    """Yahoo did not serve a ticker. It `answered` if the fault is not the connection's."""

    answered = is_limit = False


class YahooFaultError(YahooUnavailableError):
    answered = True


class RateLimitError(YahooFaultError):
    is_limit = True


class UnknownTickerError(InputError):
    """Yahoo answered, and has no prices under this name."""


def unreachable(error: Exception) -> YahooUnavailableError:
    cause = type(error).__name__
    return YahooUnavailableError(f"Yahoo could not be reached ({cause}); check the connection")


def now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


@contextmanager
def session() -> Iterator[None]:
    """Call `fetch` inside this: yfinance then raises its errors, and logs nothing."""
    import yfinance

    yfinance.set_tz_cache_location(str(home() / "yfinance"))
    log, debug = logging.getLogger("yfinance"), yfinance.config.debug
    users_settings = log.disabled, debug.hide_exceptions
    log.disabled, debug.hide_exceptions = True, False
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.disabled, debug.hide_exceptions = users_settings


def fetch(ticker: str, interval: str) -> History:
    """Finished bars only. The whole history comes each time, as every dividend rewrites it."""
    frame, details = _reply(ticker, interval)
    fetched_at, closes_at = now(), _session_end(details)
    if not frame.empty:
        frame = frame[_is_finished(frame.index, Interval.parse(interval), closes_at, fetched_at)]
        frame = frame.tz_localize(None).rename(columns=_COLUMNS)
    if frame.empty or frame["close"].isna().all():
        raise UnknownTickerError(f"Yahoo has no {Interval.parse(interval)} prices for {ticker}")
    bars = frame[[role for role in _COLUMNS.values() if role in frame]].astype(float)
    bars = bars.set_axis(bars.index.as_unit("us").rename("date")).sort_index(kind="stable")
    fresh_until = fetched_at + min(_FRESH_FOR, Interval.parse(interval).length)
    if closes_at is not None and closes_at > fetched_at:
        fresh_until = min(fresh_until, closes_at)
    listing = (details.get(key) for key in ("exchangeTimezoneName", "currency", "instrumentType"))
    return History(bars[~bars.index.duplicated(keep="last")], fetched_at, fresh_until, *listing)


def _reply(ticker: str, interval: str) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    from yfinance import exceptions

    try:
        return _history(ticker, interval)
    except exceptions.YFRateLimitError:
        raise RateLimitError("Yahoo is limiting requests; try again in an hour") from None
    except exceptions.YFTickerMissingError as error:
        if not _SERVER_FAULT.search(str(error)):
            return pd.DataFrame(), {}
    except Exception as error:  # the transport's errors, or a reply that yfinance cannot parse
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == 404:
            return pd.DataFrame(), {}
        if isinstance(error, OSError) and not (status or isinstance(error, ValueError)):
            raise unreachable(error) from error
    raise YahooFaultError("Yahoo answered with an error; try again in a while")


def _history(ticker: str, interval: str) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """Daily bars are repaired. That may need finer ones, and its failing must not cost the rest."""
    import yfinance
    from yfinance import exceptions

    # yfinance keeps a reply, even a failed one, for the next call with the very same timeout.
    timeout, source = REQUEST_SECONDS + next(_calls) * 1e-6, yfinance.Ticker(ticker)
    try:
        frame = source.history(
            "max", interval, auto_adjust=False, repair=interval == "1d", timeout=timeout
        )
    except (OSError, exceptions.YFRateLimitError, exceptions.YFTzMissingError):
        raise
    except Exception:
        if interval != "1d":
            raise
        frame = source.history("max", interval, auto_adjust=False, timeout=timeout)
    return frame, {} if frame.empty else source.get_history_metadata()


def _session_end(details: Mapping[str, Any]) -> pd.Timestamp | None:
    """Yahoo has some exchanges, such as Seoul's, close half an hour before they do."""
    end = (details.get("currentTradingPeriod") or {}).get("regular", {}).get("end")
    if not isinstance(end, pd.Timestamp):
        return None
    if exchange := exchange_in(details.get("exchangeTimezoneName")):
        day = (local := end.tz_convert(exchange.zone).tz_localize(None)).normalize()
        late = day + exchange.time_of("close", day) - local
        end += late * int(pd.Timedelta(0) < late <= HOUR)  # more would be a day that closes early
    return end + _SETTLING


def _is_finished(
    index: pd.DatetimeIndex, interval: Interval, closes_at: pd.Timestamp | None, now: pd.Timestamp
) -> Any:
    finished = index + interval.length <= now
    if closes_at is not None and closes_at <= now:
        finished |= index.normalize() <= (closes_at - _SETTLING).normalize()
    return finished
