"""Compiles hot loops with numba, into a cache that is never stale."""

import hashlib
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

MOST_CACHE_FOLDERS = 40  # one version of the program fills about ten
_STAMP_LENGTH = 16
_IMPORTED = re.compile(r"^from ([\w.]+) import", re.MULTILINE)

_is_kept: dict[Any, bool] = {}  # for each kernel, whether it has a cache


def compiled(function: Function) -> Function:
    """Compile on first use. The result releases the GIL, and divides by zero as numpy does."""
    return _jit(function)


def compiled_in_place(function: Function, **options: Any) -> Function:
    """Like `compiled`, for a function that allocates nothing: it skips reference counting."""
    return _jit(function, _nrt=False, no_cfunc_wrapper=True, **options)


def inlined(function: Function, **options: Any) -> Function:
    """A part of a kernel. Only compiled code can call it, which makes it quicker to compile."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **options)(function))


def _jit(function: Function, **options: Any) -> Function:
    folder = _cache_folder(_stamp(function.__module__))
    users_setting, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        decorate = numba.njit(cache=folder is not None, nogil=True, error_model="numpy", **options)
        kernel = decorate(function)
    finally:
        numba.config.CACHE_DIR = users_setting
    _is_kept[kernel] = folder is not None
    return cast(Function, kernel)


@cache
def _stamp(module_name: str) -> str:
    """numba misses a change to a kernel or constant in another file, so this covers those."""
    module = sys.modules[module_name]
    called = {
        value.py_func.__module__ for value in vars(module).values() if isinstance(value, Dispatcher)
    }
    source = Path(str(module.__file__)).read_bytes()
    for name in _IMPORTED.findall(source.decode()):
        if file := getattr(sys.modules.get(name), "__file__", None):
            source += Path(file).read_bytes()
    stamps = "".join(_stamp(name) for name in sorted(called - {module_name}))
    return hashlib.sha256(source + stamps.encode()).hexdigest()[:_STAMP_LENGTH]


@cache
def _cache_folder(stamp: str) -> Path | None:
    """None if it cannot be written: numba's own second choices could serve a stale kernel."""
    try:
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path())
        if root.parts[:1] == ("~",):  # a user without a home
            return None
        folder = root / "mined-backtests-kernels" / stamp
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        os.utime(folder)
    except (OSError, RuntimeError):
        return None
    if is_new:
        _remove_least_used(folder.parent)
    return folder


def _remove_least_used(root: Path) -> None:
    with suppress(OSError):  # another process may be doing the same
        folders = sorted(root.glob("[0-9a-f]" * _STAMP_LENGTH), key=os.path.getmtime)
        for folder in folders[:-MOST_CACHE_FOLDERS]:
            shutil.rmtree(folder)


class _Announcer(event.Listener):
    """Logs why nothing seems to happen. The command line shows it."""

    def on_start(self, started: event.Event) -> None:
        if (is_kept := _is_kept.get(started.data["dispatcher"])) is not None:
            logging.getLogger(__name__).info(
                "Compiling the fast loops, which takes a few seconds. %s",
                "Later runs skip this."
                if is_kept
                else "To skip this in later runs, set NUMBA_CACHE_DIR to a folder you can write.",
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
