"""How long work tells its caller where it is, and how repeated work keeps quiet."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from typing import TextIO


class Progress:
    """Silent. The command line puts progress bars behind the same two methods."""

    @contextmanager
    def task(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yield a function that takes the number of steps just finished."""
        yield lambda steps: None

    def say(self, message: str) -> None:
        pass


SILENT = Progress()


@contextmanager
def hushed() -> Iterator[None]:
    """A plugin's prints and warnings were shown once, in the real run."""
    with redirect_stdout(_nowhere()), warnings.catch_warnings(action="ignore"):
        yield


@cache
def _nowhere() -> TextIO:
    """It stays open, since a plugin may keep hold of it."""
    return open(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8", closefd=False)
