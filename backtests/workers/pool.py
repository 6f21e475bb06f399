"""The joblib back end that processes and clusters share."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from functools import partial
from typing import Any

from joblib.parallel import AutoBatchingMixin, Parallel, ParallelBackendBase

from backtests.workers.job import Job


class Pool(AutoBatchingMixin, ParallelBackendBase):
    """Runs a job on an executor whose workers already hold it.

    joblib's own back ends cannot fork safely, and its Dask one waits for ever on a task that
    kills its workers. This one waits in the caller's thread, where it can `check` on them.
    """

    MIN_IDEAL_BATCH_DURATION = 0.04  # small batches, so that an early stop wastes little
    MAX_IDEAL_BATCH_DURATION = 0.5
    supports_return_generator = True

    executor: Executor
    ask: Callable[[int], bytes | None]  # in a worker, answers for the item at a position

    def __init__(self, job: Job, size: int) -> None:
        super().__init__(nesting_level=0)
        self.job, self.size = job, size
        self.submitting = threading.Lock()
        self.sent_ahead: list[Future[Any]] = []  # the job's last items

    def outcomes(self) -> Iterator[Any]:
        """The outcomes of the items that are left."""
        positions = range(self.job.done, len(self.job.items) - len(self.sent_ahead))
        parallel = Parallel(self.size, backend=self, return_as="generator")
        answers = parallel((self.ask, (position,), {}) for position in positions)
        try:
            for answer in answers:
                yield self.job.receive(answer)
        finally:
            with warnings.catch_warnings(action="ignore"):  # about the tasks that a stop drops
                answers.close()
        yield from map(self.outcome_of, self.sent_ahead)

    def send(self, position: int) -> Future[Any]:
        return self.submit(partial(self.ask, position))

    def outcome_of(self, sent: Future[Any]) -> Any:
        return self.job.receive(self.retrieve_result(sent))

    def check(self) -> None:
        """Called for each second without an answer. Raise if none will come."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(self.size, 2)  # given 1, joblib would run the items in this process

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Future[Any]:
        try:
            with self.submitting:
                future = self.executor.submit(func)
        except Exception as error:  # joblib submits from a thread where nobody would see it
            future = Future()
            future.set_exception(error)
        if callback is not None:
            future.add_done_callback(lambda done: _succeeded(done) and callback(done))
        return future

    def retrieve_result(self, out: Future[Any], timeout: float | None = None) -> Any:
        while not wait([out], timeout=1).done and not out.cancelled():
            self.check()
        return out.result()


def _succeeded(future: Future[Any]) -> bool:
    return not future.cancelled() and future.exception() is None
