"""Finds strategies: built in, in the working folder, by path, or installed by another package."""

import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import backtrader as bt
import pandas as pd
from pydantic import ValidationError

from feeds.errors import InputError, did_you_mean
from feeds.settings import DataOptions
from feeds.tables.by_ticker import read_by_ticker
from feeds.tables.files import SUFFIXES
from signals.base import BaseSignal
from signals.given import Weights
from strategies.core.plugins.parameters import describe, validated
from strategies.core.plugins.plugin import Plugin, SignalPlugin, added_by
from strategies.core.plugins.reach import fingerprint
from strategies.core.plugins.source import Source
from strategies.core.trading.settings import Trading
from strategies.core.trading.strategy import SignalStrategy

ENTRY_POINT_GROUP = "backtests.strategies"
BUILT_IN_FOLDER = Path(__file__).resolve().parents[2]
_PACKAGES = {"talib": "TA-Lib", "sklearn": "scikit-learn", "yaml": "PyYAML"}


@dataclass(frozen=True)
class Candidate:
    """A strategy that has been found but not imported, so a broken one hides no other."""

    name: str
    where: Path | EntryPoint

    @property
    def built_in(self) -> bool:
        return isinstance(self.where, Path) and self.where.parent == BUILT_IN_FOLDER

    @property
    def origin(self) -> str:
        if not isinstance(self.where, Path):
            return f"package {self.where.value}"
        return "built in" if self.built_in else str(self.where)

    def load(self, class_name: str = "") -> Plugin:
        spec = self.name + (f":{class_name}" if class_name else "")
        if not isinstance(self.where, Path):
            found = self.where.load()
        elif self.built_in:
            found = importlib.import_module(f"strategies.{self.name}")
        else:
            return _load_file(self.where, class_name, spec)
        module = inspect.getmodule(found)
        if isinstance(found, ModuleType):
            found = _pick_class(found, class_name, self.name)
        file = getattr(module, "__file__", None)
        sha256 = hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else None
        return plugin_of(found, self.name, spec=spec, source_sha256=sha256)


def candidates() -> list[Candidate]:
    built_in, own = (_files_in(folder) for folder in (BUILT_IN_FOLDER, Path("strategies")))
    if Path(
        "strategies/core/plugins/discovery.py"
    ).exists():  # a clone holds the built-in ones again
        own = [found for found in own if found.name not in {known.name for known in built_in}]
    changed = (path.stat().st_mtime_ns for path in map(Path, sys.path) if path.is_dir())
    return built_in + own + _installed((*sys.path, *changed))


@lru_cache(maxsize=1)
def _installed(state_of_the_path: tuple[Any, ...]) -> list[Candidate]:
    """Reading every package's metadata is slow, so it is done again only after an install."""
    return [Candidate(point.name, point) for point in entry_points(group=ENTRY_POINT_GROUP)]


def _files_in(folder: Path) -> list[Candidate]:
    return [Candidate(path.stem, path) for path in sorted(folder.glob("[!_.]*.py"))]


def load_plugin(strategy: Any, options: DataOptions | None = None) -> Plugin:
    """From a name, `FILE.py[:Class]`, a signal, a class or weights. Its own error is raised."""
    if isinstance(strategy, Plugin):
        return strategy
    if isinstance(strategy, pd.DataFrame | pd.Series):
        return plugin_of(Weights(table=read_by_ticker(strategy)), "weights")
    if not isinstance(strategy, str | os.PathLike):
        return plugin_of(strategy)
    spec = os.fspath(strategy)
    target, colon, class_name = spec.rpartition(":")
    if not (colon and class_name.isidentifier()):
        target, class_name = spec, ""
    if target.lower().endswith(".py"):
        return _load_file(Path(target).expanduser(), class_name, spec)
    if Path(spec).suffix.lower() in SUFFIXES:
        path = Path(spec).expanduser()
        table = (options or DataOptions()).with_dates_settled(partial(read_by_ticker, path))
        return plugin_of(Weights(table=table), path.name.split(".")[0], spec=str(path.resolve()))
    known = candidates()
    matches = [candidate for candidate in known if candidate.name == target]
    if len(matches) > 1:
        raise InputError(
            f"More than one strategy is named '{target}': "
            f"{' and '.join(match.origin for match in matches)}. "
            "Rename yours, or give the path of its file."
        )
    if not matches:
        files = [path.name for path in Path().glob("*.py")]
        hint = did_you_mean(target, [*(candidate.name for candidate in known), *files])
        raise InputError(f"There is no strategy '{target}'.{hint} `backtests list` shows them all.")
    return matches[0].load(class_name)


def plugin_of(thing: Any, name: str | None = None, **origin: Any) -> Plugin:
    """From a signal, a signal class or a backtrader strategy class."""
    is_class = isinstance(thing, type)
    kind: Any = thing if is_class else type(thing)
    name, description = name or kind.__name__, _summary(kind)
    origin["source_sha256"] = origin.get("source_sha256") or fingerprint(kind)
    if issubclass(kind, BaseSignal):
        signal = validated(kind, {}, name) if is_class else thing
        if any(isinstance(value, Trading) for _, value in signal):
            raise InputError(
                f"{kind.__name__} is a signal, so its Trading would be ignored. Put that in a "
                "SignalStrategy, beside `signal = ...`; or use --param, as in stop_loss=0.08."
            )
        return SignalPlugin(name, description, SignalStrategy, signal, **origin)
    if not is_class or not issubclass(kind, bt.Strategy):
        raise InputError(
            f"A {kind.__name__} is not a strategy. Give a name, a .py file, a Signal or a "
            "backtrader.Strategy class."
        )
    params = {key: value for key, value in thing.params._getitems() if key != "prepared"}
    if not issubclass(kind, SignalStrategy):
        return Plugin(name, description, thing, params=params, **origin)
    if not isinstance(getattr(thing, "signal", None), BaseSignal):
        raise InputError(f"{kind.__name__} needs a line such as `signal = MySignal()`.")
    if not isinstance(thing.trading, Trading):
        raise InputError(f"{kind.__name__}.trading must be `Trading(...)`, with the brackets.")
    for loose in (rule for rule in Trading.model_fields if hasattr(thing, rule)):
        raise InputError(
            f"{kind.__name__}.{loose} would be ignored. Write `trading = Trading({loose}=...)`."
        )
    description = description or _summary(type(thing.signal))
    return SignalPlugin(name, description, thing, thing.signal, thing.trading, params, **origin)


def _summary(kind: type) -> str:
    return inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]


def read_source(path: Path, remedy: str) -> Source:
    if not path.is_file():
        hint = did_you_mean(path.name, [other.name for other in path.parent.glob("*.py")])
        raise InputError(f"There is no file {path}.{hint or ' ' + remedy}")
    try:
        return Source.read(path)
    except (UnicodeDecodeError, SyntaxError):
        raise InputError(
            f"{path} is not UTF-8 text, which Python needs. Save it as UTF-8."
        ) from None


def _load_file(path: Path, class_name: str, spec: str) -> Plugin:
    source = read_source(path, "`backtests new NAME` writes one.")
    try:
        module = source.module()
    except ValidationError as error:
        raise InputError(f"{path}: {error.title}: {describe(error)}") from None
    except ModuleNotFoundError as error:
        package = _PACKAGES.get(top := (error.name or "").partition(".")[0], top)
        if top == error.name:
            error.add_note(f"If it is a library, install it: pip install {package}")
        raise
    added = added_by(source)
    kinds = [kind for kind, _ in added] or [bt.SignalStrategy] * any(
        one.taken and one.method == "add_signal" for one in source.script.settings
    )
    found, name = _pick_class(module, class_name, str(path), kinds), class_name or path.stem
    plugin = plugin_of(found, name, spec=spec, source=source, source_sha256=source.sha256)
    if len(own := [one for kind, one in added if kind is found]) == 1 and not plugin.signals:
        plugin = replace(plugin, params={**plugin.params, **own[0].values(vars(module))[1]})
    return plugin


def _pick_class(
    module: ModuleType, class_name: str, label: str, added: Sequence[type] = ()
) -> type:
    """The named class; or the file's one strategy or signal; or the one that it `added`."""
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, bt.Strategy | BaseSignal)
    }
    own = {name: kind for name, kind in classes.items() if kind.__module__ == module.__name__}
    if class_name:
        if class_name in classes:
            return classes[class_name]
        hint = did_you_mean(class_name, own) or f" It has: {', '.join(own) or 'none'}."
        raise InputError(f"{label} has no strategy or signal '{class_name}'.{hint}")
    public = {kind for name, kind in own.items() if not name.startswith("_")}
    choices = {kind for kind in public if issubclass(kind, bt.Strategy)} or public
    if len(choices) != 1 and len(set(added)) == 1:
        return added[0]
    if len(choices) == 1:
        return choices.pop()
    if not choices:
        raise InputError(
            f"{label} defines no Signal, Model or backtrader.Strategy. "
            "`backtests new NAME` writes an example."
        )
    names = sorted(kind.__name__ for kind in choices)
    raise InputError(f"{label} holds {' and '.join(names)}. Pick one, as in {label}:{names[0]}.")
