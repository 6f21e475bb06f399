"""A strategy with its parameters set: a signal that the rules trade, or a backtrader class."""

import ast
import inspect
import operator
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from types import CodeType
from typing import Any

import backtrader as bt
import cloudpickle
import pandas as pd
from pydantic import BaseModel

from feeds.errors import InputError
from feeds.market import Market
from feeds.options import parse_date
from signals.base import BaseSignal
from signals.targets import Spread, Targets
from strategies.core.plugins.parameters import plain, replace_paths, resolve_name, walk_fields
from strategies.core.plugins.reach import reachable
from strategies.core.plugins.script_settings import OF_THE_BROKER, WATCHERS, Setting
from strategies.core.plugins.source import Source, seeded
from strategies.core.trading.playbook import first_target
from strategies.core.trading.settings import Trading
from strategies.core.trading.strategy import SignalStrategy, Venue

_PROBE_BARS = 5000
_OF_SIGNALS = ("signals", "_accumulate", "_concurrent")  # a Cerebro with signals sets them itself


class WarmingUp(Exception):
    """The bars ran out before a strategy's indicators were ready. It holds how many they need."""


@dataclass(frozen=True)
class Plugin:
    """A plain backtrader strategy: it has only `params`, and sends its own orders."""

    name: str
    description: str
    strategy: type[bt.Strategy]
    signal: Any = None
    trading: Trading = Trading()  # noqa: RUF009
    params: Mapping[str, Any] = field(default_factory=dict)
    spec: str | None = None  # what `--strategy` would take; None for an object made in Python
    source: Source | None = None  # a user's file, which travels to workers
    source_sha256: str | None = None
    seed: int = 0

    compilable = False  # whether `signal` and `trading` describe it wholly

    @property
    def signals(self) -> tuple[BaseSignal, ...]:
        return ()

    def targets(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Any:
        return None

    def first_row(self, targets: Any) -> int | None:
        """On which it can trade, as far as is known before it has run."""
        return 0

    def bars_needed(self, tickers: int) -> int | None:
        return None

    @property
    def settings(self) -> list[Setting]:
        """Of the script that it comes from, but for those that are of another strategy."""
        if not self.source or self.signals:
            return []
        others = [one for kind, one in added_by(self.source) if kind is not self.strategy]
        return [one for one in self.source.script.settings if one not in others]

    def set_up(self, cerebro: bt.Cerebro, resamples: bool) -> None:
        """As its script would. Observers and analyzers take time, so it gets them if it looks."""
        is_watched = self._looks_at_observers
        cerebro.p.stdstats = is_watched
        cerebro.p.cheat_on_open = self.strategy.next_open is not bt.Strategy.next_open
        names, feeds = vars(self.source.module()) if self.source else {}, list(cerebro.datas)
        called = self.source.script.feed_names if self.source else []
        if len(called) == len(feeds) == 1 and called[0]:  # of several, one could not tell which
            feeds[0]._name = called[0]
            cerebro.datasbyname[called[0]] = cerebro.datasbyname.pop(feeds[0].p.name)
        for setting in (one for one in self.settings if one.taken):
            method, (given, named) = setting.method, setting.values(names)
            if method == "Cerebro":
                vars(cerebro.p).update(named)
            elif method == "resampledata":
                for feed in feeds * resamples:
                    name = {"name": f"{feed._name}_resampled"}
                    cerebro.resampledata(
                        feed, **(name | named if len(feeds) == 1 else named | name)
                    )
            elif method != "addstrategy" and (is_watched or method not in WATCHERS):
                owner = cerebro.broker if method in OF_THE_BROKER else cerebro
                getattr(owner, method)(*given, **named)
        if self.source:  # a class may use the script's globals for these
            names |= dict.fromkeys(self.source.script.cerebros, cerebro)
            names |= dict(zip(self.source.script.feeds, cerebro.datas, strict=False))

    @cached_property
    def _looks_at_observers(self) -> bool:
        codes = (thing for _, thing in reachable(self.strategy) if isinstance(thing, CodeType))
        return any({"stats", "observers", "analyzers"} & set(code.co_names) for code in codes)

    def run_in(self, cerebro: bt.Cerebro, venue: Venue, targets: Any) -> None:
        has_bar = venue.market.has_bar
        waited = has_bar[: venue.start, has_bar.any(axis=0).argmax()].sum()
        cerebro.addanalyzer(_Starter, bars=int(waited) + 1, _name="starter")
        if cerebro.signals and issubclass(self.strategy, bt.SignalStrategy):
            own = {name: value for name, value in self.params.items() if name not in _OF_SIGNALS}
            cerebro.signal_strategy(self.strategy, **own)
        else:
            cerebro.signals = []
            added = added_by(self.source) if self.source else []
            names = vars(self.source.module()) if self.source else {}
            given = [one.values(names)[0][1:] for kind, one in added if kind is self.strategy]
            cerebro.addstrategy(self.strategy, *next(iter(given), ()), **self.params)
        self._run(cerebro)

    def _run(self, cerebro: bt.Cerebro) -> None:
        """From where its file left the random generators, if it seeded them."""
        with seeded(self.seed, self.source.module().__random_states__ if self.source else None):
            cerebro.run()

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
        return {f"params.{name}": (value, "") for name, value in self.params.items()}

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
        return replace(self, seed=seed).with_params(
            {
                path: seed
                for path, (value, _) in self.parameters().items()
                if seed and path.endswith(".seed") and value == 0
            }
        )

    def record(self) -> dict[str, Any]:
        """The parameters as result.json holds them."""
        return {"signal": plain(self.params), "trading": {}}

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
            return type(self), tuple(values)
        # A file's classes are pickled as names, which mean something only once its text has run.
        return _restore, (type(self), self.source, cloudpickle.dumps(values))


class SignalPlugin(Plugin):
    """A signal and its trading rules, in a `SignalStrategy`."""

    @cached_property
    def compilable(self) -> bool:  # type: ignore[override]
        own_classes = [kind for kind in self.strategy.__mro__ if kind not in SignalStrategy.__mro__]
        return not any(
            inspect.isfunction(value) and hasattr(SignalStrategy, name)
            for kind in own_classes
            for name, value in vars(kind).items()
        )

    @property
    def signals(self) -> tuple[BaseSignal, ...]:
        return (self.signal,)

    def targets(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Targets:
        return self.signal.targets_on(
            market, keep_walks, lambda task, items: spread(partial(self._carry_out, task), items)
        )

    def _carry_out(self, task: Callable[[Any], Any], item: Any) -> Any:
        """A method, so that the plugin's source reaches a worker ahead of the task."""
        return task(item)

    def first_row(self, targets: Targets) -> int | None:
        return first_target(targets, self.trading)

    def bars_needed(self, tickers: int) -> int | None:
        """A signal that does not state its warm-up shows it on a long, simulated market."""
        from feeds.simulator import simulate_market

        if (stated := self.signal.bars_needed()) is None:
            with suppress(Exception):  # it may need columns or dates that only the real bars have
                return self.first_row(self.targets(simulate_market(_PROBE_BARS, min(tickers, 5))))
        return stated

    def set_up(self, cerebro: bt.Cerebro, resamples: bool) -> None:
        cerebro.p.stdstats = not self.compilable and self._looks_at_observers

    def run_in(self, cerebro: bt.Cerebro, venue: Venue, targets: Targets) -> None:
        prepared = self.signal, self.trading, venue, targets
        cerebro.addstrategy(self.strategy, prepared=prepared, **self.params)
        self._run(cerebro)

    def parameters(self) -> dict[str, tuple[Any, str]]:
        own = (*walk_fields(self.signal, "signal"), *walk_fields(self.trading, "trading"))
        return super().parameters() | {path: (value, text) for path, value, text in own}

    def record(self) -> dict[str, Any]:
        record = {"signal": plain(self.signal), "trading": plain(self.trading)}
        return record | ({"backtrader": plain(self.params)} if self.params else {})


class _Starter(bt.Analyzer):
    """Keeps a plain strategy in `prenext` until the window starts, and notes when it leaves."""

    params = (("bars", 0),)
    first_bar: int | None = None

    def start(self) -> None:
        periods, feeds = self.strategy._minperiods, self.strategy.datas
        # backtrader's own complaint about too few bars is an IndexError.
        lengths = (feed.buflen() or period for period, feed in zip(periods, feeds, strict=True))
        if any(map(operator.gt, periods, lengths)):  # a feed that is not preloaded has none yet
            raise WarmingUp(max(periods) - 1)
        periods[0] = max(periods[0], self.p.bars)

    def nextstart(self) -> None:
        if self.first_bar is None:
            self.first_bar = len(self.strategy) - 1


def ready_on(cerebro: bt.Cerebro) -> int | None:
    """The row of a plain strategy's first `next`, once it has run."""
    return cerebro.runningstrats[0].analyzers.starter.first_bar


def added_by(source: Source) -> list[tuple[Any, Setting]]:
    """The classes that a script plainly adds to its Cerebro."""
    added = (one for one in source.script.settings if one.taken and one.method == "addstrategy")
    return [(one.values(vars(source.module()))[0][0], one) for one in added]


def _restore(kind: type[Plugin], source: Source, values: bytes) -> Plugin:
    source.module()
    return kind(*pickle.loads(values))
