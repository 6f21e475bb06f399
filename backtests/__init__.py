"""Runs strategies and judges them: would this have made money, and is it skill or luck?"""

import sys
from importlib import util
from pathlib import Path

import lazy_loader


def _claim(name: str) -> None:
    """A user's project may have a package of this name, and come first on the path.

    Ours takes the name, and keeps theirs within reach: its modules, and what it has imported.
    """
    ours, theirs = Path(__file__).parents[1] / name / "__init__.py", util.find_spec(name)
    if theirs and theirs.origin and Path(theirs.origin).resolve() == ours.resolve():
        return
    spec, imported = util.spec_from_file_location(name, ours), sys.modules.get(name)
    assert spec and spec.loader
    package = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(package)
    package.__path__ = [*package.__path__, *((theirs and theirs.submodule_search_locations) or ())]
    for key in set(dir(imported)) - {*vars(package), *package.__all__} if imported else ():
        setattr(package, key, getattr(imported, key))


for _name in ("feeds", "signals", "strategies"):
    _claim(_name)

# The names are listed in __init__.pyi and load on first use, so that `--help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
