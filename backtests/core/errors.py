"""The errors that a caller may want to catch. Any other comes from a plugin's own code."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from feeds.errors import InputError as InputError

_PLUGIN_MODULE = re.compile(r"_backtests_plugin|strategies\.(?!core)")


class LookAheadError(Exception):
    """The strategy uses the future, so it gets no performance figures. Commands exit with 3.

    Example:
        import backtests
        try:
            backtests.check("buy_and_hold")
        except backtests.LookAheadError as error:
            print(error)
    """


@contextmanager
def no_exit() -> Iterator[None]:
    """A plugin's `sys.exit` is an error like any other, and does not choose our exit status."""
    try:
        yield
    except SystemExit as leaving:
        error = RuntimeError(f"the strategy called sys.exit({leaving.code!r})")
        raise error.with_traceback(leaving.__traceback__) from None


def failure_of(error: Exception) -> tuple[int, str]:
    """A command's exit status, and its message."""
    if isinstance(error, InputError):
        return 2, f"Error: {error}"
    if isinstance(error, LookAheadError):
        return 3, f"Look-ahead: {error}"
    return 1, traceback_from_the_plugin(error)


def traceback_from_the_plugin(error: Exception) -> str:
    """The frames above a plugin's own are ours, and only hide its mistake."""
    entry = error.__traceback__
    while entry and not _PLUGIN_MODULE.match(entry.tb_frame.f_globals.get("__name__", "")):
        entry = entry.tb_next
    shown = entry or (None if isinstance(error, SyntaxError) else error.__traceback__)
    return "".join(traceback.format_exception(type(error), error, shown)).rstrip()
