"""The strategies and markets of a comparison. One that cannot be had is a `Failure`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backtests.core.errors import InputError, LookAheadError, no_exit, traceback_from_the_plugin
from backtests.core.settings import Settings
from backtests.core.text import counted
from backtests.running.preparation import market_for, params_in
from feeds.market import Market
from feeds.options import for_each_name, parse_names
from strategies.core.plugins.discovery import load_plugin
from strategies.core.plugins.plugin import Plugin

DEFAULT_MODELS = ("bias_tree", "filter_tree", "bp_net", "fuzzy_ts", "mmdr", "logistic")


@dataclass(frozen=True)
class Failure:
    error: Exception
    trace: str | None  # of an error in a plugin's own code; it would not survive the trip home

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        expected = isinstance(error, InputError | LookAheadError)
        return cls(error, None if expected else traceback_from_the_plugin(error))

    def __str__(self) -> str:
        return f"{type(self.error).__name__}: {self.error}" if self.trace else str(self.error)


@dataclass(frozen=True)
class Entrant:
    plugin: Plugin
    params: dict[str, Any]  # those of `--param` that are its own


def entrants_of(strategies: Any, settings: Settings) -> dict[str, Entrant | Failure]:
    """By label. A mistyped name or parameter is raised; an error in a plugin's code is kept."""
    plugins: dict[str, Plugin | Failure] = {}
    for label, strategy in _labelled(strategies):
        try:
            with no_exit():
                plugin: Plugin | Failure = load_plugin(strategy, settings).with_seed(settings.seed)
        except InputError:
            raise
        except Exception as error:
            plugin = Failure.of(error)
        name = label or (plugin.name if isinstance(plugin, Plugin) else Path(str(strategy)).stem)
        plugins[unused(name, plugins, " ({})")] = plugin
    loaded = {label: plugin for label, plugin in plugins.items() if isinstance(plugin, Plugin)}
    params = _shared_out(params_in(settings), loaded)
    return {
        label: Entrant(plugin.with_params(params[label]), params[label])
        if isinstance(plugin, Plugin)
        else plugin
        for label, plugin in plugins.items()
    }


def _labelled(strategies: Any) -> list[tuple[str | None, Any]]:
    given: list[tuple[str | None, Any]] = []
    if isinstance(strategies, Mapping):
        given = [(str(label), strategy) for label, strategy in strategies.items()]
    else:
        items = DEFAULT_MODELS if strategies is None else strategies
        for item in items if isinstance(items, list | tuple) else [items]:
            for strategy in _split(item):
                if (None, strategy) not in given:
                    given.append((None, strategy))
    if not given:
        raise InputError("Name the strategies to compare, as in --strategy bias_tree,sma_cross.")
    return given


def _split(item: Any) -> list[Any]:
    if not isinstance(item, str) or os.path.isfile(item):  # noqa: PTH113 (a long name is no error)
        return [item]
    return [name.strip() for name in item.split(",") if name.strip()]


def _shared_out(params: Mapping[str, Any], plugins: dict[str, Plugin]) -> dict[str, dict[str, Any]]:
    """A parameter goes to every strategy that has it, or to one if written STRATEGY.NAME."""
    shares: dict[str, dict[str, Any]] = {label: {} for label in plugins}
    for name, value in sorted(
        params.items(), key=lambda item: item[0].partition(".")[0] in plugins
    ):
        owner, _, rest = name.partition(".")
        if owner in plugins and rest:
            shares[owner][rest] = value
            continue
        owners = [
            label
            for label, plugin in plugins.items()
            if any(f".{path}".endswith(f".{name}") for path in plugin.parameters())
        ]
        for label in owners or list(plugins)[:1]:  # with no owner, the first one says so
            shares[label][name] = value
    return shares


def markets_of(data: Any, settings: Settings, together: bool) -> dict[str, Market | Failure]:
    """A market for each ticker, or one for all if they are traded `together`."""
    names = parse_names(data if names_tickers(data) else settings.ticker)
    if together or len(names) < 2:
        market = market_for(data, settings)
        if len(market.tickers) == 1:
            return {market.tickers[0]: market}
        if together:
            return {counted(len(market.tickers), "ticker"): market}
        return {ticker: market.select([ticker]) for ticker in market.tickers}
    markets: dict[str, Market | Failure] = {}
    unwanted = {name.upper() for name in parse_names(settings.exclude)}
    for name in (name for name in names if name.upper() not in unwanted):
        try:
            market = market_for(None if names_tickers(data) else data, for_ticker(settings, name))
            markets[market.tickers[0]] = market
        except InputError as error:
            markets[name] = Failure.of(error)
    if not markets:
        raise InputError("--exclude leaves no ticker to compare.")
    return markets


def names_tickers(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return all(map(names_tickers, data))
    return isinstance(data, str) and not os.path.exists(data)  # noqa: PTH110


def for_ticker(settings: Settings, ticker: str) -> Settings:
    splits = [settings.split] if isinstance(settings.split, str) else settings.split
    own = [
        split
        for split in splits
        if ":" not in split or split.upper().startswith(f"{ticker.upper()}:")
    ]
    others = {name.upper() for name in parse_names(settings.ticker)} - {ticker.upper()}
    timezone, currency = (
        [
            f"{name}={one}".lstrip("=")
            for name, one in for_each_name(given).items()
            if name not in others
        ]
        for given in (settings.timezone, settings.currency)
    )
    return settings.but(ticker=ticker, exclude=(), split=own, timezone=timezone, currency=currency)


def unused(name: str, taken: Iterable[str], suffix: str) -> str:
    """Case is ignored, as some file systems ignore it."""
    lowered, found, count = {other.lower() for other in taken}, name, 1
    while found.lower() in lowered:
        count += 1
        found = name + suffix.format(count)
    return found
