"""The checks that every strategy should pass."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backtests.core.progress import SILENT, Progress, hushed
from backtests.core.settings import Settings
from backtests.core.text import counted
from backtests.engine.pipeline import NoTargets, Pipeline, Run
from backtests.evidence.cuts import THOROUGH, Depth
from backtests.evidence.guard import guard
from backtests.running.preparation import market_for, pipeline_for, plugin_for
from feeds.errors import InputError
from feeds.market import BAR_COLUMNS, Market
from feeds.simulator import simulate_market
from signals.base import BaseSignal
from strategies.core.trading.playbook import Untradable

_SIMULATED_BARS, _SIMULATED_TICKERS = 1200, 8


def checks(
    strategy: Any,
    data: Any,
    settings: Settings,
    progress: Progress = SILENT,
    depth: Depth = THOROUGH,
) -> Iterator[str]:
    plugin = plugin_for(strategy, settings)
    if data is None and settings.ticker is None:
        tickers = _SIMULATED_TICKERS if any(one.sees_all_tickers for one in plugin.signals) else 1
        warm_up = max((one.bars_needed() or 0 for one in plugin.signals), default=0)
        bars = max(_SIMULATED_BARS, 2 * warm_up)
        # Trends give most strategies something to trade, and so something to check.
        data = simulate_market(bars, tickers, pattern="trend", strength=0.003)
    market = market_for(data, settings)
    pipeline = pipeline_for(plugin, market, settings).fastest()

    with hushed(), progress.task("Running"):
        run = pipeline(market, keep_walks=True)
    yield f"runs on {market.source}: {counted(len(run.account.trades), 'trade')}"
    with progress.task("Checking for look-ahead"):
        cuts = guard(pipeline, market, run, depth)
    if not len(run.account.trades):
        raise InputError(
            f"{plugin.name} never traded on these prices, so there is too little to check. "
            "Give it prices that it trades on, with --data or --ticker."
        )
    yield f"no look-ahead: the past stayed the same at {counted(cuts, 'cut')}"
    with hushed():
        _check_repeatable(pipeline, market, run)
    yield "repeatable"
    for signal in plugin.signals:
        with hushed():
            _check_inputs_untouched(signal, market)
        yield "leaves its inputs untouched"
    for label, odd in _odd_markets(market).items():
        with progress.task(f"Trying {label}"), hushed():
            _survives(pipeline, odd, label)
        yield f"survives {label}"


def _check_repeatable(pipeline: Pipeline, market: Market, run: Run) -> None:
    if not np.allclose(pipeline(market).account.equity, run.account.equity, rtol=1e-12, atol=0):
        raise InputError(
            f"{pipeline.plugin.name} gave two different results on the same prices. "
            "Seed its randomness, and keep no state between runs."
        )


def _check_inputs_untouched(signal: BaseSignal, market: Market) -> None:
    for method, fresh in signal.fresh().readers(market):
        given, original = fresh(), fresh()
        method(given)
        if not all(map(pd.DataFrame.equals, _tables(given), _tables(original))):
            raise InputError(
                f"{method.__qualname__} changes the bars that it is given. "
                "Use local variables, or start with `.copy()`."
            )


def _tables(given: Any) -> list[pd.DataFrame]:
    return (
        [given]
        if isinstance(given, pd.DataFrame)
        else [one for one in vars(given).values() if isinstance(one, pd.DataFrame)]
    )


def _odd_markets(market: Market) -> dict[str, Market]:
    def with_prices(prices: np.ndarray) -> Market:
        arrays: dict[str, Any] = dict.fromkeys(BAR_COLUMNS[:4], prices)
        return replace(market, **arrays)

    present = np.where(market.has_bar, 1.0, np.nan)
    rising = 100 * np.exp(np.linspace(0, min(len(market) / 500, 20), len(market)))[:, None]
    return {
        "flat prices": with_prices(100 * present),
        "zero volume": replace(market, volume=0 * present),
        "closes alone": replace(
            with_prices(market.close), true_open=np.zeros_like(market.true_open)
        ),
        "prices that only rise (one class to learn)": with_prices(rising * present),
    }


def _survives(pipeline: Pipeline, market: Market, label: str) -> None:
    try:
        pipeline(market)
    except (NoTargets, Untradable):
        pass  # declining to trade such prices is fine
    except Exception as error:
        error.add_note(f"This happened on {label}.")
        raise
