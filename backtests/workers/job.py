"""A task with its items, and how one item is run: the same way here and in a worker."""

import io
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

_IN_A_WORKER = ContextVar("in_a_worker", default=False)


def in_a_worker() -> bool:
    return _IN_A_WORKER.get()


@dataclass
class Job:
    """A worker gets the whole job once, and after that only the positions of items."""

    task: Callable[[Any], Any]
    items: Sequence[Any]
    done: int = 0

    @property
    def left(self) -> int:
        return len(self.items) - self.done

    def run_next(self) -> Any:
        self.done += 1
        return self._run(self.done - 1)

    def rest(self) -> Iterator[Any]:
        while self.left:
            yield self.run_next()

    def answer(self, position: int) -> bytes | None:
        """In a worker: an item's outcome and what it printed, or None if either went wrong."""
        import cloudpickle

        token = _IN_A_WORKER.set(True)
        try:
            with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
                outcome = self._run(position)
            return cloudpickle.dumps((outcome, out.getvalue(), err.getvalue()))
        except BaseException:
            return None
        finally:
            _IN_A_WORKER.reset(token)

    def receive(self, answer: bytes | None) -> Any:
        """The next item's outcome. One that failed runs again here, to raise its own error."""
        try:
            outcome, out, err = pickle.loads(answer or b"")
        except Exception:
            pass
        else:
            self.done += 1
            print(out, end="")
            print(err, end="", file=sys.stderr)
            return outcome
        return self.run_next()

    def _run(self, position: int) -> Any:
        with one_thread():
            return self.task(self.items[position])


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread: more would crowd the cores, and round differently."""
    libraries = [(library, library.num_threads) for library in _thread_pools(len(sys.modules))]
    wide = [(library, threads) for library, threads in libraries if (threads or 1) > 1]
    for library, _ in wide:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, threads in wide:
            library.set_num_threads(threads)


@lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> list[Any]:
    """Looking for them takes milliseconds, and only an import brings a new one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().lib_controllers
