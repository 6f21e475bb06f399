"""Trades signals that were made elsewhere. They cannot be checked for look-ahead or luck."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from backtests.core.errors import InputError
from backtests.core.records import Metrics
from backtests.core.settings import Options, checked
from backtests.engine.compiled import run_changes
from backtests.engine.metrics import metrics_of
from backtests.engine.window import Window
from backtests.running.preparation import market_for, params_in, start_for, terms_for
from backtests.search.scores import figure_table, score_changes
from signals.outputs import as_targets
from signals.targets import Targets
from strategies.core.plugins.parameters import with_fields
from strategies.core.trading.inputs import changes_of, first_target
from strategies.core.trading.rules import Changes
from strategies.core.trading.settings import Trading

_BATCH_CELLS = 500_000


@dataclass(frozen=True)
class Traded:
    equity: pd.Series
    trades: pd.DataFrame
    metrics: Metrics


def score_signals(signals: Any, data: Any = None, **options: Unpack[Options]) -> pd.DataFrame:
    """Total return, Sharpe ratio, deepest drawdown and trades for each of many given signals.

    `signals` is a DataFrame or an array of dates x signals for one ticker. Row t is the target
    known at the close of t, as a `Signal` returns it. All share one window, from the latest first
    target or `start`. `params` sets trading rules. Nothing is checked for look-ahead or luck.

        score_signals(table, "MSFT", params={"stop_loss": 0.1}, commission_bps=1)
    """
    given = _Given(signals, data, checked(options))
    count, size = len(given.names), max(1, _BATCH_CELLS // len(given.window.market))
    parts = []
    for begin in range(0, count, size):
        changes = [given.changes(column) for column in range(begin, min(begin + size, count))]
        parts.append(score_changes(given.window, changes, given.trading).figures)
    return figure_table(np.concatenate(parts), given.window).set_axis(given.names)


def trade_signal(signal: Any, data: Any = None, **options: Unpack[Options]) -> Traded:
    """Like `score_signals` for one Series or array, with its equity, trades and all its metrics."""
    given = _Given(signal, data, checked(options))
    if len(given.names) > 1:
        raise InputError("trade_signal takes one signal. Use score_signals for many.")
    account = run_changes(given.window, given.changes(0), given.window.rules(given.trading))
    equity = pd.Series(account.equity, given.window.index, name="equity", copy=False)
    return Traded(equity, account.trade_table(), metrics_of(account))


class _Given:
    def __init__(self, signals: Any, data: Any, options: Options) -> None:
        market = market_for(data, options)
        if len(market.tickers) > 1:
            raise InputError("Given signals are traded on one ticker. Pick one with ticker=.")
        self.trading = with_fields(Trading(), params_in(options), "Trading")
        self.table, self.names = _aligned(signals, market.index)
        start = start_for(options)
        first = max(
            0 if start is None else int(market.index.searchsorted(start)),
            int(np.isnan(self.table).argmin(axis=0).max()) if self.table.dtype.kind == "f" else 0,
            first_target(Targets(np.zeros((1, 1)), 1.0), self.trading) or 0,
        )
        if first >= len(market) - 1:
            raise InputError("The signals start on the last bar, which leaves nothing to trade.")
        self.window = Window(market, first, terms_for(options))

    def changes(self, column: int) -> Changes:
        market = self.window.market
        weights = as_targets(
            self.table[:, column], market.index, f"The signal {self.names[column]}"
        )
        targets = Targets(weights[:, None], 1.0)
        return changes_of(targets, self.trading, market, self.window.start)


def _aligned(signals: Any, index: pd.DatetimeIndex) -> tuple[np.ndarray, pd.Index]:
    if isinstance(signals, pd.Series):
        signals = signals.to_frame()
    is_table = isinstance(signals, pd.DataFrame)
    if is_table and isinstance(signals.index, pd.DatetimeIndex) and not signals.index.equals(index):
        dates = signals.index.tz_localize(None)
        if not (dates.is_unique and dates[dates <= index[-1]].isin(index).all()):
            raise InputError("The signals have dates that the prices do not. Use the bars' index.")
        signals = signals.set_axis(dates).reindex(index)
    try:
        table = np.asarray(signals)
        table = table[:, None] if table.ndim == 1 else table
        table = np.asfortranarray(table, None if table.dtype.kind in "bif" else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The signals must be numbers or bools: {error}.") from None
    if table.ndim != 2 or len(table) != len(index) or not table.size:
        raise InputError(
            f"The signals have shape {table.shape}. Give a row for each of the {len(index):,} "
            "bars and a column for each signal."
        )
    return table, signals.columns if is_table else pd.RangeIndex(table.shape[1])
