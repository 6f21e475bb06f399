"""A task with its items, and how one item is run: the same way here and in a worker."""

import io
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cloudpickle
from threadpoolctl import ThreadpoolController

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

    def answer(self, position: int) -> bytes:
        """In a worker: an item's outcome and what it printed, or nothing if either went wrong."""
        token = _IN_A_WORKER.set(True)
        try:
            with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
                return cloudpickle.dumps((self._run(position), out.getvalue(), err.getvalue()))
        except BaseException:
            return b""
        finally:
            _IN_A_WORKER.reset(token)

    def next_outcome(self, answer: bytes = b"") -> Any:
        """Without a usable answer the item runs here, so one that failed raises its own error."""
        self.done += 1
        try:
            outcome, out, err = pickle.loads(answer)
        except Exception:
            pass
        else:
            print(out, end="")
            print(err, end="", file=sys.stderr)
            return outcome
        return self._run(self.done - 1)

    def _run(self, position: int) -> Any:
        with one_thread():
            return self.task(self.items[position])


def one_thread(kinds: tuple[str, ...] = ("blas", "openmp")) -> ExitStack:
    """Hold these libraries to one thread: more would crowd the cores, and round differently."""
    restore = ExitStack()
    for library in _thread_pools(len(sys.modules)):
        if library.user_api in kinds and (threads := library.num_threads or 1) > 1:
            library.set_num_threads(1)
            restore.callback(library.set_num_threads, threads)
    return restore


@lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> list[Any]:
    """Looking for them takes milliseconds, and only an import brings a new one."""
    return ThreadpoolController().lib_controllers
