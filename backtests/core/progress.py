"""How long work tells its caller where it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Silent. The command line puts progress bars behind the same two methods."""

    @contextmanager
    def task(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yield a function that takes the number of steps just finished."""
        yield lambda steps: None

    def say(self, message: str) -> None:
        pass


SILENT = Progress()
