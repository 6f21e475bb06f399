"""Hands batches of positions to workers, and puts their answers back in order."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Any

from backtests.workers.job import Job

Slot = Callable[[list[int]], list[bytes]]  # waits for a worker's answers, or raises if it is gone


class Dispatcher:
    """A thread keeps each slot busy until the job is done, or the slot's owner ends its worker.

    Batches grow to `batch_seconds`, which is also about what an early stop wastes. With `helping`,
    the caller works on while the workers import, and they begin on the items needed last.
    """

    def __init__(
        self, job: Job, slots: Sequence[Slot], batch_seconds: float, helping: bool = False
    ) -> None:
        self.job, self.batch_seconds, self.helping = job, batch_seconds, helping
        self._arrivals: SimpleQueue[dict[int, bytes] | Exception] = SimpleQueue()
        left, count = range(job.done, len(job.items)), len(slots)
        first, rest = (left[-count:], left[:-count]) if helping else (left[:count], left[count:])
        self._waiting, self._taking, self._slot_count = iter(rest), Lock(), count
        for slot, position in zip(slots, first, strict=False):
            Thread(target=self._feed, args=(slot, [position]), daemon=True).start()

    def outcomes(self, check: Callable[[], None]) -> Iterator[Any]:
        """`check` is called for each second without an answer, to raise if none will come."""
        answers: dict[int, bytes] = {}
        while self.job.left:
            if self.job.done in answers:
                yield self.job.next_outcome(answers.pop(self.job.done))
            elif self.helping and self._arrivals.empty() and (mine := self._take(1)):
                answers[mine[0]] = b""
            else:
                self.helping = False
                answers.update(self._next_arrival(check))

    def _next_arrival(self, check: Callable[[], None]) -> dict[int, bytes]:
        try:
            arrival = self._arrivals.get(timeout=1)
        except Empty:
            check()
            return {}
        if isinstance(arrival, Exception):
            raise arrival
        return arrival

    def _feed(self, slot: Slot, batch: list[int]) -> None:
        try:
            while batch:
                started = time.perf_counter()
                self._arrivals.put(dict(zip(batch, slot(batch), strict=True)))
                growth = min(2, self.batch_seconds / (time.perf_counter() - started))
                # Batches shrink towards the end, so that the workers finish together.
                share = (len(self.job.items) - batch[-1]) // (2 * self._slot_count)
                batch = self._take(max(1, min(int(len(batch) * growth), share)))
        except Exception as error:
            self._arrivals.put(error)

    def _take(self, count: int) -> list[int]:
        with self._taking:
            return list(islice(self._waiting, count))
