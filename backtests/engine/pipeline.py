"""One pass from bars to an account: the unit that the luck test and the guard repeat."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from backtests.core.text import stamp
from backtests.engine.account import Account
from backtests.engine.compiled import run_targets
from backtests.engine.reference import OrderLog, WarmingUp, run_backtrader
from backtests.engine.window import Terms, Window
from backtests.workers import Workers
from feeds.errors import InputError
from feeds.market import Market
from signals.model import Model
from signals.targets import Targets, compute_targets, joined_targets, ticker_part
from strategies.buy_and_hold import BuyAndHold
from strategies.core.plugins.plugin import Plugin
from strategies.core.trading.inputs import first_target, holdable
from strategies.core.trading.settings import Trading

MOST_BACKTRADER_BARS = 100_000
_PROBE_BARS = 5000


class NoTargets(InputError):
    """The bars ran out before the strategy had anything to say."""


@dataclass(frozen=True, eq=False)
class Run:
    """`targets` is None for a plain backtrader strategy, and `orders` for the compiled engine."""

    account: Account
    targets: Targets | None
    orders: OrderLog | None = None


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Everything about a run but its prices."""

    plugin: Plugin
    terms: Terms
    start: pd.Timestamp | None = None
    engine: str = "compiled"
    sizer: Any = None

    def __call__(
        self, market: Market, keep_walks: bool = False, workers: Workers | None = None
    ) -> Run:
        """`workers` share out the tickers of a model, which is where the time goes."""
        signal = self.plugin.signal
        if workers and isinstance(signal, Model) and len(market.tickers) > 1:
            parts = workers.map(partial(self._ticker_part, market, keep_walks), market.tickers)
            return self.trade(market, joined_targets(market, parts))
        targets = None if signal is None else compute_targets(signal, market, keep_walks)
        return self.trade(market, targets)

    def _ticker_part(self, market: Market, keep_walk: bool, ticker: str) -> Any:
        # A method, so that the whole plugin travels to a worker, with its source.
        return ticker_part(cast(Model, self.plugin.signal), market, keep_walk, ticker)

    def trade(self, market: Market, targets: Targets | None) -> Run:
        first = 0 if targets is None else first_target(targets, self.plugin.trading)
        if first is None or first >= len(market) - 1:
            raise self._too_few_bars(market, first)
        window = Window(market, max(first, self._start_row(market)), self.terms)
        if targets is not None and self.engine == "compiled" and self.plugin.compilable:
            return Run(run_targets(window, targets, self.plugin.trading), targets)
        try:
            account, orders = run_backtrader(self.plugin, window, targets, self.sizer)
        except WarmingUp as warming:
            raise self._too_few_bars(market, warming.bars_needed) from None
        if len(account.window) < 2:
            raise self._too_few_bars(market, account.window.start)
        return Run(account, targets, orders)

    def fastest(self) -> "Pipeline":
        return replace(self, engine="compiled" if self.plugin.compilable else "backtrader")

    def _start_row(self, market: Market) -> int:
        start = self.start or self.plugin.first_unseen_day
        row = 0 if start is None else int(market.index.searchsorted(start))
        if row >= len(market) - 1:
            cause, remedy = f"--start {stamp(start)}", "Use an earlier --start."
            if self.start is None:
                cause = f"known_from={stamp(self.plugin.known_from)}"
                remedy = "Wait for later prices; or give an earlier --start, which proves nothing."
            raise InputError(
                f"{cause} leaves nothing to trade: the bars end on {stamp(market.index[-1])}. "
                f"{remedy}"
            )
        if market.members is not None:
            row = max(row, min(int(holdable(market).any(axis=1).argmax()), len(market) - 2))
        return row

    def _too_few_bars(self, market: Market, warm_up: int | None) -> NoTargets:
        bars = int(market.has_bar.sum(axis=0).max())
        who = market.tickers[0] if len(market.tickers) == 1 else "The longest ticker"
        warm_up = self._warm_up(market) if warm_up is None else warm_up
        if warm_up is None or warm_up + 2 <= bars:
            return NoTargets(
                f"{self.plugin.name} gave no target on any of the {bars:,} bars: it returned only "
                "NaN. Check the columns that it reads, or use more history."
            )
        return NoTargets(
            f"{who} has {bars:,} bars; {self.plugin.name} needs at least {warm_up + 2:,}. "
            "Use more history, a later --end, or a shorter warm-up with --param."
        )

    def _warm_up(self, market: Market) -> int | None:
        """A signal that does not state its warm-up shows it on a longer, simulated market."""
        from feeds.simulator import simulate_market

        signal = self.plugin.signal
        if signal is None or signal.bars_needed() is not None:
            return signal.bars_needed() if signal else None
        with suppress(Exception):  # it may need columns or dates that only the real bars have
            probe = simulate_market(_PROBE_BARS, min(len(market.tickers), 5))
            return first_target(compute_targets(signal, probe), self.plugin.trading)
        return None


def choose_engine(plugin: Plugin, market: Market, asked: str | None) -> str:
    if asked == "compiled" and not plugin.compilable:
        raise InputError(
            f"{plugin.name} has backtrader methods of its own, which the compiled engine cannot "
            "run. Leave out --engine."
        )
    large = plugin.compilable and market.has_bar.sum() > MOST_BACKTRADER_BARS
    return asked or ("compiled" if large else "backtrader")


def buy_and_hold(window: Window) -> Account:
    """The `buy_and_hold` strategy, on the same dates, costs and engine.

    Members are held in equal parts, which are evened out whenever their number changes.
    """
    members = window.market.members
    if members is not None and not members.all():
        held = holdable(window.market)
        parts = held / np.maximum(held.sum(axis=1, keepdims=True), 1)
        return run_targets(window, Targets(parts, 1.0), Trading())
    listed = np.logical_or.accumulate(window.market.has_bar, axis=0)
    tradable = window.market.has_bar[window.start + 1 :].any(axis=0)
    targets = Targets(np.where(listed, 1.0, np.nan), 1 / tradable.sum())
    return run_targets(window, targets, BuyAndHold.trading)
