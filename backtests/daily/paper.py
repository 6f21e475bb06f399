"""The account of one who began to follow a strategy on a given day."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backtests.engine.account import Account
from backtests.engine.engine import Engine
from backtests.engine.window import Window
from signals.targets import Targets
from strategies.core.trading.book import OPEN
from strategies.core.trading.settings import Trading


class Paper(NamedTuple):
    window: Window
    returns: np.ndarray  # after costs; 0 on the first bar
    exposure: np.ndarray  # gross, at each close

    @classmethod
    def of(cls, account: Account) -> "Paper":
        return cls(account.window, account.returns, np.abs(account.weights).sum(axis=1))

    @classmethod
    def joining(cls, account: Account, row: int) -> "Paper":
        """At the open after the market's `row`, it buys what the backtest then holds.

        A new backtest from that row would not do: it knows nothing of stops and holding periods
        that were running, and so makes trades that were never ordered.
        """
        whole, bar = cls.of(account), row + 1 - account.window.start
        if bar <= 1:
            return whole
        window = replace(account.window, start=row)
        returns, exposure = np.r_[0.0, whole.returns[bar:]], np.r_[0.0, whole.exposure[bar:]]
        tape, fills, before = account.window.tape, account.fills, account.balance[bar - 1]
        if account.weights[bar - 1].any():
            opens = np.where(np.isnan(tape.open[bar]), tape.mark[bar], tape.open[bar])
            gaps = np.divide(opens, tape.mark[bar - 1], out=np.ones(len(opens)), where=opens > 0)
            kept = account.weights[bar - 1] * np.where(np.isfinite(gaps), gaps, 1.0)
            worth = 1 + (kept - account.weights[bar - 1]).sum()
            is_at_open = (fills["bar"] == bar) & (fills["kind"] == OPEN)
            own, paid = fills[is_at_open], account.fill_costs[is_at_open].sum() / before
            np.add.at(kept, own["ticker"], own["shares"] * own["quote"] / before)
            entering = _cost_of_buying(kept / worth, window)
            returns[1] = (1 + returns[1]) / (worth - paid) * (1 - entering) - 1
        return cls(window, returns, exposure)

    @property
    def equity(self) -> np.ndarray:
        return np.cumprod(1 + self.returns)


def holding(targets: Targets, window: Window) -> Account:
    """The account that holds these weights, with the leverage that they need."""
    gross = np.nansum(np.abs(targets.values), axis=1).max()
    trading = Trading(leverage=float(np.clip(gross, 1, 4)))
    return Engine(window).follow(targets, trading).advance().account()


def _cost_of_buying(weights: np.ndarray, window: Window) -> float:
    market = window.market.head(window.start + 2)
    targets = Targets(np.tile(weights, (len(market), 1)), 1.0)
    return float(holding(targets, replace(window, market=market)).trading_costs[1])
