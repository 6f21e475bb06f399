"""One ticker's whole history from Yahoo, through yfinance."""

import logging
import queue
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from feeds.download.cache import History
from feeds.errors import InputError
from feeds.folders import home
from feeds.intervals import Interval

INTERVALS = ("1d", "1h", "30m", "15m", "5m", "2m", "1m")
DEADLINE_SECONDS = 8.0

_COLUMNS = {
    "Open": "open",
    "High": "high",
    "Low": "low",
    "Close": "close",
    "Adj Close": "adj_close",
    "Volume": "volume",
    "Stock Splits": "split",
}
_FRESH_FOR = pd.Timedelta(hours=4)
_SETTLING = pd.Timedelta(minutes=15)  # the closing auction's price comes late


class YahooUnavailableError(InputError):
    """Yahoo cannot serve any ticker at present."""


class UnknownTickerError(InputError):
    """Yahoo answered, and has no prices under this name."""


def now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


def fetch(ticker: str, interval: str) -> History:
    """Finished bars only. The whole history comes each time, as every dividend rewrites it."""
    import yfinance
    from yfinance import exceptions

    yfinance.set_tz_cache_location(str(home() / "yfinance"))
    try:
        frame, details = _within_deadline(ticker, interval)
    except exceptions.YFRateLimitError:
        raise YahooUnavailableError("Yahoo is limiting requests; try again in an hour") from None
    except exceptions.YFTickerMissingError:
        frame, details = pd.DataFrame(), {}
    except Exception as error:  # the transport's errors, or a reply that yfinance cannot parse
        if getattr(getattr(error, "response", None), "status_code", None) != 404:
            raise YahooUnavailableError(
                f"Yahoo could not be reached ({type(error).__name__}); check the connection"
            ) from error
        frame, details = pd.DataFrame(), {}
    fetched_at = now()
    closes_at = _session_end(details)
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
    return History(bars[~bars.index.duplicated(keep="last")], fetched_at, fresh_until)


def _within_deadline(ticker: str, interval: str) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """yfinance makes several requests, each with its own timeout, so a thread bounds the whole."""
    import yfinance

    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def ask() -> None:
        try:
            source = yfinance.Ticker(ticker)
            frame = source.history("max", interval, auto_adjust=False, timeout=DEADLINE_SECONDS)
            answers.put((frame, {} if frame.empty else source.get_history_metadata()))
        except Exception as error:
            answers.put(error)

    log, debug = logging.getLogger("yfinance"), yfinance.config.debug
    users_settings = log.disabled, debug.hide_exceptions
    log.disabled, debug.hide_exceptions = True, False
    try:
        with warnings.catch_warnings(action="ignore"):
            threading.Thread(target=ask, daemon=True).start()
            answer = answers.get(timeout=DEADLINE_SECONDS)
    except queue.Empty:
        raise TimeoutError from None
    finally:
        log.disabled, debug.hide_exceptions = users_settings
    if isinstance(answer, Exception):
        raise answer
    return answer


def _session_end(details: Mapping[str, Any]) -> pd.Timestamp | None:
    end = (details.get("currentTradingPeriod") or {}).get("regular", {}).get("end")
    return end + _SETTLING if isinstance(end, pd.Timestamp) else None


def _is_finished(
    index: pd.DatetimeIndex, interval: Interval, closes_at: pd.Timestamp | None, now: pd.Timestamp
) -> Any:
    finished = index + interval.length <= now
    if closes_at is not None and closes_at <= now:
        finished |= index.normalize() <= (closes_at - _SETTLING).normalize()
    return finished
