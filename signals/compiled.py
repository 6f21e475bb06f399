"""Compiles hot loops with numba, into a cache that is never stale."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use. The result releases the GIL, and divides by zero as numpy does."""
    return _jit(function)


def compiled_in_place(function: Function) -> Function:
    """Like `compiled`, for a function that allocates nothing: it skips reference counting."""
    return _jit(function, _nrt=False)


def _jit(function: Function, **options: Any) -> Function:
    folder = platformdirs.user_cache_path("mined-backtests-kernels") / _stamp(function.__module__)
    users_setting, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        decorate = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        return cast(Function, decorate(function))
    finally:
        numba.config.CACHE_DIR = users_setting


@cache
def _stamp(module_name: str) -> str:
    """numba misses a change to a kernel that another file calls, so the folder's name covers it."""
    module = sys.modules[module_name]
    imported = {
        value.py_func.__module__ for value in vars(module).values() if isinstance(value, Dispatcher)
    }
    stamps = "".join(_stamp(name) for name in sorted(imported - {module_name}))
    source = Path(str(module.__file__)).read_bytes()
    return hashlib.sha256(source + stamps.encode()).hexdigest()[:16]
