"""Ctrl-C and SIGTERM end a command by an exception, which stops workers and removes drafts."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_REPEAT_SECONDS = 0.3
_CLEAN_UP_SECONDS = 5


class _Stopped(BaseException):
    """Passes through code that catches a plugin's errors or its `sys.exit`."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Exit quietly with 128 plus the signal's number, whatever a library makes of the exception."""
    status, patient_until = 0, 0.0
    left, main_thread = threading.Event(), threading.get_ident()

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal status, patient_until
        if not status:
            status, patient_until = 128 + number, time.monotonic() + _CLEAN_UP_SECONDS
            sys.unraisablehook = lambda unraisable: None
            threading.Thread(target=repeat, args=(number,), daemon=True).start()
        cleaning_up = _is_stopping() and time.monotonic() < patient_until
        if not cleaning_up and not left.is_set():
            raise _Stopped

    def repeat(number: signal.Signals) -> None:
        # A bare `except:`, a finaliser or a callback from C swallows the exception.
        while not left.wait(_REPEAT_SECONDS):
            if sys.platform == "win32":
                signal.raise_signal(number)
            else:  # aimed at the main thread, to wake it
                signal.pthread_kill(main_thread, number)

    before = {
        number: signal.signal(number, stop)
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        left.set()
        if status:
            sys.exit(status)
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_stopping() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, _Stopped):
        error = error.__context__
    return error is not None or isinstance(sys.exception(), GeneratorExit)
