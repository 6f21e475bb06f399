"""How long work tells its caller where it is, and how repeated work keeps quiet."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from functools import cache
from typing import TextIO

from backtests.core.sparing import files_spared


class Progress:
    """Silent. The command line puts progress bars behind the same two methods."""

    @contextmanager
    def task(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yield a function that takes the number of steps just finished."""
        yield lambda steps: None

    def say(self, message: str) -> None:
        pass


SILENT = Progress()


_hushed = ContextVar("hushed", default=False)
is_hushed = _hushed.get


@contextmanager
def hushed() -> Iterator[None]:
    """A plugin's prints, warnings and files were made once, in the real run."""
    with ExitStack() as quiet:
        if not is_hushed():
            quiet.enter_context(files_spared())
            quiet.callback(_hushed.reset, _hushed.set(True))
        with redirect_stdout(_nowhere()), warnings.catch_warnings(action="ignore"):
            yield


@cache
def _nowhere() -> TextIO:
    """It stays open, since a plugin may keep hold of it."""
    return open(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8", closefd=False)
