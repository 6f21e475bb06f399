"""Turns what the user gave into a market, terms and a pipeline."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import feeds
from backtests.core.settings import AccountSettings, Settings, SignalSettings
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Contribution, Terms
from feeds.errors import InputError, did_you_mean
from feeds.intervals import Interval
from feeds.loading import read_market
from feeds.market import Market
from feeds.options import parse_names
from feeds.settings import DataOptions, flag
from strategies.core.plugins.discovery import load_plugin
from strategies.core.plugins.parameters import parse_assignments
from strategies.core.plugins.plugin import Plugin
from strategies.core.trading.costs import Costs

MOST_BACKTRADER_BARS = 100_000
_HIGHEST_RATE, _HIGHEST_PLAIN_RATE = 0.5, 0.06
# Also FRED's codes for short rates, and the closes of a rate's ticker.
_PERCENT_HEADING = re.compile(
    r"%|percent|pct|^(D?TB\d|DGS\d|DFF|EFFR|FEDFUNDS|SOFR|(adj )?close)", re.IGNORECASE
)


def prepare(strategy: Any, data: Any, settings: Settings) -> tuple[Pipeline, Market]:
    """Mistakes that need no data to find come first."""
    plugin = plugin_for(strategy, settings)
    if data is None and settings.ticker is None and plugin.signals and plugin.signal.was_given:
        data = [name for name in plugin.signal.table.columns if name.upper() != "CASH"]
    market = market_for(data, settings)
    return pipeline_for(plugin, market, settings), market


def plugin_for(strategy: Any, settings: Settings) -> Plugin:
    return load_plugin(strategy, settings).with_seed(settings.seed).with_params(params_in(settings))


def params_in(settings: SignalSettings) -> Mapping[str, Any]:
    if isinstance(params := settings.params, Mapping):
        return params
    return parse_assignments([params] if isinstance(params, str) else params)


def market_for(data: Any, options: DataOptions) -> Market:
    if data is None and options.ticker is None:
        raise InputError("Say which prices to use: --ticker MSFT, or --data FILE.")
    market = read_market(data, options)
    for name in ("impact", "max_volume_share"):
        if (
            getattr(options, name, None)
            and not (has_volume := (market.volume > 0).any(axis=0)).all()
        ):
            raise InputError(
                f"{flag(name)} needs volume, and {market.tickers[has_volume.argmin()]} has none. "
                "Use prices that have it, or leave out the flag."
            )
    return market


def pipeline_for(plugin: Plugin, market: Market, settings: Settings) -> Pipeline:
    if settings.sizer is not None and plugin.compilable:
        raise InputError(
            f"--sizer is for plain backtrader strategies. Size {plugin.name} with --param size=0.5."
        )
    intervals = tuple(map(Interval.parse, parse_names(settings.also_interval)))
    if intervals and plugin.signals:
        raise InputError(
            f"--also-interval is for plain backtrader strategies. {plugin.name} can get slower "
            "bars from `signals.on_slower_bars`."
        )
    if intervals and min(intervals) <= (own := Interval.of(market.index)):
        raise InputError(f"--also-interval must be slower than the {own} bars, as 1wk is than 1d.")
    if settings.engine == "compiled" and not plugin.compilable:
        raise InputError(
            f"{plugin.name} has backtrader methods of its own, which the compiled engine cannot "
            "run. Leave out --engine."
        )
    if market.has_outsiders and plugin.signals and not plugin.signal.sees_all_tickers:
        plugin = plugin.with_params({"trading.compound": True})  # members share what is there
    engine, start = settings.engine or "backtrader", start_for(settings)
    pipeline = Pipeline(plugin, terms_for(settings), start, engine, settings.sizer, intervals)
    is_large = market.has_bar.sum() > MOST_BACKTRADER_BARS
    return pipeline.fastest() if is_large and not settings.engine else pipeline


def start_for(options: DataOptions) -> pd.Timestamp | None:
    return None if options.start is None else feeds.parse_date(options.start, "--start")


def terms_for(settings: AccountSettings) -> Terms:
    costs = Costs(**{name: getattr(settings, name) for name in Costs.model_fields})
    paid, typed = _contribution(settings.contribute), frozenset(settings.model_fields_set)
    return Terms(settings.cash, costs, _cash_rate(settings), paid, typed)


def _contribution(given: Any) -> Contribution | None:
    if given is None:
        return None
    found = re.fullmatch(
        r"([-+]?\d{1,15}(?:\.\d\d?)?) ?/ ?(week|month|quarter|year)", str(given).strip().lower()
    )
    if not found:
        raise InputError(
            f"--contribute is {str(given)[:40]!r}. Write a plain amount and week, month, quarter "
            "or year, as in 1000/month; or -500/month to withdraw."
        )
    return Contribution(float(found[1]), found[2]) if float(found[1]) else None  # type: ignore[arg-type]


def _cash_rate(settings: AccountSettings) -> float | pd.Series:
    if isinstance(given := settings.cash_rate, pd.Series):
        return _rate_series(given, "--cash-rate")
    try:
        rate = float(str(given).removesuffix("%")) / (100 if str(given).endswith("%") else 1)
    except ValueError:
        return _rate_file(str(given), settings)
    if not -0.1 <= rate <= _HIGHEST_RATE:
        raise InputError(f"--cash-rate is {given}, but it is a yearly fraction: 3% is 0.03.")
    return rate


def _rate_file(spec: str, options: DataOptions) -> pd.Series:
    path, column = (spec, "") if Path(spec).exists() or ":" not in spec else spec.rsplit(":", 1)
    table = options.with_dates_settled(lambda form: feeds.read_table(path, date_format=form))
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
    is_fraction = re.search("fraction|decimal", str(rates.name), re.IGNORECASE)
    if highest > _HIGHEST_RATE or (_PERCENT_HEADING.search(str(rates.name)) and not is_fraction):
        return rates / 100
    is_fine = (rates.round(3) != rates).mean() > 0.5  # percent is not quoted so finely
    if highest > (0.2 if is_fine else _HIGHEST_PLAIN_RATE) and not is_fraction:
        raise InputError(
            f"{label} has rates up to {highest:g}, which could be {highest:g}% or {highest:.0%}. "
            "Say which: put the word percent or fraction in their heading."
        )
    return rates
