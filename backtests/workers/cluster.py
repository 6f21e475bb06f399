"""Workers on a Dask cluster."""

import logging
import re
import threading
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any

from backtests.workers.job import Job
from backtests.workers.parcel import pack, unpack
from backtests.workers.pool import Pool
from feeds.errors import InputError

try:
    import distributed
except ImportError:
    raise InputError(
        "--scheduler needs Dask. Install it with: pip install 'mined-backtests[cluster]'"
    ) from None

_CONNECT_SECONDS = 3
_DESERTED_SECONDS = 30  # long enough for a worker to be restarted
_DISTRIBUTION = "mined-backtests"

_parcels: dict[str, bytes] = {}  # in a worker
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
    with _connected(address) as client:
        try:
            client.register_plugin(delivery)
            yield from _ClusterPool(job, client, delivery.name).outcomes()
        except distributed.KilledWorker:
            raise InputError(
                "One task killed several of the cluster's workers: the strategy crashed them, or "
                "their memory ran out. See the workers' logs."
            ) from None
        except _Disconnected:
            raise InputError(
                f"The scheduler at {address} went away. Start it again, or leave out --scheduler."
            ) from None
        finally:
            if client.status == "running":
                with suppress(Exception):
                    client.unregister_worker_plugin(delivery.name)


@contextmanager
def _connected(address: str) -> Iterator[distributed.Client]:
    logger = logging.getLogger("distributed")
    with ExitStack() as stack:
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


class _Disconnected(Exception):
    pass


class _ClusterPool(Pool):
    MIN_IDEAL_BATCH_DURATION = 0.2
    MAX_IDEAL_BATCH_DURATION = 1.0

    def __init__(self, job: Job, client: distributed.Client, name: str) -> None:
        super().__init__(job, sum(client.nthreads().values()))
        self.client, self.executor = client, client.get_executor(pure=False)
        self.ask = partial(_answer, name)
        self._deserted_seconds = 0

    def retrieve_result(self, out: Any, timeout: float | None = None) -> Any:
        try:
            return super().retrieve_result(out)
        except (CancelledError, OSError, distributed.client.ClosedClientError):
            raise _Disconnected from None

    def check(self) -> None:
        if self.client.status != "running":
            raise _Disconnected
        self._deserted_seconds = 0 if self.client.nthreads() else self._deserted_seconds + 1
        if self._deserted_seconds >= _DESERTED_SECONDS:
            raise InputError(
                f"The cluster has had no workers for {_DESERTED_SECONDS} seconds. Start some, and "
                "run this again."
            )


class _Delivery(distributed.WorkerPlugin):
    """The scheduler hands this to each worker once, also to one that joins or restarts later."""

    def __init__(self, parcel: bytes) -> None:
        self.name, self.parcel = f"backtests-{uuid.uuid4().hex}", parcel

    def setup(self, worker: Any) -> None:
        _parcels[self.name] = self.parcel

    def teardown(self, worker: Any) -> None:
        _parcels.pop(self.name, None)
        _unpacked.cache_clear()


def _answer(name: str, position: int) -> bytes | None:
    with _one_at_a_time:
        return _unpacked(name).answer(position) if name in _parcels else None


@lru_cache(maxsize=1)
def _unpacked(name: str) -> Job:
    try:
        return unpack(_parcels[name])
    except Exception as error:
        raise InputError(
            f"A worker cannot load the strategy: {type(error).__name__}: {error}. Give every "
            "worker the libraries and data files that it uses."
        ) from None
