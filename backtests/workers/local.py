"""Worker processes on this machine: forks on Linux, fresh interpreters elsewhere."""

import gc
import math
import multiprocessing
import os
import queue
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import psutil
from joblib.externals.loky import process_executor

from backtests.workers.job import Job, one_thread
from backtests.workers.parcel import pack, unpack
from backtests.workers.pool import Pool

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_STALL_SECONDS = 3
_OVERDUE_SECONDS = 2
_ONE_THREAD = dict.fromkeys(Pool.MAX_NUM_THREADS_VARS, "1")

_job: Job | None = None  # in a worker


class Unavailable(Exception):
    """These workers cannot be had, or cannot be given the job."""


class LocalPool(Pool):
    WORTH_SECONDS: float  # less work than this is done sooner without them

    def __init__(self, job: Job, size: int) -> None:
        super().__init__(job, size)
        self.ask = _answer
        self._cleanup = ExitStack()

    def start(self) -> None:
        # From a thread of its own: Ctrl-C cannot land between a process's start and its being
        # noted, and a fork does not inherit the caller's OpenMP team, on which it would hang.
        try:
            with one_thread(), ThreadPoolExecutor(1) as starter:
                starter.submit(self._start).result()
        except Exception as error:
            raise Unavailable from error

    def _start(self) -> None:
        executor = self.executor = self._new_executor()
        self._cleanup.callback(self._kill, executor)
        if os.name == "posix":  # inherited, so that Ctrl-C is quiet in a half-started worker
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        with warnings.catch_warnings(action="ignore"):  # about forking beside threads
            executor.submit(int)  # the first task starts the processes

    def _new_executor(self) -> process_executor.ProcessPoolExecutor:
        raise NotImplementedError

    def warm_up(self) -> Iterator[Any]:
        """Outcomes made in this process, until the workers can take over."""
        return iter(())

    def close(self) -> None:
        """Kill the workers, without waiting for what they are doing."""
        self._cleanup.close()

    def _kill(self, executor: process_executor.ProcessPoolExecutor) -> None:
        # loky's thread dies with a traceback if a task is still queued when it kills the workers.
        with self.submitting, suppress(queue.Empty):
            self.executor = Executor()  # which refuses any more
            while True:
                executor._work_ids.get_nowait()
        workers, answers = list(executor._processes.values()), executor._result_queue._writer

        def unblock() -> None:
            """That thread waits for ever for the rest of an answer whose worker has died."""
            for worker in workers:
                worker.kill()
            answers.close()

        (overdue := threading.Timer(_OVERDUE_SECONDS, unblock)).start()
        executor.shutdown(kill_workers=True)
        overdue.cancel()


class ForkedPool(LocalPool):
    """Forks start in milliseconds, with the imports, the kernels and the job in place."""

    WORTH_SECONDS = 0.25

    _cpu_seconds, _idle_seconds = 0.0, 0

    def _new_executor(self) -> process_executor.ProcessPoolExecutor:
        return process_executor.ProcessPoolExecutor(
            self.size,
            context=multiprocessing.get_context("fork"),
            initializer=_settle_in,
            initargs=(os.getpid(), self.job),
        )

    def check(self) -> None:
        """A fork that waits for one of its parent's threads waits for ever, and uses no CPU."""
        try:
            pids = list(self.executor._processes)  # type: ignore[attr-defined]
            used = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)
        except psutil.NoSuchProcess:
            raise BrokenExecutor from None
        idle = used - self._cpu_seconds < 0.025
        self._cpu_seconds, self._idle_seconds = used, self._idle_seconds + 1 if idle else 0
        if self._idle_seconds >= _STALL_SECONDS:
            raise BrokenExecutor


class FreshPool(LocalPool):
    """New interpreters take seconds to import. They never run the caller's script."""

    WORTH_SECONDS = 3.0

    def _new_executor(self) -> process_executor.ProcessPoolExecutor:
        # In a file, because a pipe would hold up each start until the one before had read it.
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="backtests-"))
        (parcel := Path(folder) / "job").write_bytes(pack(self.job))
        if os.name == "posix":
            resource_tracker.ensure_running()  # now, as it unblocks the signals when it starts
        return process_executor.ProcessPoolExecutor(
            self.size, initializer=_settle_in, initargs=(os.getpid(), parcel), env=_ONE_THREAD
        )

    def warm_up(self) -> Iterator[Any]:
        # A first item is slow, for its imports, so the workers begin on those needed last.
        positions = range(self.job.done, len(self.job.items))[-self.size :]
        last = self.sent_ahead = [self.send(position) for position in positions]
        while self.job.left > len(last) and not any(sent.done() for sent in last):
            yield self.job.run_next()


def pool_kinds() -> list[type[LocalPool]]:
    """In the order to try them. macOS's system libraries do not survive a fork."""
    can_fork = sys.platform == "linux" and not _numba_uses_openmp()
    return [ForkedPool, FreshPool] if can_fork else [FreshPool]


def _numba_uses_openmp() -> bool:
    """After a plugin's `parallel=True` has run, numba ends any fork that runs it again."""
    try:
        return sys.modules["numba"].threading_layer() == "omp"
    except (KeyError, ValueError):
        return False


def _settle_in(parent: int, job: Job | Path) -> None:
    global _job
    signal.signal(signal.SIGINT, lambda number, frame: None)  # the parent ends its workers itself
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a library may raise it, rather than be wrong
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # or a large market passes for a leak
    try:
        _job = unpack(job.read_bytes()) if isinstance(job, Path) else job
    except Exception:
        _job = None  # so each item comes back unanswered, and runs in the parent
    gc.freeze()  # collecting inherited objects would copy the memory that they lie in


def _end_with(parent: int) -> None:
    """A parent that is killed outright cannot end its workers."""
    while os.getppid() == parent if os.name == "posix" else psutil.pid_exists(parent):
        time.sleep(0.5)
    os._exit(1)


def _answer(position: int) -> bytes | None:
    return None if _job is None else _job.answer(position)
