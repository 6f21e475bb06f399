"""A strategy with its parameters set, whatever form its author gave it."""

import ast
import inspect
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import backtrader as bt
import pandas as pd
from pydantic import BaseModel

from feeds.errors import InputError
from feeds.options import parse_date
from signals.base import Signal, UniverseSignal
from signals.targets import AnySignal
from strategies.core.plugins.parameters import (
    plain,
    replace_paths,
    resolve_name,
    validated,
    walk_fields,
)
from strategies.core.plugins.reach import fingerprint
from strategies.core.plugins.source import Source
from strategies.core.trading.settings import Trading
from strategies.core.trading.strategy import SignalStrategy


@dataclass(frozen=True)
class Plugin:
    """`signal` is None for a plain backtrader strategy, which has only `params`."""

    name: str
    description: str
    strategy: type[bt.Strategy]
    signal: AnySignal | None
    trading: Trading
    params: Mapping[str, Any] = field(default_factory=dict)
    spec: str | None = None  # what `--strategy` would take; None for an object made in Python
    source: Source | None = None  # a user's file, which travels to workers
    source_sha256: str | None = None

    @classmethod
    def of(cls, thing: Any, name: str | None = None, **origin: Any) -> "Plugin":
        """From a signal, a signal class or a backtrader strategy class."""
        is_class = isinstance(thing, type)
        kind: Any = thing if is_class else type(thing)
        name = name or kind.__name__
        origin["source_sha256"] = origin.get("source_sha256") or fingerprint(kind)
        description = inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]
        if issubclass(kind, Signal | UniverseSignal):
            signal = validated(kind, {}, name) if is_class else thing
            if any(isinstance(value, Trading) for _, value in signal):
                raise InputError(
                    f"{kind.__name__} is a signal, so its Trading would be ignored. Put that in a "
                    "SignalStrategy, beside `signal = ...`; or use --param, as in stop_loss=0.08."
                )
            return cls(name, description, SignalStrategy, signal, Trading(), **origin)
        if not is_class or not issubclass(kind, bt.Strategy):
            raise InputError(
                f"A {kind.__name__} is not a strategy. Give a name, a .py file, a Signal or a "
                "backtrader.Strategy class."
            )
        params = {key: value for key, value in thing.params._getitems() if key != "prepared"}
        if not issubclass(kind, SignalStrategy):
            return cls(name, description, thing, None, Trading(), params, **origin)
        if not isinstance(getattr(thing, "signal", None), Signal | UniverseSignal):
            raise InputError(f"{kind.__name__} needs a line such as `signal = MySignal()`.")
        if not isinstance(thing.trading, Trading):
            raise InputError(f"{kind.__name__}.trading must be `Trading(...)`, with the brackets.")
        for loose in (rule for rule in Trading.model_fields if hasattr(thing, rule)):
            raise InputError(
                f"{kind.__name__}.{loose} would be ignored. Write `trading = Trading({loose}=...)`."
            )
        description = description or cls.of(thing.signal).description
        return cls(name, description, thing, thing.signal, thing.trading, params, **origin)

    @property
    def compilable(self) -> bool:
        """Whether `signal` and `trading` describe it wholly."""
        own_classes = [kind for kind in self.strategy.__mro__ if kind not in SignalStrategy.__mro__]
        return self.signal is not None and not any(
            inspect.isfunction(value) and hasattr(SignalStrategy, name)
            for kind in own_classes
            for name, value in vars(kind).items()
        )

    @cached_property
    def known_from(self) -> pd.Timestamp | None:
        """The latest `known_from` of its signals, or of a backtrader class's `params`."""
        days = (
            parse_date(value, "known_from").normalize()
            for path, (value, _) in self.parameters().items()
            if path.endswith(".known_from") and value is not None
        )
        return max(days, default=None)

    @property
    def first_unseen_day(self) -> pd.Timestamp | None:
        return self.known_from and self.known_from + pd.Timedelta(days=1)

    def parameters(self) -> dict[str, tuple[Any, str]]:
        """The value and description of everything that `--param` can set, by full path."""
        found = {f"params.{name}": (value, "") for name, value in self.params.items()}
        if self.signal is not None:
            for root in ("signal", "trading"):
                found |= {
                    path: (value, text)
                    for path, value, text in walk_fields(getattr(self, root), root)
                }
        return found

    def resolve(self, name: str) -> str:
        return resolve_name(name, self.parameters(), self.name)

    def with_params(self, changes: Mapping[str, Any]) -> "Plugin":
        """A copy with these parameters. Names may be bare or dotted, and values may be text."""
        paths = self.parameters() if changes else {}
        # A list of signals is set first, since it decides which deeper paths there are.
        lists = [path for path, (value, _) in paths.items() if isinstance(value, tuple)]
        first = {name for name in changes if any(f".{path}".endswith(f".{name}") for path in lists)}
        if first and len(first) < len(changes):
            rest = {name: value for name, value in changes.items() if name not in first}
            return self.with_params({name: changes[name] for name in first}).with_params(rest)
        groups: dict[str, dict[str, Any]] = {"signal": {}, "trading": {}, "params": {}}
        for name, value in changes.items():
            root, _, inner = resolve_name(name, paths, self.name).partition(".")
            groups[root][inner] = value
        params = {key: self._literal(key, value) for key, value in groups["params"].items()}
        return replace(
            self,
            signal=replace_paths(self.signal, groups["signal"], self.name),
            trading=replace_paths(self.trading, groups["trading"], self.name),
            params={**self.params, **params},
        )

    def with_seed(self, seed: int) -> "Plugin":
        """Set every `seed` field that is at 0, so that a seed which an author chose stays."""
        return self.with_params(
            {
                path: seed
                for path, (value, _) in self.parameters().items()
                if seed and path.endswith(".seed") and value == 0
            }
        )

    def record(self) -> dict[str, Any]:
        """The parameters as result.json holds them."""
        if self.signal is None:
            return {"signal": plain(self.params), "trading": {}}
        record = {"signal": plain(self.signal), "trading": plain(self.trading)}
        return record | ({"backtrader": plain(self.params)} if self.params else {})

    def _literal(self, key: str, value: Any) -> Any:
        """backtrader's params have no types, so text is read as the default suggests."""
        default = self.params[key]
        if not isinstance(value, str) or isinstance(default, str | BaseModel):
            return value
        try:
            return ast.literal_eval(value.capitalize() if value.isalpha() else value)
        except (ValueError, SyntaxError):
            if default is None:
                return value
            raise InputError(
                f"{self.name}: {key}={value} is not a value like its default, {default!r}."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        values = [getattr(self, item.name) for item in fields(self)]
        if self.source is None:
            return Plugin, tuple(values)
        # A file's classes are pickled as names, which mean something only once its text has run.
        from joblib.externals.loky.backend.reduction import dumps

        return _restore, (self.source, bytes(dumps(values)))


def _restore(source: Source, values: bytes) -> Plugin:
    source.module()
    return Plugin(*pickle.loads(values))
