"""Turns what the user gave into a market, terms and a pipeline."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import feeds
from backtests.core.settings import DataOptions, Options
from backtests.engine.pipeline import Pipeline, choose_engine
from backtests.engine.window import Terms
from backtests.workers import Workers
from feeds.errors import InputError, did_you_mean
from feeds.market import Market
from strategies.core.plugins.discovery import load_plugin
from strategies.core.plugins.parameters import parse_assignments
from strategies.core.plugins.plugin import Plugin
from strategies.core.trading.costs import Costs

_HIGHEST_RATE, _HIGHEST_PLAIN_RATE = 0.5, 0.2
# Also FRED's codes for short rates, and the closes of a rate's ticker.
_PERCENT_HEADING = re.compile(
    r"%|percent|pct|^(D?TB\d|DGS\d|DFF|EFFR|FEDFUNDS|SOFR|(adj )?close)", re.IGNORECASE
)


def prepare(strategy: Any, data: Any, options: Options) -> tuple[Pipeline, Market]:
    """Mistakes that need no data to find come first."""
    plugin = plugin_for(strategy, options)
    market = market_for(data, options)
    return pipeline_for(plugin, market, options), market


def plugin_for(strategy: Any, options: Options) -> Plugin:
    return load_plugin(strategy).with_seed(options["seed"]).with_params(params_in(options))


def params_in(options: Options) -> Mapping[str, Any]:
    params = options["params"]
    if isinstance(params, Mapping):
        return params
    return parse_assignments([params] if isinstance(params, str) else params)


def market_for(data: Any, options: Options) -> Market:
    if data is None and options["ticker"] is None:
        raise InputError("Say which prices to use: --ticker MSFT, or --data FILE.")
    wanted: dict[str, Any] = {name: options[name] for name in DataOptions.__annotations__}  # type: ignore[literal-required]
    return feeds.load_market(data, **wanted)


def pipeline_for(plugin: Plugin, market: Market, options: Options) -> Pipeline:
    if options["sizer"] is not None and plugin.compilable:
        raise InputError(
            f"--sizer is for plain backtrader strategies. Size {plugin.name} with --param size=0.5."
        )
    engine = choose_engine(plugin, market, options["engine"])
    return Pipeline(plugin, terms_for(options), start_for(options), engine, options["sizer"])


def start_for(options: Options) -> pd.Timestamp | None:
    return None if options["start"] is None else feeds.parse_date(options["start"], "--start")


def terms_for(options: Options) -> Terms:
    costs = Costs(**{name: options[name] for name in Costs.model_fields})  # type: ignore[literal-required]
    return Terms(options["cash"], costs, _cash_rate(options["cash_rate"]))


def workers_for(options: Options) -> Workers:
    return Workers(options["jobs"], options["scheduler"])


def _cash_rate(given: Any) -> float | pd.Series:
    if isinstance(given, pd.Series):
        return _rate_series(given, "--cash-rate")
    try:
        rate = float(str(given).removesuffix("%")) / (100 if str(given).endswith("%") else 1)
    except ValueError:
        return _rate_file(str(given))
    if not -0.1 <= rate <= _HIGHEST_RATE:
        raise InputError(f"--cash-rate is {given}, but it is a yearly fraction: 3% is 0.03.")
    return rate


def _rate_file(spec: str) -> pd.Series:
    path, column = (spec, "") if Path(spec).exists() or ":" not in spec else spec.rsplit(":", 1)
    table = feeds.read_table(path)
    numbers = table.frame.select_dtypes("number")
    names = [str(name) for name in numbers.columns]
    if column not in names and (column or len(names) != 1):
        raise InputError(
            f"--cash-rate needs one column of {path}.{did_you_mean(column, names)} "
            f"Write {path}:COLUMN, with one of: {', '.join(names[:20])}."
        )
    rates = numbers.iloc[:, names.index(column) if column else 0]
    if (text := table.unreadable.get(rates.name)) is not None:
        raise InputError(f"{path} has {text.iloc[0]!r} as a rate on line {text.index[0]}. Mend it.")
    return _rate_series(rates, path)


def _rate_series(rates: pd.Series, label: str) -> pd.Series:
    """Yearly rates, in percent if their heading says so or any is too large to be a fraction."""
    if not isinstance(rates.index, pd.DatetimeIndex):
        raise InputError(f"{label} has no dates. Give each rate the date from which it held.")
    rates = rates.dropna().sort_index()
    rates = rates[~rates.index.duplicated(keep="last")].astype(float)
    highest = rates.abs().max()
    if highest > _HIGHEST_RATE or _PERCENT_HEADING.search(str(rates.name)):
        return rates / 100
    if highest > _HIGHEST_PLAIN_RATE:
        raise InputError(
            f"{label} has rates up to {highest:g}, which could be {highest:g}% or {highest:.0%}. "
            "Write them in percent, under a heading with a % in it."
        )
    return rates
