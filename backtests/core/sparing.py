"""Keeps a rerun from writing over the files and logs of the real run."""

import builtins
import io
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

_real_open, _real_emit = io.open, logging.FileHandler.emit
_local = threading.local()


class _Copies:
    """A file that was there before gets a stand-in, which later reads and writes meet too."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup, self._places = cleanup, dict[Path, Path]()

    def place_of(self, file: Any, mode: str) -> Any:
        is_written = bool(set(mode) & set("wax+"))
        if not (is_written or self._places) or not isinstance(file, str | os.PathLike):
            return file
        path = Path(file).absolute()
        if is_written and path not in self._places:
            self._places[path] = path
            if path.is_file() and "x" not in mode:
                folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                self._places[path] = Path(self._cleanup.enter_context(folder), path.name)
                if "r" in mode:
                    with _real_open(path, "rb") as old, _real_open(self._places[path], "wb") as new:
                        shutil.copyfileobj(old, new)
        return file if self._places.get(path, path) == path else self._places[path]


def _open(file: Any, mode: str = "r", *given: Any, **named: Any) -> Any:
    copies = getattr(_local, "copies", None)
    return _real_open(copies.place_of(file, mode) if copies else file, mode, *given, **named)


def _emit(handler: logging.FileHandler, record: logging.LogRecord) -> None:
    if not getattr(_local, "copies", None):
        _real_emit(handler, record)


@contextmanager
def files_spared() -> Iterator[None]:
    """Python has no hook that can redirect a file, so `open` itself is replaced for the block."""
    with ExitStack() as cleanup:
        for owner, name, stand_in in (
            (builtins, "open", _open),
            (io, "open", _open),
            (logging.FileHandler, "emit", _emit),
            (_local, "copies", _Copies(cleanup)),
        ):
            cleanup.callback(setattr, owner, name, getattr(owner, name, None))
            setattr(owner, name, stand_in)
        yield
