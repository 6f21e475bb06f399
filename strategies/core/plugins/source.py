"""Loads a plugin file by path, or from its text in a worker that does not have the file."""

import hashlib
import importlib.util
import linecache
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from strategies.core.plugins.neighbours import Modules, imports_in, modules_behind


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

    def neighbours(self) -> Modules:
        self.module()
        imports = set(imports_in(compile(self.text, self.path, "exec")))
        return modules_behind(imports, {Path(self.path).parent})[0]

    def module(self) -> ModuleType:
        """Run the text once, under a private name, so that no file can shadow a real module."""
        fingerprint = hashlib.sha256(f"{self.path}\n{self.text}".encode()).hexdigest()
        name = f"_backtests_plugin_{fingerprint[:16]}"
        if name in sys.modules:
            return sys.modules[name]
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = self.path
        linecache.cache[self.path] = (len(self.text), None, self.text.splitlines(True), self.path)
        # Last, so that a plugin can import its neighbours and they cannot hide a library.
        if (folder := str(Path(self.path).parent)) not in sys.path:
            sys.path.append(folder)
        try:
            exec(compile(self.text, self.path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        return module
