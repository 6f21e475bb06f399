"""Lets a plugin import from its project, which may have packages with the names of ours."""

import ast
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

_SHARED_NAMES = ("feeds", "signals", "strategies")


def project_of(path: Path, text: str) -> tuple[list[Path], str]:
    """The folders that the file imports from, and the package that it is in if it says `from .`."""
    nodes, folders = list(ast.walk(ast.parse(text))), [path.parent]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    froms = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    for name in {*names, *(node.module or "" for node in froms if not node.level)}:
        top = name.partition(".")[0]
        holders = (folder for folder in (*path.parents, Path.cwd()) if _place(folder, top))
        if top not in sys.stdlib_module_names and (folder := next(holders, None)):
            folders.append(folder)
    package = ""
    if level := max((node.level for node in froms), default=0):
        marked = list(takewhile(lambda one: (one / "__init__.py").exists(), path.parents))
        root = path.parents[min(max(level, len(marked)), len(path.parents) - 1)]
        folders, package = [*folders, root], ".".join(path.parent.relative_to(root).parts)
    folders += [Path.cwd()] * path.is_relative_to(Path.cwd())
    return [one for one in dict.fromkeys(folders) if not _is_a_clone(one)], package


@contextmanager
def importing_from(folders: list[Path]) -> Iterator[None]:
    """Inside the block a shared name is the project's first, and ours for all that it lacks."""
    # Last, and for good, so that they cannot hide a library.
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    ours = {}
    for name in _SHARED_NAMES:
        if place := next(filter(None, (_place(folder, name) for folder in folders)), None):
            package = importlib.import_module(name)
            hidden = [key for key in sys.modules if _is_under(key, name, place)]
            ours[name] = place, {key: sys.modules.pop(key) for key in (name, *hidden)}
            sys.modules[name] = _overlay(package, place)
    try:
        yield
    finally:
        for name, (place, modules) in ours.items():
            theirs = [key for key in sys.modules if _is_under(key, name, place)]
            used = {key: sys.modules.pop(key) for key in theirs}
            sys.modules.update(modules)
            for key in sorted(used):  # backtrader looks up a class's module whenever it is used
                try:
                    importlib.import_module(key)
                except ModuleNotFoundError:
                    sys.modules[key] = used[key]


def _overlay(ours: ModuleType, place: Path) -> ModuleType:
    module, first = ModuleType(ours.__name__), place / "__init__.py" if place.is_dir() else place
    waiting = [first.read_bytes()] if first.exists() else []
    module.__path__ = [str(place)] * place.is_dir() + list(ours.__path__)
    module.__package__, module.__spec__ = ours.__name__, ours.__spec__

    def find(name: str) -> Any:
        """Their own file runs only when it is asked for a name, as it may import much else."""
        if waiting and (name == "__all__" or name.encode() in waiting[0] or b"*" in waiting[0]):
            exec(compile(waiting.pop(), first, "exec"), vars(module))
        if name in vars(module):
            return vars(module)[name]
        if name in ours.__all__ and not _place(place, name):
            return getattr(ours, name)
        raise AttributeError(name)

    module.__getattr__ = find  # type: ignore[method-assign]
    return module


def _place(folder: Path, name: str) -> Path | None:
    """Of the module or package with this name."""
    if name and (folder / name).is_dir() and any((folder / name).glob("*.py")):
        return folder / name
    return file if (file := folder / f"{name}.py").is_file() else None


def _is_under(module: str, package: str, place: Path) -> bool:
    top, _, rest = module.partition(".")
    return top == package and bool(_place(place, rest.partition(".")[0]))


def _is_a_clone(folder: Path) -> bool:
    return (folder / "strategies/core/plugins/project.py").exists()
