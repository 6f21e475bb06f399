"""Decides where each item runs: here, in processes on this machine, or on a cluster."""

import multiprocessing
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from operator import call
from typing import Any, TypeVar

from backtests.workers.job import Job, in_a_worker
from feeds.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_TRIAL_SECONDS = 0.04  # of work done here, to learn what the rest would take


class Workers:
    """`jobs` cores of this machine (None is all), or the Dask cluster at `scheduler`.

    A cluster that cannot do the work raises `InputError` here, before any is done.
    """

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        self.jobs, self.scheduler = jobs, scheduler
        self._cluster_size = 0
        if scheduler is not None and not in_a_worker():
            from backtests.workers.cluster import cluster_size

            self._cluster_size = cluster_size(scheduler)

    @property
    def cores(self) -> int:
        """How many of this machine's cores to use. A worker has one, as the others are taken."""
        if in_a_worker() or multiprocessing.current_process().daemon:
            return 1
        if self.jobs:
            return self.jobs
        from joblib import cpu_count

        return cpu_count()

    @property
    def count(self) -> int:
        """How many items `map` can run at once."""
        return 1 if in_a_worker() else self._cluster_size or self.cores

    def map(
        self, task: Callable[[Item], Outcome], items: Sequence[Item], slow: bool = False
    ) -> Generator[Outcome, None, None]:
        """Yield `task(item)` for each item, in order. Close the generator to stop early.

        `task` must give the same result wherever it runs. What it prints or raises arrives in
        order too. `slow` says that each item takes seconds, so none is tried here first.
        """
        job = Job(task, items)
        if self.scheduler is not None and not in_a_worker():
            from backtests.workers.cluster import on_cluster

            yield from on_cluster(job, self.scheduler)
        elif self.cores > 1:
            yield from _on_cores(job, self.cores, slow)
        yield from job.rest()

    @contextmanager
    def meanwhile(self, task: Callable[[], Outcome]) -> Iterator[Callable[[], Outcome]]:
        """Start `task` on another core, and yield a function that waits for its result."""
        if self.cores == 1:
            yield task
            return
        from backtests.workers.local import Unavailable, pool_kinds

        sent = None

        def result() -> Outcome:
            with suppress(BrokenExecutor):
                if sent is not None:
                    return pool.outcome_of(sent)
            return task()

        with closing(pool_kinds()[0](Job(call, [task]), 1)) as pool:
            with suppress(Unavailable):
                pool.start()
                sent = pool.send(0)
            yield result


def _on_cores(job: Job, cores: int, slow: bool) -> Iterator[Any]:
    """Leaves the job unfinished where no process can take it."""
    from backtests.workers.local import FreshPool, Unavailable, pool_kinds

    kinds, spent = pool_kinds(), 0.0
    while job.left == 1 or (job.left and not slow):
        started = time.perf_counter()
        outcome = job.run_next()
        spent += time.perf_counter() - started
        yield outcome
        rest_seconds = spent / job.done * job.left
        if job.left > 1 and spent > _TRIAL_SECONDS and rest_seconds > kinds[0].WORTH_SECONDS:
            break
    for kind in kinds:
        if not job.left:
            return
        try:
            with suppress(Unavailable), closing(kind(job, min(cores, job.left))) as pool:
                pool.start()
                if kind is kinds[0] and job.done:
                    yield from pool.warm_up()
                yield from pool.outcomes()
        except BrokenExecutor:
            # A library may not survive a fork, so only a fresh process's death is final.
            if kind is FreshPool:
                raise InputError(
                    "A worker process died: the strategy crashed it, or memory ran out. "
                    "Try fewer --jobs; --jobs 1 runs everything in one process."
                ) from None
