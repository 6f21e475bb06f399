"""Everything of the user's own that a plugin's code can reach without being given it."""

import dis
import gc
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

_PLAIN = (bool, int, float, str, bytes, type(None))
_OURS = ("backtests", "feeds", "signals", "strategies")
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_LONGEST_OPENED, _MOST_OBJECTS = 5000, 200_000
_HEAP_TYPE = 1 << 9  # the flag of a class that was written in Python


def reachable(*roots: Any) -> Iterator[tuple[str, Any]]:
    """Each object with the name that the code knows it by: fields, globals, closures, caches.

    A library's objects are listed but not opened, and neither are long collections.
    """
    kinds = (root if isinstance(root, type) else type(root) for root in roots)
    packages = {kind.__module__.partition(".")[0] for kind in kinds} - {"builtins", *_OURS}
    waiting: list[tuple[str, Any]] = [("", root) for root in roots]
    seen: dict[int, Any] = {}
    while waiting and len(seen) < _MOST_OBJECTS:
        name, thing = waiting.pop()
        if isinstance(thing, _PLAIN):
            yield name, thing
        elif id(thing) not in seen:
            seen[id(thing)] = thing
            yield name, thing
            waiting += _parts(name, thing, packages)


def fingerprint(kind: type) -> str:
    """Of a class that has no file: its code, and the plain values that the code names."""
    digest = hashlib.sha256()
    for name, thing in reachable(kind):
        if isinstance(thing, CodeType):
            digest.update(thing.co_code + repr(thing.co_names).encode())
        elif isinstance(thing, _PLAIN):
            digest.update(f"{name}={thing!r}".encode())
    return digest.hexdigest()


def _parts(name: str, thing: Any, packages: set[str]) -> list[tuple[str, Any]]:
    def is_own(what: Any) -> bool:
        if what.__module__ in (None, "builtins"):  # code that `exec` ran has no module either
            return isinstance(what, FunctionType) or bool(what.__flags__ & _HEAP_TYPE)
        return _is_own(what.__module__, packages)

    if isinstance(thing, Mapping | list | tuple):
        items = thing.values() if isinstance(thing, Mapping) else thing
        return [(name, item) for item in items] if len(thing) <= _LONGEST_OPENED else []
    if isinstance(thing, CodeType):
        return [(name, thing.co_consts)]
    if isinstance(thing, FunctionType):
        cells = zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True)
        enclosed = [(key, value) for key, cell in cells for value in gc.get_referents(cell)]
        if not is_own(thing):  # a library's decorator may wrap the user's function
            return [part for part in enclosed if isinstance(part[1], FunctionType)]
        defaults = [(name, thing.__defaults__), (name, thing.__kwdefaults__)]
        return [(name, thing.__code__), *enclosed, *defaults, *_named_globals(thing, packages)]
    if isinstance(thing, type):
        own = [vars(base) for base in thing.__mro__ if is_own(base)]
        return [item for names in own for item in names.items() if not _is_machinery(item[0])]
    if isinstance(thing, MethodType):
        return [(name, thing.__self__), (name, thing.__func__)]
    if isinstance(thing, ModuleType):
        return []
    if isinstance(thing, BaseModel):
        return [
            *vars(thing).items(),
            *(thing.__pydantic_private__ or {}).items(),
            ("", type(thing)),
        ]
    if type(thing).__module__ in ("builtins", "functools", "types"):  # partials, caches, properties
        return [(name, part) for part in gc.get_referents(thing)] if _holds_code(thing) else []
    if is_own(type(thing)):
        return [(name, getattr(thing, "__dict__", None)), (name, type(thing))]
    return []


def _holds_code(thing: Any) -> bool:
    kinds = ("property", "staticmethod", "classmethod", "partial", "SimpleNamespace")
    return type(thing).__name__ in kinds or type(thing).__module__ == "functools"


def _is_machinery(name: str) -> bool:
    """What Python, pydantic and backtrader put in every class."""
    is_dunder = name.startswith("__") and name not in ("__init__", "__call__")
    return is_dunder or name in ("_abc_impl", "model_config", "lines", "plotinfo", "plotlines")


def _named_globals(function: FunctionType, packages: set[str]) -> Iterator[tuple[str, Any]]:
    """Those of the user's other modules too, which it may import where it needs them."""
    named = list(dict.fromkeys(_names_in(function.__code__)))
    space, attributes = function.__globals__, [name for _, name in named]
    found = [(name, space[name]) for how, name in named if how == "LOAD_GLOBAL" and name in space]
    found += [(name, sys.modules.get(name)) for how, name in named if how == "IMPORT_NAME"]
    opened = set()
    for name, value in found:
        if not isinstance(value, ModuleType):
            yield name, value
        elif _is_own(value.__name__, packages) and value not in opened:
            opened.add(value)
            found += [(key, vars(value)[key]) for key in attributes if key in vars(value)]


def _names_in(code: CodeType) -> Iterator[tuple[str, str]]:
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            yield instruction.opname, instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _names_in(instruction.argval)


def _is_own(module: str, packages: set[str]) -> bool:
    return module.partition(".")[0] in packages or _is_users(module)


@cache
def _is_users(module: str) -> bool:
    top = module.partition(".")[0]
    if not top or top in _OURS or top in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return top == "__main__" or not (file.startswith(_LIBRARY_FOLDERS) or "site-packages" in file)
