"""Packs a job, with the user's own modules that it needs, for a process that lacks them."""

import importlib.abc
import importlib.util
import io
import pickle
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from backtests.core.sparing import files_spared
from backtests.workers.job import Job
from strategies.core.plugins.neighbours import Modules, imports_in, modules_behind

_PLUGIN_PREFIX = "_backtests_plugin"


def pack(job: Job) -> bytes:
    pickler = _NotingPickler(stream := io.BytesIO())
    pickler.dump(job)
    modules, libraries = modules_behind(pickler.imports, pickler.folders)
    return pickle.dumps((modules, libraries, stream.getvalue()))


def unpack(parcel: bytes) -> Job:
    modules, libraries, job = pickle.loads(parcel)
    # Found missing inside a rerun, it would count as the strategy's failure.
    for name in libraries - sys.modules.keys():
        if importlib.util.find_spec(name) is None:
            raise ModuleNotFoundError(f"No module named '{name}'")
    if modules or _SHIPPED.modules:
        _SHIPPED.replace(modules)
    with files_spared():  # a plugin's file runs again here, and may open its log anew
        return pickle.loads(job)


class _NotingPickler(cloudpickle.Pickler):
    """Notes the modules that unpickling may import, and the folders that hold the user's code."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        script = getattr(sys.modules["__main__"], "__file__", None)
        self.folders = {Path.cwd(), *([Path(script).resolve().parent] if script else [])}
        self.imports: set[str] = set()

    def reducer_override(self, thing: Any) -> Any:
        from strategies.core.plugins.source import Source

        if isinstance(thing, Source):
            self.folders.update(thing.folders)
            self.imports.update(imports_in(thing.script.code))
        elif isinstance(thing, CodeType):
            self.imports.update(imports_in(thing))
        elif isinstance(thing, ModuleType):
            self.imports.add(thing.__name__)
        elif isinstance(thing, type | FunctionType):
            self.imports.add(thing.__module__ or "")
        return super().reducer_override(thing)


class _ShippedModules(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports the latest parcel's modules, ahead of any older copy on the worker's own disk."""

    def __init__(self) -> None:
        self.modules: Modules = {}

    def replace(self, modules: Modules) -> None:
        """A cluster's worker outlives edits to them, so it forgets all that used the old ones."""
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if modules == self.modules:
            return
        for name in list(sys.modules):
            if name in modules or name in self.modules or name.startswith(_PLUGIN_PREFIX):
                del sys.modules[name]
        self.modules = modules

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self) if name in self.modules else None

    def get_filename(self, name: str) -> str:
        return self.modules[name][0]

    def get_data(self, path: str) -> bytes:
        shipped = dict(self.modules.values())
        return shipped[path] if path in shipped else Path(path).read_bytes()


_SHIPPED = _ShippedModules()
