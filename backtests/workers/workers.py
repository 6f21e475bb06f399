"""Decides where each item runs: here, in processes on this machine, or on a cluster."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection
from operator import call
from typing import Any, TypeVar

from backtests.workers import local
from backtests.workers.job import Job, in_a_worker
from feeds.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Task = Callable[[], Any]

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
        while job.left:
            yield job.next_outcome()

    @contextmanager
    def standing_by(self, prepare: Callable[[], object]) -> Iterator[Callable[[Task], Task]]:
        """Another core runs `prepare` at once, and then the one task that it is handed.

        Yields a function that takes this task, and returns one that waits for its result.
        """
        if self.cores == 1:
            yield lambda task: task
            return
        tasks, is_settled = list[Task](), threading.Event()

        def ask(pipe: Connection, positions: list[int]) -> list[bytes]:
            local.ask(pipe, [0])
            is_settled.wait()
            return local.ask(pipe, [0], Job(call, tasks))

        def result() -> Any:
            with suppress(local.WorkerLost, StopIteration):
                return next(outcomes)
            return tasks[0]()

        def start(task: Task) -> Task:
            tasks.append(task)
            is_settled.set()
            return cache(result)

        job = Job(call, [prepare, lambda: tasks[0]()], done=1)
        with local.on_processes(job, local.start_methods()[0], 1, asking=ask) as outcomes:
            try:
                yield start
            finally:
                is_settled.set()


def _on_cores(job: Job, cores: int, slow: bool) -> Iterator[Any]:
    """Leaves the job unfinished where no process can take it."""
    methods, spent = local.start_methods(), 0.0
    while job.left == 1 or (job.left and not slow):
        started = time.perf_counter()
        outcome = job.next_outcome()
        spent += time.perf_counter() - started
        yield outcome
        is_worth_it = spent / job.done * job.left > local.WORTH_SECONDS[methods[0]]
        if job.left > 1 and spent > _TRIAL_SECONDS and is_worth_it:
            break
    helping = methods[0] == "spawn" and not slow
    for method in methods:
        if not job.left:
            return
        try:
            with local.on_processes(job, method, min(cores, job.left), helping) as outcomes:
                yield from outcomes
        except local.WorkerLost:
            if method == "spawn":  # a library may not survive a fork, so only this death is final
                raise InputError(
                    "A worker process died: the strategy crashed it, or memory ran out. "
                    "Try fewer --jobs; --jobs 1 runs everything in one process."
                ) from None
