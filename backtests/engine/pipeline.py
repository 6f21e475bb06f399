"""One pass from bars to an account: the unit that the luck test and the guard repeat."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from backtests.core.progress import hushed
from backtests.core.text import stamp
from backtests.engine.account import Account
from backtests.engine.cerebro import BacktraderJob, BacktraderRun
from backtests.engine.engine import Engine
from backtests.engine.plan import Plan
from backtests.engine.window import Terms, Window
from feeds.errors import InputError
from feeds.intervals import Interval
from feeds.market import Market
from signals.targets import Spread, Targets
from strategies.core.plugins.plugin import Plugin, WarmingUp
from strategies.core.trading.inputs import holdable


class NoTargets(InputError):
    """The bars ran out before the strategy had anything to say."""


@dataclass(frozen=True, eq=False)
class Run:
    """`targets` is None for a strategy that sends its own orders, and `log` outside backtrader."""

    account: Account
    targets: Targets | None
    plan: Callable[[], Plan]
    log: BacktraderRun | None = None


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Everything about a run but its prices."""

    plugin: Plugin
    terms: Terms
    start: pd.Timestamp | None = None
    engine: str = "compiled"
    sizer: Any = None
    intervals: tuple[Interval, ...] = ()

    def __call__(self, market: Market, keep_walks: bool = False, spread: Spread = map) -> Run:
        """`spread` shares out the tickers of a model, which is where the time goes."""
        return self.trade(market, self.plugin.targets(market, keep_walks, spread))

    def trade(self, market: Market, targets: Targets | None) -> Run:
        first = self.plugin.first_row(targets)
        if first is None or first >= len(market) - 1:
            raise self._too_few_bars(market, first)
        window = Window(market, max(first, self._start_row(market)), self.terms)
        if targets and self.engine == "compiled" and self.plugin.compilable:
            engine = Engine(window).follow(targets, self.plugin.trading).advance()
            return Run(engine.account(), targets, engine.plan)
        try:
            log = BacktraderJob(self.plugin, window, targets, self.sizer, self.intervals).run()
        except WarmingUp as warming:
            raise self._too_few_bars(market, warming.args[0]) from None
        if len(log.account.window) < 2:
            raise self._too_few_bars(market, log.account.window.start)
        return Run(log.account, targets, partial(self._plan, window, targets, log), log)

    def fastest(self) -> "Pipeline":
        return replace(self, engine="compiled" if self.plugin.compilable else "backtrader")

    def _plan(self, window: Window, targets: Targets | None, log: BacktraderRun) -> Plan:
        if self.plugin.compilable:
            return self.fastest().trade(window.market, targets).plan()
        with hushed():
            return log.plan()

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
        counts = market.has_bar.sum(axis=0)  # backtrader waits for every feed
        bars = int(counts.max() if self.plugin.signals else counts[counts > 0].min())
        which = "longest" if self.plugin.signals else "shortest"
        who = market.tickers[0] if len(market.tickers) == 1 else f"The {which} ticker"
        warm_up = self.plugin.bars_needed(len(market.tickers)) if warm_up is None else warm_up
        if warm_up is None or warm_up + 2 <= bars:
            return NoTargets(
                f"{self.plugin.name} gave no target on any of the {bars:,} bars: it returned only "
                "NaN. Check the columns that it reads, or use more history."
            )
        return NoTargets(
            f"{who} has {bars:,} bars; {self.plugin.name} needs at least {warm_up + 2:,}. "
            "Use more history, a later --end, or a shorter warm-up with --param."
        )
