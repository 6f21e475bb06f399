"""What a run did: equity and fills, and all that follows from them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from backtests.engine.window import Window
from signals.compiled import compiled
from signals.targets import Targets
from strategies.core.trading.book import REASONS, STILL_OPEN, record_type

TRADE = record_type(
    "ticker side entry_bar exit_bar reason", "shares entry_value exit_value entry_fees pnl"
)


@dataclass(frozen=True, eq=False)
class Account:
    """Arrays have a row for each bar of the window. A flip is two fills."""

    window: Window
    equity: np.ndarray
    fills: np.ndarray

    @cached_property
    def trades(self) -> np.ndarray:
        window = self.window
        borrow_rate = window.terms.costs.borrow_rate
        return trades_of(self.fills, window.tape.mark, window.elapsed_years, borrow_rate)

    @cached_property
    def trade_ends(self) -> np.ndarray:
        """The bar after each trade's last, so that every trade lasts at least one."""
        trades = self.trades
        ends = trades["exit_bar"] + (trades["reason"] == STILL_OPEN)
        return np.maximum(ends, trades["entry_bar"] + 1)

    @cached_property
    def bars_in_market(self) -> int:
        starts, ends = self.trades["entry_bar"], np.maximum.accumulate(self.trade_ends)
        return int((ends - np.maximum(starts, np.r_[0, ends[:-1]][: len(ends)])).sum())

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
        return np.r_[0.0, np.diff(self.equity) * self._per_equity[:-1]]

    def per_bar(self, amounts: np.ndarray) -> np.ndarray:
        """An amount for each fill, summed by bar, as a part of the equity before that bar."""
        totals = np.bincount(self.fills["bar"], amounts, len(self.equity))
        return totals * np.r_[0.0, self._per_equity[:-1]]

    @cached_property
    def trading_costs(self) -> np.ndarray:
        """Commission, tax and slippage on each bar, as a return."""
        fills = self.fills
        return self.per_bar(fills["fee"] + fills["shares"] * (fills["price"] - fills["quote"]))

    @cached_property
    def borrow_costs(self) -> np.ndarray:
        shorts = np.r_[0.0, np.maximum(-self.weights[:-1], 0).sum(axis=1)]
        return shorts * self.window.terms.costs.borrow_rate * self.window.elapsed_years

    @cached_property
    def _per_equity(self) -> np.ndarray:
        solvent = np.minimum.accumulate(self.equity) > 0
        return np.divide(1.0, self.equity, out=np.zeros(len(self.equity)), where=solvent)

    def as_targets(self) -> Targets:
        """The weights, on all the market's dates."""
        before = ((self.window.start, 0), (0, 0))
        return Targets(np.pad(self.weights, before, constant_values=np.nan), 1.0)

    def trade_table(self) -> pd.DataFrame:
        """Prices are averages of the fills. `pnl` and `return` are after all costs."""
        trades, dates = self.trades, self.window.index.to_numpy()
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
            },
            copy=False,
        )


@lru_cache(maxsize=8)
def _labels(names: tuple[str, ...]) -> pd.api.extensions.ExtensionArray:
    return pd.array(names, "str")


@compiled
def trades_of(
    fills: np.ndarray, mark: np.ndarray, elapsed_years: np.ndarray, borrow_rate: float
) -> np.ndarray:
    """From flat to flat, in order of entry. One still open is valued at the last close."""
    trades = np.zeros(len(fills), TRADE)
    held, current = np.zeros(mark.shape[1]), np.zeros(mark.shape[1], np.int64)
    charged_to = np.zeros(mark.shape[1], np.int64)
    count, last = 0, len(mark) - 1
    for number in range(len(fills) + len(held)):
        closing_the_books = number >= len(fills)
        ticker = number - len(fills) if closing_the_books else fills[number].ticker
        bar = last if closing_the_books else fills[number].bar
        if held[ticker] < 0:
            for night in range(charged_to[ticker] + 1, bar + 1):
                value = held[ticker] * mark[night - 1, ticker]
                trades[current[ticker]].pnl += value * borrow_rate * elapsed_years[night]
        charged_to[ticker] = bar
        if closing_the_books:
            if held[ticker]:
                trade = trades[current[ticker]]
                trade.exit_bar, trade.reason = last, STILL_OPEN
                trade.exit_value += abs(held[ticker]) * mark[last, ticker]
                trade.pnl += held[ticker] * mark[last, ticker]
            continue
        fill = fills[number]
        if held[ticker] == 0:
            current[ticker], trade = count, trades[count]
            trade.ticker, trade.side, trade.entry_bar = ticker, 1 if fill.shares > 0 else -1, bar
            count += 1
        trade = trades[current[ticker]]
        trade.pnl -= fill.shares * fill.price + fill.fee
        if fill.shares * trade.side > 0:
            trade.shares += abs(fill.shares)
            trade.entry_value += abs(fill.shares) * fill.price
            trade.entry_fees += fill.fee
        else:
            trade.exit_value += abs(fill.shares) * fill.price
            trade.exit_bar, trade.reason = bar, fill.reason
        held[ticker] += fill.shares
        if abs(held[ticker]) < 1e-12 * trade.shares:
            held[ticker] = 0.0
    return trades[:count]
