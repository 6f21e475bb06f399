"""Many tickers into the cache: a few at a time, each tried again after a passing fault."""

import queue
import threading
import time
from collections.abc import Sequence

from feeds.download import cache, yahoo
from feeds.download.cache import History
from feeds.download.yahoo import UnknownTickerError, YahooUnavailableError
from feeds.errors import InputError
from feeds.watching import watcher

AT_ONCE = 4
PAUSES_SECONDS = (0.5, 2.0, 6.0)
_FAILURES_IN_A_ROW = 8


def refresh(tickers: Sequence[str], interval: str) -> dict[str, History | InputError]:
    """Each is stored as it arrives, so a later call needs only those that are left."""
    if not tickers:
        return {}
    batch, outcomes = _Batch(tickers, interval), {}
    with yahoo.session(), watcher.get()("Downloading", len(tickers)) as advance:
        try:
            batch.start(1)  # alone, to fetch the cookie or to find that there is no network
            for _ in tickers:
                ticker, outcomes[ticker] = batch.next_outcome()
                advance(1)
                batch.start(AT_ONCE)
        finally:
            batch.obstacle = YahooUnavailableError("The download was stopped")
    return {ticker: outcomes[ticker] for ticker in tickers}


class _Batch:
    def __init__(self, tickers: Sequence[str], interval: str) -> None:
        self.obstacle: YahooUnavailableError | None = None
        self._waiting, self._interval = list(tickers)[::-1], interval
        self._running: dict[str, float] = {}
        self._outcomes = queue.SimpleQueue[tuple[str, History | Exception]]()
        self._answered, self._failures = False, 0

    def start(self, width: int) -> None:
        """Daemons, so that Ctrl-C need not wait for a silent server."""
        while self._waiting and len(self._running) < width:
            ticker = self._waiting.pop()
            self._running[ticker] = time.monotonic() + yahoo.DEADLINE_SECONDS
            threading.Thread(target=self._download, args=(ticker,), daemon=True).start()

    def next_outcome(self) -> tuple[str, History | InputError]:
        ticker, outcome = None, None
        while ticker not in self._running:
            oldest, deadline = next(iter(self._running.items()))
            try:
                ticker, outcome = self._outcomes.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                ticker, outcome = oldest, yahoo.unreachable(TimeoutError())
        del self._running[ticker]
        if not isinstance(outcome, History | InputError):
            raise outcome or AssertionError
        if isinstance(outcome, YahooUnavailableError):
            self._failures += 1
            is_hopeless = outcome.is_limit or not (outcome.answered or self._answered)
            if is_hopeless or self._failures >= _FAILURES_IN_A_ROW:
                self.obstacle = self.obstacle or outcome
        else:
            self._answered, self._failures = True, 0
        return ticker, outcome

    def _download(self, ticker: str) -> None:
        try:
            self._outcomes.put((ticker, _stored(ticker, self._interval, self._fetched(ticker))))
        except Exception as error:
            self._outcomes.put((ticker, error))

    def _fetched(self, ticker: str) -> History:
        """A server's error can pass for an unknown ticker, so that is asked for twice."""
        for tries, pause in enumerate(PAUSES_SECONDS):
            if self.obstacle:
                raise self.obstacle
            try:
                return yahoo.fetch(ticker, self._interval)
            except UnknownTickerError:
                if tries:
                    raise
            except YahooUnavailableError as error:
                if not (error.answered or self._answered):
                    raise
            time.sleep(pause)
        return yahoo.fetch(ticker, self._interval)


def _stored(ticker: str, interval: str, download: History) -> History:
    try:
        return cache.store(ticker, interval, download)
    except OSError as error:
        raise InputError(
            f"Cannot write to {cache.folder()} ({error.strerror or error}). "
            "Set BACKTESTS_HOME to a folder that can be written."
        ) from None
