"""Trades signals that were made elsewhere. They cannot be checked for look-ahead or luck."""

from typing import Any

import numpy as np
import pandas as pd

from backtests.core.errors import InputError
from backtests.core.settings import SignalSettings
from backtests.engine.metrics import figures_of
from backtests.engine.window import Window
from backtests.running.preparation import market_for, params_in, start_for, terms_for
from backtests.search.scores import score_changes
from feeds.market import Market
from signals.given import given_on_bars
from signals.outputs import as_targets
from signals.targets import Targets
from strategies.core.plugins.parameters import with_fields
from strategies.core.trading.playbook import changes_of, first_target, overlay_of
from strategies.core.trading.settings import Trading

_BATCH_CELLS = 500_000


class GivenSignals:
    def __init__(self, signals: Any, data: Any, settings: SignalSettings) -> None:
        if "extra" in settings.model_fields_set:
            raise InputError("Given signals have no use for outside series. Leave out extra=.")
        market = market_for(data, settings)
        if len(market.tickers) > 1:
            raise InputError("Given signals are traded on one ticker. Pick one with ticker=.")
        self.trading = with_fields(Trading(), params_in(settings), "Trading")
        self.table, self.names = _aligned(signals, market)
        start = start_for(settings)
        first = max(
            0 if start is None else int(market.index.searchsorted(start)),
            int(np.isnan(self.table).argmin(axis=0).max()) if self.table.dtype.kind == "f" else 0,
            first_target(Targets(np.zeros((1, 1)), 1.0), self.trading) or 0,
        )
        if first >= len(market) - 1:
            raise InputError("The signals start on the last bar, which leaves nothing to trade.")
        self.window = Window(market, first, terms_for(settings))

    def targets(self, column: int) -> Targets:
        what = f"The signal {self.names[column]}"
        return Targets(
            as_targets(self.table[:, column], self.window.market.index, what)[:, None], 1
        )

    def scores(self) -> pd.DataFrame:
        window, parts, bars = self.window, [], len(self.window) - 1
        overlay = overlay_of(self.targets(0), self.trading, window.market, window.start)
        size = max(1, _BATCH_CELLS // len(window.market))
        for begin in range(0, len(self.names), size):
            batch = map(self.targets, range(len(self.names))[begin : begin + size])
            changes = [changes_of(one, self.trading, window.market, window.start) for one in batch]
            parts.append(score_changes(window, changes, self.trading, overlay, np.array([bars])))
        tallies, trades = map(np.concatenate, zip(*parts, strict=True))
        figures = figures_of(tallies[:, 0], bars, window.bars_per_year) | {"trades": trades}
        return pd.DataFrame(figures, self.names).drop(columns="cagr")


def _aligned(signals: Any, market: Market) -> tuple[np.ndarray, pd.Index]:
    index = market.index
    if isinstance(signals, pd.Series):
        signals = signals.to_frame()
    is_table = isinstance(signals, pd.DataFrame)
    if is_table and isinstance(signals.index, pd.DatetimeIndex) and not signals.index.equals(index):
        signals = given_on_bars(signals, index, market.timezone, "The signals").reindex(index)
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
