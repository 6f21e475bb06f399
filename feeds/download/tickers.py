"""The order of sources for a ticker: a fresh cache, Yahoo, a stale cache, the bundled sample."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from feeds.download import cache, sample, yahoo
from feeds.download.cache import History, WorseDownloadError
from feeds.download.yahoo import UnknownTickerError, YahooUnavailableError
from feeds.errors import InputError, did_you_mean
from feeds.intervals import DAY, Interval
from feeds.options import Span
from feeds.prices.quotes import Prices, Quotes
from feeds.wording import some, when

_LONG_WEEKEND = 4 * DAY


def is_offline(asked: bool = False) -> bool:
    return asked or os.environ.get("BACKTESTS_OFFLINE", "").lower() not in ("", "0", "false", "no")


def yahoo_interval(wanted: Interval) -> str:
    """The longest of Yahoo's bars from which the wanted ones can be made."""
    return next(name for name in yahoo.INTERVALS if not wanted.length % Interval.parse(name).length)


def refresh(ticker: str, interval: str) -> History:
    """Download into the cache."""
    download = yahoo.fetch(ticker, interval)
    try:
        return cache.store(ticker, interval, download)
    except OSError as error:
        raise InputError(
            f"Cannot write to {cache.folder()} ({error.strerror or error}). "
            "Set BACKTESTS_HOME to a folder that can be written."
        ) from None


def prices_for(names: Sequence[str], span: Span, wanted: Interval, offline: bool) -> Prices:
    """One source serves all the tickers: a mix would look like listings and delistings."""
    tickers, interval = [cache.checked_ticker(name) for name in names], yahoo_interval(wanted)
    obstacle = "Working offline" if is_offline(offline) else None
    histories, stale = {}, {}
    for ticker in tickers:
        history = cache.read(ticker, interval)
        if history is None or not _is_enough(history, span):
            reason = obstacle
            if obstacle is None:
                try:
                    history = refresh(ticker, interval)
                except YahooUnavailableError as error:
                    reason = obstacle = str(error)
                except (UnknownTickerError, WorseDownloadError) as error:
                    if history is None:
                        raise unknown_ticker(ticker, error) from None
                    reason = str(error)
            if reason:
                stale[ticker] = reason
        if history is not None:
            histories[ticker] = history
    if missing := [ticker for ticker in tickers if ticker not in histories]:
        return _from_sample(tickers, missing, span, interval, str(obstacle))
    return _from_cache(histories, stale, span, interval, obstacle)


def _is_enough(history: History, span: Span) -> bool:
    reaches_end = span.last is not None and span.last.normalize() < history.bars.index[-1]
    return reaches_end or yahoo.now() < history.fresh_until


def unknown_ticker(ticker: str, error: InputError) -> InputError:
    hint = did_you_mean(ticker, set(_local_tickers()) - {ticker})
    return InputError(f"{error}.{hint} Yahoo spells tickers like BRK-B, ^GSPC and 2330.TW.")


def _local_tickers() -> list[str]:
    return [*sample.TICKERS, *(ticker for ticker, _ in cache.entries())]


def _from_cache(
    histories: dict[str, History],
    stale: dict[str, str],
    span: Span,
    interval: str,
    obstacle: str | None,
) -> Prices:
    prices = Prices("Yahoo Finance", [])
    # Tickers that only were not refreshed must not seem to have ended early.
    unrefreshed = [histories[ticker] for ticker, reason in stale.items() if reason == obstacle]
    oldest = min(unrefreshed, key=lambda history: history.fetched_at, default=None)
    cut = None
    if oldest is not None:
        same_day = (one for one in unrefreshed if one.fetched_at - oldest.fetched_at < DAY / 6)
        cut = max(history.bars.index[-1] for history in same_day)
    for ticker, history in histories.items():
        bars = history.bars.loc[:cut]
        values = {role: bars[role].to_numpy(float) for role in bars}
        if interval != "1d":  # older minutes were joined on, perhaps across a split
            values = {role: values[role] for role in values.keys() - {"adj_close", "split"}}
        prices.quotes.append(Quotes(ticker, bars.index.to_numpy(), values, events_applied=True))
    for reason in dict.fromkeys(stale.values()):
        names = [ticker for ticker in stale if stale[ticker] == reason]
        last = cut if reason == obstacle else histories[names[0]].bars.index[-1]
        _check_end(span, last, f"{reason}, and the cache of {some(names, 3)}")
        prices.notes.append(f"{reason}. The cache serves {some(names, 5)}, up to {when(last)}.")
    if stale:
        fetched_at = min(histories[ticker].fetched_at for ticker in stale)
        prices.source = f"cache of Yahoo Finance, downloaded on {fetched_at.date()}"
    if interval != "1d":
        first = min(history.bars.index[0] for history in histories.values())
        _check_start(span, first, "Yahoo keeps few intraday bars, and this history")
    return prices


def _from_sample(
    tickers: list[str], missing: list[str], span: Span, interval: str, obstacle: str
) -> Prices:
    if interval != "1d" or not set(tickers) <= set(sample.TICKERS):
        absent = [ticker for ticker in missing if ticker not in sample.TICKERS] or missing
        hint = did_you_mean(absent[0], set(_local_tickers()) - set(tickers))
        raise InputError(
            f"{obstacle}, and the cache has no {Interval.parse(interval)} prices for "
            f"{some(absent)}.{hint} Download them when online, or give a file with --data. "
            f"The bundled sample has daily {', '.join(sample.TICKERS)}, to 2013."
        )
    quotes = sample.sample_quotes()
    stamps = np.concatenate([one.stamps[[0, -1]] for one in quotes.values()])
    _check_start(span, pd.Timestamp(stamps.min()), f"{obstacle}, and the bundled sample")
    _check_end(span, pd.Timestamp(stamps.max()), f"{obstacle}, and the bundled sample")
    note = f"{obstacle}. The bundled sample serves instead, and ends on {when(stamps.max())}."
    return Prices(sample.SOURCE, [quotes[ticker] for ticker in tickers], [note])


def _check_start(span: Span, first: pd.Timestamp, subject: str) -> None:
    if span.first is not None and span.first < first - _LONG_WEEKEND:
        raise InputError(
            f"{subject} begins on {when(first)}, after --start {when(span.first)}. "
            "Use a later --start, or give a file with --data."
        )


def _check_end(span: Span, last: pd.Timestamp, subject: str) -> None:
    """A fallback must reach `--end`, as far as weekdays before today go."""
    yesterday = pd.Timestamp.now().normalize() - DAY
    if span.first is not None and span.first > last:
        flag = f"--start {when(span.first)}"
    elif span.last is not None and last.normalize() + pd.offsets.BDay() <= min(
        span.last, yesterday
    ):
        flag = f"--end {span.last.date()}"
    else:
        return
    raise InputError(
        f"{subject} ends on {when(last)}, before {flag}. "
        "Use earlier dates, try again when online, or give a file with --data."
    )
