"""Workers on a Dask cluster."""

import logging
import re
import threading
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from importlib.metadata import version
from typing import Any

from backtests.workers.dispatcher import Dispatcher
from backtests.workers.job import Job
from backtests.workers.parcel import pack, unpack
from feeds.errors import InputError

try:
    import distributed
except ImportError:
    raise InputError(
        "--scheduler needs Dask. Install it with: pip install 'mined-backtests[cluster]'"
    ) from None

_BATCH_SECONDS = 0.5
_CONNECT_SECONDS = 3
_DESERTED_SECONDS = 30  # long enough for a worker to be restarted
_DISTRIBUTION = "mined-backtests"

_one_at_a_time = threading.Lock()  # a task redirects stdout, and a plugin may keep global state


def cluster_size(address: str) -> int:
    """The number of worker processes, each of which has this version of the program."""
    with _connected(address) as client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The cluster at {address} has no workers. Start some with: "
                f"dask worker {address} --nworkers=-1 --nthreads 1"
            ) from None
        ours, theirs = version(_DISTRIBUTION), client.run(version, _DISTRIBUTION, on_error="return")
    for worker, found in theirs.items():
        if found != ours and not isinstance(found, OSError):  # which is a worker that just left
            raise InputError(
                f"The worker {worker} has {found if isinstance(found, str) else 'no copy'} of "
                f"{_DISTRIBUTION}, and this is {ours}. Install the same version on every worker."
            )
    return len(theirs)


def on_cluster(job: Job, address: str) -> Iterator[Any]:
    try:
        delivery = _Delivery(pack(job))
    except Exception as error:
        raise InputError(
            f"The strategy cannot be sent to the cluster: {error}. Put it in a .py file, or leave "
            "out --scheduler."
        ) from None
    deserted_seconds = 0

    @_failures_explained(address)
    def ask(positions: list[int]) -> list[bytes]:
        return client.submit(_answer, delivery.name, positions, pure=False).result()

    @_failures_explained(address)
    def check() -> None:
        nonlocal deserted_seconds
        if client.status != "running":
            raise ConnectionError
        deserted_seconds = 0 if client.nthreads() else deserted_seconds + 1
        if deserted_seconds >= _DESERTED_SECONDS:
            raise InputError(
                f"The cluster has had no workers for {_DESERTED_SECONDS} seconds. Start some, and "
                "run this again."
            )

    with _connected(address) as client:
        try:
            client.register_plugin(delivery)
            # Two for each worker, so that its next batch travels while it works.
            slots = [ask] * 2 * max(sum(client.nthreads().values()), 1)
            yield from Dispatcher(job, slots, _BATCH_SECONDS).outcomes(check)
        finally:
            if client.status == "running":
                with suppress(Exception):
                    client.unregister_worker_plugin(delivery.name)


@contextmanager
def _failures_explained(address: str) -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker:
        raise InputError(
            "One task killed several of the cluster's workers: the strategy crashed them, or "
            "their memory ran out. See the workers' logs."
        ) from None
    except (CancelledError, OSError, distributed.client.ClosedClientError):
        raise InputError(
            f"The scheduler at {address} went away. Start it again, or leave out --scheduler."
        ) from None


@contextmanager
def _connected(address: str) -> Iterator[distributed.Client]:
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)  # it logs, with tracebacks, what we report
        try:
            if not re.fullmatch(r"((tcp|tls)://)?[^/]+:\d+", address):  # Dask would guess the rest
                raise ValueError("it needs a host and a port")
            with warnings.catch_warnings(action="ignore"):
                client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at '{address}' ({error}). Give the address that "
                "`dask scheduler` prints, as in tcp://HOST:8786, or leave out --scheduler."
            ) from None
        stack.callback(client.close)  # which drops its tasks that have not started
        yield client


class _Delivery(distributed.WorkerPlugin):
    """The scheduler hands this to each worker once, also to one that joins or restarts later."""

    def __init__(self, parcel: bytes) -> None:
        self.name, self.parcel = f"backtests-{uuid.uuid4().hex}", parcel

    def teardown(self, worker: Any) -> None:
        _unpacked.cache_clear()


def _answer(name: str, positions: list[int]) -> list[bytes]:
    with _one_at_a_time:
        delivery = distributed.get_worker().plugins.get(name)  # gone once the caller has stopped
        return [_unpacked(delivery).answer(position) if delivery else b"" for position in positions]


@lru_cache(maxsize=1)
def _unpacked(delivery: _Delivery) -> Job:
    try:
        return unpack(delivery.parcel)
    except Exception as error:
        raise InputError(
            f"A worker cannot load the strategy: {type(error).__name__}: {error}. Give every "
            "worker the libraries and data files that it uses."
        ) from None
