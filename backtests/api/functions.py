"""What `import backtests` offers. Nothing is written until a result's `save`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from backtests.api.results import Comparison, Discovery, Result, StudyResult, SweepResult
from backtests.core.errors import InputError, no_exit
from backtests.core.records import Forecast, Metrics
from backtests.core.settings import DiscoverySettings, Settings, SignalSettings, SweepSettings
from backtests.daily.forecast import forecast
from backtests.daily.holdings import Holdings
from backtests.engine.engine import Engine
from backtests.engine.metrics import metrics_of
from backtests.running.contract import checks
from backtests.running.measuring import measure
from backtests.search.comparing import measure_comparison
from backtests.search.discovery.discovering import discover_rules
from backtests.search.given import GivenSignals
from backtests.search.sweeping import measure_sweep
from backtests.store import journal
from backtests.studies.catalogue import find_study
from feeds.settings import taking


@no_exit()
@taking(Settings)
def backtest(strategy: Any, data: Any = None, **options: Any) -> Result:
    """Run a strategy and judge it.

    `strategy` is a name, a path, a signal, a class or a table of weights; `data` is a ticker, a
    path or a DataFrame.
    Raises `InputError` for bad input, and `LookAheadError` if the strategy uses the future.

    Example:
        from backtests import backtest
        print(backtest("sma_cross", "MSFT", params={"fast": 10}, start="2005-01-01").verdict)
    """
    measured = measure(strategy, data, Settings.checked(options))
    return Result.of(measured.result if measured.settings.quick else measured.judged())


@no_exit()
@taking(SweepSettings)
def sweep(strategy: Any, data: Any = None, **options: Any) -> SweepResult:
    """Search a grid of parameters, and judge the choice that could have been made at the time.

    `strategy` and `data` are as for `backtest`. Each value of `params` is text as on the command
    line, a list, a range, or a single value that fixes the parameter.

    Example:
        from backtests import sweep
        print(sweep("sma_cross", "MSFT", params={"fast": "5:50:5"}, quick=True).table)
    """
    measured = measure_sweep(strategy, data, SweepSettings.checked(options))
    result = measured.result if measured.settings.quick else measured.judged()
    measured.workers.discard()
    return SweepResult.of(result)


@no_exit()
@taking(DiscoverySettings)
def discover(data: Any = None, **options: Any) -> Discovery:
    """Search millions of rules in `data`, and say which of them luck cannot explain.

    `data` is as for `backtest`. `save` writes each of the result's `rules` as a plugin.

    Example:
        from backtests import discover
        found = discover("MSFT", depth=1, reruns=19)
        print(found.verdict, found.rules[0].text, found.rules[0].p_adjusted)
    """
    record, workers = discover_rules(data, DiscoverySettings.checked(options))
    workers.discard()
    return Discovery.of(record)


@no_exit()
@taking(Settings)
def compare(strategies: Any = None, data: Any = None, **options: Any) -> Comparison:
    """Run each strategy on each ticker of `data`, over one window a ticker, and judge them all.

    `strategies` is a list, or a dict by label; by default, the five mined models and `logistic`. A
    cell that fails is reported in its place. If all fail, the first error is raised.

    Example:
        from backtests import compare
        print(compare(["sma_cross", "filter_rule"], ["MSFT", "IBM"], quick=True).table)
    """
    return Comparison.of(measure_comparison(strategies, data, Settings.checked(options)).judged())


@no_exit()
@taking(Settings)
def next_order(
    strategy: Any,
    data: Any = None,
    *,
    holdings: Holdings | None = None,
    symbols: Mapping[str, str] | None = None,
    record: bool = False,
    **options: Any,
) -> Forecast:
    """What `strategy` would do at the open after `data`, by the rules that a backtest follows.

    `holdings` is a file or a dict of shares by ticker, with money under `CASH`. Without it the
    orders are for the backtest's own account. `symbols` has the ticker for each name or ISIN that
    the broker spells otherwise. With `record`, the forecast joins the journal.

    Example:
        from backtests import next_order
        print(next_order("sma_cross", "MSFT", holdings={"CASH": 5000}, end="2013-03-01").orders)
    """
    made = forecast(strategy, data, Settings.checked(options), holdings, symbols or {})
    if record:
        journal.append(made)
    return made


@no_exit()
@taking(Settings)
def check(strategy: Any, data: Any = None, **options: Any) -> list[str]:
    """Test the contract of `strategy`. Returns what passed, or raises at the first failure.

    Prices are simulated unless `data` or `ticker` is given.

    Example:
        from backtests import check
        print(check("sma_cross"))
    """
    return list(checks(strategy, data, Settings.checked(options)))


def mine(study: str, data: Any = None, **options: Any) -> StudyResult:
    """Run the named `study` on `data`: a file, a folder, a DataFrame or tickers.

    `options` are the study's parameters, `labels`, `seed`, and the options of `load_market`.

    Example:
        from backtests import mine
        print(mine("points", "MSFT", count=10).headline)
    """
    return StudyResult.of(find_study(study)(data, **options))


@taking(SignalSettings)
def score_signals(signals: Any, data: Any = None, **options: Any) -> pd.DataFrame:
    """Total return, Sharpe ratio, deepest drawdown and trades for each of many given signals.

    `signals` is a DataFrame or an array of dates x signals, for the one ticker of `data`. Row t is
    the target known at the close of t. All share one window, from the latest first target or
    `start`. `params` sets trading rules. Nothing is checked for look-ahead or luck.

    Example:
        from backtests import score_signals
        from feeds import load_market
        bars = load_market("MSFT").bars()
        score_signals(bars[["close"]] > bars[["close"]].shift(20), bars, commission_bps=1)
    """
    return GivenSignals(signals, data, SignalSettings.checked(options)).scores()


@dataclass(frozen=True)
class Traded:
    equity: pd.Series
    trades: pd.DataFrame
    metrics: Metrics


@taking(SignalSettings)
def trade_signal(signal: Any, data: Any = None, **options: Any) -> Traded:
    """Like `score_signals` for one `signal` on `data`, with its equity, trades and all metrics.

    Example:
        from backtests import trade_signal
        from feeds import load_market
        bars = load_market("MSFT").bars()
        print(trade_signal(bars.close.diff(20) > 0, bars, params={"stop_loss": 0.1}).trades)
    """
    given = GivenSignals(signal, data, SignalSettings.checked(options))
    if len(given.names) > 1:
        raise InputError("trade_signal takes one signal. Use score_signals for many.")
    account = Engine(given.window).follow(given.targets(0), given.trading).advance().account()
    equity = pd.Series(account.equity, given.window.index, name="equity", copy=False)
    return Traded(equity, account.trade_table(), metrics_of(account))
