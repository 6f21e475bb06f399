"""Loads a plugin file by path, or from its text in a worker that does not have the file."""

import hashlib
import importlib.util
import linecache
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from strategies.core.plugins.neighbours import Modules, imports_in, modules_behind
from strategies.core.plugins.project import importing_from, project_of
from strategies.core.plugins.script import Script

_GENERATORS: tuple[tuple[Any, Any, Any], ...] = (
    (random.seed, random.getstate, random.setstate),
    (np.random.seed, np.random.get_state, np.random.set_state),
)


@dataclass(frozen=True)
class Source:
    path: str
    text: str

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls(str(path.resolve()), importlib.util.decode_source(path.read_bytes()))

    @property
    def sha256(self) -> str:
        """Of the file and of the neighbours that it imports."""
        texts = (content for _, (_, content) in sorted(self.neighbours().items()))
        return hashlib.sha256(b"".join([self.text.encode(), *texts])).hexdigest()

    @property
    def script(self) -> Script:
        return _script(self.text, self.path)

    @property
    def folders(self) -> list[Path]:
        return project_of(Path(self.path), self.text)[0]

    def neighbours(self) -> Modules:
        self.module()
        return modules_behind(set(imports_in(self.script.code)), set(self.folders))[0]

    def module(self) -> ModuleType:
        """Run the text once, under a private name, so that no file can shadow a real module."""
        fingerprint = hashlib.sha256(f"{self.path}\n{self.text}".encode()).hexdigest()
        name = f"_backtests_plugin_{fingerprint[:16]}"
        if name in sys.modules:
            return sys.modules[name]
        linecache.cache[self.path] = (len(self.text), None, self.text.splitlines(True), self.path)
        code, (folders, package) = self.script.code, project_of(Path(self.path), self.text)
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = self.path, package or None
        arguments, sys.argv = sys.argv, [self.path]  # a script's parser gives its defaults
        try:
            with importing_from(folders), seeded(0) as changed:
                exec(code, vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.argv = arguments
        vars(module)["__random_states__"] = changed
        return module


_script = lru_cache(maxsize=64)(Script)


@contextmanager
def seeded(seed: int, states: dict[int, Any] | None = None) -> Iterator[dict[int, Any]]:
    """Python's and numpy's global generators start from `seed`, or from their `states`.

    Afterwards they are as they were, and the yielded dict has the last state of each that was used.
    """
    before, changed = [get() for _, get, _ in _GENERATORS], dict[int, Any]()
    for at, (start, _, put) in enumerate(_GENERATORS):
        start(seed)
        if states and at in states:
            put(states[at])
    first = [pickle.dumps(get()) for _, get, _ in _GENERATORS]
    try:
        yield changed
    finally:
        for at, (_, get, put) in enumerate(_GENERATORS):
            if pickle.dumps(get()) != first[at]:
                changed[at] = get()
            put(before[at])
