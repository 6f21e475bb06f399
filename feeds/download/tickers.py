"""The order of sources for a ticker: a fresh cache, Yahoo, a stale cache, the bundled sample."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from feeds.download import batch, cache, sample, yahoo
from feeds.download.cache import DamagedCacheError, History, WorseDownloadError
from feeds.download.yahoo import UnknownTickerError, YahooUnavailableError
from feeds.errors import InputError, did_you_mean
from feeds.intervals import DAY, Interval
from feeds.options import Span
from feeds.prices.quotes import Prices, Quotes
from feeds.wording import some, when

_LONG_WEEKEND = 4 * DAY
_NEVER_SPLIT = ("INDEX", "CRYPTOCURRENCY", "CURRENCY", "FUTURE")


def is_offline(asked: bool = False) -> bool:
    return asked or os.environ.get("BACKTESTS_OFFLINE", "").lower() not in ("", "0", "false", "no")


def yahoo_interval(wanted: Interval) -> str:
    """The longest of Yahoo's bars from which the wanted ones can be made."""
    return next(name for name in yahoo.INTERVALS if not wanted.length % Interval.parse(name).length)


def prices_for(names: Sequence[str], span: Span, wanted: Interval, offline: bool) -> Prices:
    """One source serves all the tickers: a mix would look like listings and delistings."""
    tickers, interval = [cache.checked_ticker(name) for name in names], yahoo_interval(wanted)
    histories, damaged = cached(tickers, interval)
    due = [name for name in tickers if not is_enough(histories.get(name), span)]
    outcomes: Mapping[str, History | InputError] = (
        dict.fromkeys(due, YahooUnavailableError("Working offline"))
        if is_offline(offline)
        else batch.refresh(due, interval)
    )
    histories |= {name: one for name, one in outcomes.items() if isinstance(one, History)}
    errors = {name: one for name, one in outcomes.items() if isinstance(one, InputError)}
    for name, error in errors.items():
        if not isinstance(error, YahooUnavailableError | UnknownTickerError | WorseDownloadError):
            raise error
        if name in damaged:
            raise InputError(f"{error}, and {damaged[name]}. Download it again, or delete it.")
    if not (missing := {name: errors[name] for name in tickers if name not in histories}):
        return _from_cache({name: histories[name] for name in tickers}, errors, span, interval)
    is_blocked = all(isinstance(error, YahooUnavailableError) for error in missing.values())
    if is_blocked and len(errors) == len(outcomes):
        return _from_sample(tickers, [*missing], span, interval, str(next(iter(missing.values()))))
    raise InputError(f"{failures(missing)} To go on without, add --exclude {','.join(missing)}")


def cached(tickers: Sequence[str], interval: str) -> tuple[dict[str, History], dict[str, str]]:
    """The histories that can be read, and what is wrong with any damaged one."""
    histories, damaged = {}, {}
    for ticker in tickers:
        try:
            if history := cache.read(ticker, interval):
                histories[ticker] = history
        except DamagedCacheError as error:
            damaged[ticker] = str(error)
    return histories, damaged


def is_enough(history: History | None, span: Span) -> bool:
    """One of format 1 lacks its zone, its currency and yfinance's repairs."""
    if history is None or history.zone is None:
        return False
    reaches_end = span.last is not None and span.last.normalize() < history.bars.index[-1]
    return reaches_end or yahoo.now() < history.fresh_until


def failures(errors: Mapping[str, InputError]) -> str:
    """Each cause once, with all its tickers."""
    causes: dict[str, list[str]] = {}
    for name, error in errors.items():
        causes.setdefault(str(error).removesuffix(f" for {name}"), []).append(name)
    sentences = []
    for cause, names in causes.items():
        if isinstance(errors[names[0]], UnknownTickerError):
            hint = did_you_mean(names[0], set(_local_tickers()) - set(names)) * (len(names) == 1)
            spelling = "Yahoo spells tickers like BRK-B, ^GSPC and 2330.TW."
            sentences.append(f"{cause} for {', '.join(names)}.{hint} {spelling}")
        else:
            sentences.append(f"{cause}. Not downloaded: {some(names)}; the others are kept.")
    return " ".join(sentences)


def _local_tickers() -> list[str]:
    return [*sample.TICKERS, *(ticker for ticker, _ in cache.entries())]


def _from_cache(
    histories: dict[str, History], errors: dict[str, InputError], span: Span, interval: str
) -> Prices:
    prices = Prices("Yahoo Finance", [])
    stale = {ticker: str(error) for ticker, error in errors.items()}
    blocked = {name for name, error in errors.items() if isinstance(error, YahooUnavailableError)}
    # Tickers that only were not refreshed must not seem to have ended early.
    unrefreshed = [histories[ticker] for ticker in blocked]
    oldest = min(unrefreshed, key=lambda history: history.fetched_at, default=None)
    cut = None
    if oldest is not None:
        same_day = (one for one in unrefreshed if one.fetched_at - oldest.fetched_at < DAY / 6)
        cut = max(history.bars.index[-1] for history in same_day)
    prices.quotes = [_quotes(name, history, cut, interval) for name, history in histories.items()]
    if dated := [name for name, history in histories.items() if history.zone is None]:
        prices.notes.append(
            f"An earlier release cached {some(dated, 5)} without repairs, zone or currency. "
            "The next download brings them."
        )
    for reason in dict.fromkeys(stale.values()):
        names = [ticker for ticker in stale if stale[ticker] == reason]
        last = cut if names[0] in blocked else histories[names[0]].bars.index[-1]
        _check_end(span, last, f"{reason}, and the cache of {some(names, 3)}")
        prices.notes.append(f"{reason}. The cache serves {some(names, 5)}, up to {when(last)}.")
    if stale:
        fetched_at = min(histories[ticker].fetched_at for ticker in stale)
        prices.source = f"cache of Yahoo Finance, downloaded on {fetched_at.date()}"
    if interval != "1d":
        first = min(history.bars.index[0] for history in histories.values())
        _check_start(span, first, "Yahoo keeps few intraday bars, and this history")
    return prices


def _quotes(ticker: str, history: History, last: pd.Timestamp | None, interval: str) -> Quotes:
    bars = history.bars.loc[:last]
    if interval != "1d":  # older minutes were joined on, perhaps across a split
        bars = bars.drop(columns=["adj_close", "split"], errors="ignore")
    return Quotes(
        ticker,
        bars.index.to_numpy(),
        {role: bars[role].to_numpy(float) for role in bars},
        events_applied=True,
        zone=history.zone,
        currency=history.currency,
        kind="unsplit" if history.kind in _NEVER_SPLIT else "shares",
    )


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
