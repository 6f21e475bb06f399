"""Who is told of a long download's progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Watcher = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
# Given a label and a total, it yields a function that counts steps. A terminal draws them.
watcher: ContextVar[Watcher] = ContextVar("watcher", default=lambda *_: nullcontext(lambda _: None))
