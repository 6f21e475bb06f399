"""What a run did: equity and fills, and all that follows from them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from backtests.engine.trades import baskets_of, excursions_of, trades_of
from backtests.engine.window import Window
from signals.targets import Targets
from strategies.core.trading.book import (
    CLOSE,
    OPEN,
    REASONS,
    SESSION_END,
    STILL_OPEN,
    STOP_ORDER,
    Book,
)
from strategies.core.trading.settings import Trading


@dataclass(frozen=True, eq=False)
class Account:
    """Arrays have a row for each bar of the window. A flip is two fills."""

    window: Window
    equity: np.ndarray  # time-weighted: what the starting cash has become
    fills: np.ndarray
    book: Book  # at the last close
    trading: Trading = Trading()  # noqa: RUF009

    @cached_property
    def flows(self) -> np.ndarray:
        """What was paid in at each of the tape's `flow_bars`."""
        return self.book.flows["amount"][: len(self.window.tape.flow_bars) - 1]

    @cached_property
    def balance(self) -> np.ndarray:
        """The equity in money, with what was paid in or taken out."""
        if not len(self.flows):
            return self.equity
        paid = self.window.tape.flow_bars.searchsorted(np.arange(len(self.equity)), side="right")
        units = np.r_[1.0, self.book.flows["units"][: self.book.status[0].next_flow]]
        return self.equity * units[np.minimum(paid, len(units) - 1)]

    @cached_property
    def trades(self) -> np.ndarray:
        window = self.window
        borrow_rate = window.terms.costs.borrow_rate
        return trades_of(self.fills, window.tape.mark, window.elapsed_years, borrow_rate)

    @cached_property
    def profits(self) -> np.ndarray:
        """Of each trade. A basket's legs make one."""
        pnl = self.trades["pnl"]
        return np.bincount(baskets_of(self.trades), pnl) if self.trading.basket else pnl

    @cached_property
    def trade_ends(self) -> np.ndarray:
        """The bar after each trade's last, so that every trade lasts at least one."""
        return np.maximum(
            self.trades["exit_bar"] + self._sees_last_close, self.trades["entry_bar"] + 1
        )

    @cached_property
    def _sees_last_close(self) -> np.ndarray:
        reason, is_close = self.trades["reason"], self.trades["exit_kind"] == CLOSE
        return (reason == STILL_OPEN) | ((reason == SESSION_END) & is_close)

    @cached_property
    def exposure(self) -> float:
        """The share of bars with a position. The gap after a bar counts as half of it."""
        if self.trading.session is None:
            return self.bars_in_market / (len(self.window) - 1)
        trades = self.trades
        starts = 2 * trades["entry_bar"] + (trades["entry_kind"] == CLOSE)
        ends = 2 * trades["exit_bar"] + (trades["exit_kind"] != OPEN)
        return _covered(starts, ends) / (2 * len(self.window) - 2)

    @cached_property
    def bars_in_market(self) -> int:
        return _covered(self.trades["entry_bar"], self.trade_ends)

    @cached_property
    def weights(self) -> np.ndarray:
        """The signed part of equity in each ticker at each close, dates x tickers."""
        shares = np.zeros(self.window.tape.mark.shape)
        np.add.at(shares, (self.fills["bar"], self.fills["ticker"]), self.fills["shares"])
        np.cumsum(shares, axis=0, out=shares)
        shares *= self.window.tape.mark
        shares *= self._per_equity[:, None]
        shares[np.abs(shares) < 1e-12] = 0.0
        return shares

    @cached_property
    def shares(self) -> np.ndarray:
        """Of each ticker, at the last close."""
        totals = np.bincount(self.fills["ticker"], self.fills["shares"], self.weights.shape[1])
        return np.where(self.weights[-1] != 0, totals, 0.0)

    @cached_property
    def returns(self) -> np.ndarray:
        """Each bar's return after costs. The first bar, and any after ruin, have 0."""
        return np.r_[0.0, np.diff(self.equity) * self._over(self.equity)[:-1]]

    def per_bar(self, amounts: np.ndarray) -> np.ndarray:
        """An amount for each fill, summed by bar, as a part of the equity before that bar."""
        totals = np.bincount(self.fills["bar"], amounts, len(self.equity))
        return totals * np.r_[0.0, self._per_equity[:-1]]

    @cached_property
    def fill_costs(self) -> np.ndarray:
        """The commission, tax and slippage of each fill, in money."""
        fills = self.fills
        return fills["fee"] + fills["shares"] * (fills["price"] - fills["quote"])

    @cached_property
    def trading_costs(self) -> np.ndarray:
        """Commission, tax and slippage on each bar, as a return."""
        return self.per_bar(self.fill_costs)

    @cached_property
    def borrow_costs(self) -> np.ndarray:
        """Of shares, and of cash beyond the cash rate, as a return."""
        window, held = self.window, self.weights[:-1]
        shorts = np.r_[0.0, np.maximum(-held, 0).sum(axis=1)]
        debt = np.r_[0.0, np.maximum(held.sum(axis=1) + shorts[1:] - 1, 0)]
        spread = np.expm1(window.rates.margin_growth * window.elapsed_years) - window.cash_return
        return shorts * window.terms.costs.borrow_rate * window.elapsed_years + debt * spread

    @cached_property
    def _per_equity(self) -> np.ndarray:
        return self._over(self.balance)

    def _over(self, amounts: np.ndarray) -> np.ndarray:
        solvent = np.minimum.accumulate(self.equity) > 0
        return np.divide(1.0, amounts, out=np.zeros(len(amounts)), where=solvent)

    def as_targets(self) -> Targets:
        """The weights, on all the market's dates."""
        before = ((self.window.start, 0), (0, 0))
        return Targets(np.pad(self.weights, before, constant_values=np.nan), 1.0)

    def trade_table(self) -> pd.DataFrame:
        """Prices are averages of the fills. `pnl` and `return` are after all costs."""
        trades, dates = self.trades, self.window.index.to_numpy()
        best, worst = excursions_of(trades, self.window.tape)
        resting = self.book.resting["price"][trades["ticker"], STOP_ORDER]
        stops = np.where(trades["reason"] == STILL_OPEN, resting, trades["stop"])
        return pd.DataFrame(
            {
                "ticker": _labels(self.window.market.tickers).take(trades["ticker"]),
                "side": _labels(("short", "long")).take((trades["side"] + 1) // 2),
                "entry_date": dates[trades["entry_bar"]],
                "entry_price": trades["entry_value"] / trades["shares"],
                "exit_date": dates[trades["exit_bar"]],
                "exit_price": trades["exit_value"] / trades["shares"],
                "shares": trades["shares"].copy(),
                "pnl": trades["pnl"].copy(),
                "return": trades["pnl"] / (trades["entry_value"] + trades["entry_fees"]),
                "exit_reason": _labels(REASONS).take(trades["reason"]),
                "stop_price": np.where(stops > 0, stops, np.nan),
                "best_excursion": best,
                "worst_excursion": worst,
                **({"basket": baskets_of(trades) + 1} if self.trading.basket else {}),
            },
            copy=False,
        )


@lru_cache(maxsize=8)
def _labels(names: tuple[str, ...]) -> pd.api.extensions.ExtensionArray:
    return pd.array(names, "str")


def _covered(starts: np.ndarray, ends: np.ndarray) -> int:
    """The length of the union of spans that are sorted by their starts."""
    ends = np.maximum.accumulate(ends)
    return int((ends - np.maximum(starts, np.r_[0, ends[:-1]][: len(ends)])).sum())
