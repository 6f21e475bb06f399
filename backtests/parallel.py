"""Runs a task over many items on this machine's cores, and yields the results in order."""

import os
import pickle
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WORTH_WORKERS_SECONDS = 4.0  # less work than this is done before new processes have imported


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    scheduler: str | None = None

    @property
    def count(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.jobs or cores or 1

    def map(
        self, task: Callable[[Item], Outcome], items: Sequence[Item]
    ) -> Generator[Outcome, None, None]:
        """Close the generator to stop early. `task` must give the same result wherever it runs."""
        done, started = 0, time.perf_counter()
        while done < len(items):
            yield task(items[done])
            done += 1
            spent = time.perf_counter() - started
            if (
                self.count > 1
                and spent > 0.3
                and spent / done * (len(items) - done) > _WORTH_WORKERS_SECONDS
            ):
                break
        if done == len(items):
            return
        from joblib import Parallel, delayed

        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="joblib")  # about tasks dropped on a stop
                pool = Parallel(self.count, return_as="generator")
                for outcome in pool(delayed(task)(item) for item in items[done:]):
                    yield outcome
                    done += 1
        except (pickle.PicklingError, BrokenExecutor):
            # A class made in a notebook or a test may not survive the trip.
            yield from map(task, items[done:])
