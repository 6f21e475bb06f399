"""Finds the user's own modules that a plugin imports."""

import dis
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType

_OUR_PACKAGES = {"backtests", "feeds", "signals", "strategies"}

Modules = dict[str, tuple[str, bytes]]  # by name: the file's path and its content


def imports_in(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from imports_in(instruction.argval)


def modules_behind(imports: set[str], folders: set[Path]) -> tuple[Modules, set[str]]:
    """Follows imports through `folders`: the modules that lie there, and the libraries in use."""
    modules: Modules = {}
    waiting, seen = list(imports), {"", "__main__", *_OUR_PACKAGES}
    while waiting:
        top = waiting.pop().partition(".")[0]
        if top in seen:
            continue
        seen.add(top)
        for name, path in _files_of(top, folders):
            content = path.read_bytes() if path.is_file() else b""
            modules[name] = (str(path), content)
            with suppress(SyntaxError):  # in a file that may never be imported
                waiting += imports_in(compile(content, path, "exec"))
    in_use = {name for name in seen if getattr(sys.modules.get(name), "__spec__", None)}
    return modules, {name for name in in_use - {"__main__"} if name not in modules}


def _files_of(top: str, folders: set[Path]) -> Iterator[tuple[str, Path]]:
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # a module made in memory
        return
    if spec is None:
        return
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    for place in map(Path, places):
        if place.parent.resolve() not in folders:
            continue
        if place.suffix == ".py":
            yield top, place
        for path in place.rglob("*.py") if place.is_dir() else ():
            parts = path.relative_to(place.parent).with_suffix("").parts
            for depth in range(1, len(parts)):
                yield ".".join(parts[:depth]), place.parent.joinpath(*parts[:depth], "__init__.py")
            if path.stem != "__init__":
                yield ".".join(parts), path
