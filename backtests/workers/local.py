"""Worker processes on this machine: forks on Linux, fresh interpreters elsewhere."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import cloudpickle

from backtests.workers.dispatcher import Dispatcher
from backtests.workers.job import Job, one_thread

WORTH_SECONDS = {"fork": 0.25, "spawn": 3.0}  # less work than this is done sooner without workers
_BATCH_SECONDS = 0.1
_STALL_SECONDS = 3
_IDLE_CPU_SECONDS = 0.075
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_THREADED = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")

_starting = threading.Lock()  # or another thread's forks would hold these workers' pipes open


class WorkerLost(Exception):
    """A worker died or hangs."""


def start_methods() -> list[str]:
    """In the order to try them. Neither macOS's libraries nor numba's OpenMP survive a fork."""
    with suppress(KeyError, ValueError):  # no `parallel=True` kernel has run
        if sys.modules["numba"].threading_layer() == "omp":
            return ["spawn"]
    return ["fork", "spawn"] if sys.platform == "linux" else ["spawn"]


def ask(pipe: Connection, positions: list[int], job: Job | None = None) -> list[bytes]:
    """The worker's answers. `job` replaces the one that it has."""
    try:
        pipe.send((positions, job and cloudpickle.dumps(job)))
        return pipe.recv()
    except (EOFError, OSError):
        raise WorkerLost from None


@contextmanager
def on_processes(
    job: Job,
    method: str,
    count: int,
    helping: bool = False,
    asking: Callable[..., list[bytes]] = ask,
) -> Iterator[Iterator[Any]]:
    """Yields the job's outcomes, or none if it cannot be given to workers. Leaving kills them."""
    workers: dict[Connection, Any] = {}
    cpu_seconds = [0.0]

    def check() -> None:
        if not all(worker.is_alive() for worker in workers.values()):
            raise WorkerLost
        if method == "fork":  # one that waits for a thread of its parent's waits for ever, idle
            import psutil

            times = [psutil.Process(worker.pid).cpu_times() for worker in workers.values()]
            cpu_seconds.append(sum(used.user + used.system for used in times))
            lately = cpu_seconds[-_STALL_SECONDS - 1 :]
            if len(lately) > _STALL_SECONDS and lately[-1] - lately[0] < _IDLE_CPU_SECONDS:
                raise WorkerLost

    try:
        # From a thread of its own: Ctrl-C cannot land between a process's start and its being
        # noted, and a fork does not inherit the caller's OpenMP team, on which it would hang.
        with _starting, one_thread(), ThreadPoolExecutor(1) as starter:
            failure = starter.submit(_start, job, method, count, workers).exception()
        slots = [partial(asking, pipe) for pipe in workers]
        if failure:
            yield iter(())
        else:
            yield Dispatcher(job, slots, _BATCH_SECONDS, helping).outcomes(check)
    finally:
        for worker in workers.values():
            worker.kill()
        for worker in workers.values():
            worker.join()


def _start(job: Job, method: str, count: int, workers: dict[Connection, Any]) -> None:
    context: Any = multiprocessing.get_context(method)
    inherited, parcel = (job, b"") if method == "fork" else (None, cloudpickle.dumps(job))
    with ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings(action="ignore"))  # about forks beside threads
        if method == "spawn":  # which runs the caller's script again, if it can see one
            undo.callback(sys.modules.update, __main__=sys.modules["__main__"])
            sys.modules["__main__"] = ModuleType("__main__")
        if os.name == "posix":  # the mask is inherited, so Ctrl-C is quiet in a half-started worker
            if method == "spawn":
                resource_tracker.ensure_running()  # first, as it clears the mask when it starts
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        for _ in range(count):
            ours, theirs = context.Pipe()
            # A daemon, or an unclosed generator would keep Python from exiting.
            worker = context.Process(target=_serve, args=(theirs, inherited), daemon=True)
            with theirs:
                worker.start()
            workers[ours] = worker
    for pipe in workers if parcel else ():  # as an argument, it would hold up each start
        pipe.send_bytes(parcel)


def _serve(pipe: Connection, job: Job | None) -> None:
    signal.signal(signal.SIGINT, lambda number, frame: None)  # the parent ends its workers itself
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a library may raise it, rather than be wrong
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    multiprocessing.current_process().daemon = False  # so that a plugin may start processes
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    if job is None:
        os.environ.update({f"{library}_NUM_THREADS": "1" for library in _THREADED})
        with suppress(Exception):  # each item then comes back unanswered, and runs in the parent
            job = cloudpickle.loads(pipe.recv_bytes())
    gc.freeze()  # collecting inherited objects would copy the memory that they lie in
    with suppress(EOFError, OSError):
        while True:
            positions, other = pipe.recv()
            job = cloudpickle.loads(other) if other else job
            answers = [job.answer(position) if job else b"" for position in positions]
            pipe.send(answers)


def _end_with_the_parent() -> None:
    """A parent that is killed outright cannot end its workers."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
