"""Keeps a rerun from writing over the files and logs of the real run."""

import builtins
import csv
import io
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

_real_open, _real_remove, _real_emit = io.open, os.remove, logging.FileHandler.emit
_CSV_WRITER = type(csv.writer(io.StringIO()))
_local = threading.local()


class _Copies:
    """A file that was there before gets a stand-in, which later reads and writes meet too."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup, self._places, self._began = cleanup, dict[Path, Path](), time.time()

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

    def removed(self, file: Any) -> Any:
        """What to remove in its place."""
        path = Path(file).absolute()
        if path not in self._places and path.is_file() and path.stat().st_mtime < self._began:
            self.place_of(file, "w")
        if self._places.get(path, path) != path:
            self._places[path].touch()
        return self.place_of(file, "r")


def _remove(file: Any, **named: Any) -> None:
    copies = None if named or isinstance(file, bytes) else getattr(_local, "copies", None)
    _real_remove(copies.removed(file) if copies else file, **named)


def _open(file: Any, mode: str = "r", *given: Any, **named: Any) -> Any:
    copies = getattr(_local, "copies", None)
    return _real_open(copies.place_of(file, mode) if copies else file, mode, *given, **named)


def _emit(handler: logging.FileHandler, record: logging.LogRecord) -> None:
    if not getattr(_local, "copies", None):
        _real_emit(handler, record)


@contextmanager
def files_spared() -> Iterator[None]:
    """Python has no hook that can redirect a file, so `open` itself is replaced for the block."""
    tempfile.gettempdir()  # its first call removes a file under a lock that `_remove` would need
    with ExitStack() as cleanup:
        for owner, name, stand_in in (
            (builtins, "open", _open),
            (io, "open", _open),
            (os, "remove", _remove),
            (os, "unlink", _remove),
            (logging.FileHandler, "emit", _emit),
            (_local, "copies", _Copies(cleanup)),
        ):
            cleanup.callback(setattr, owner, name, getattr(owner, name, None))
            setattr(owner, name, stand_in)
        yield


@contextmanager
def handles_spared(names: dict[str, Any]) -> Iterator[None]:
    """The files that a module opened as it was loaded, and its CSV writers, write to nowhere."""
    with ExitStack() as cleanup:
        for name, value in list(names.items()):
            is_file = isinstance(value, io.IOBase) and set(getattr(value, "mode", "")) & set("wax")
            if is_file or isinstance(value, _CSV_WRITER | csv.DictWriter):
                cleanup.callback(names.__setitem__, name, value)
                nowhere: Any = io.BytesIO() if "b" in getattr(value, "mode", "") else io.StringIO()
                if isinstance(value, csv.DictWriter):
                    names[name] = csv.DictWriter(nowhere, value.fieldnames, extrasaction="ignore")
                else:
                    names[name] = nowhere if is_file else csv.writer(nowhere)
        yield
