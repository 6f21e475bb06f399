"""Book-keeping that both brokers share: fills, overnight interest, and trades."""

import numpy as np

from signals.compiled import compiled, compiled_in_place
from strategies.core.trading.rules import STILL_OPEN

# `quote` is the price before slippage.
FILL = np.dtype(
    [(name, "i8") for name in ("bar", "ticker", "reason")]
    + [(name, "f8") for name in ("shares", "price", "quote", "fee")]
)
TRADE = np.dtype(
    [(name, "i8") for name in ("ticker", "side", "entry_bar", "exit_bar", "reason")]
    + [(name, "f8") for name in ("shares", "entry_value", "exit_value", "entry_fees", "pnl")]
)


@compiled_in_place
def overnight_carry(cash: float, short_value: float, cash_return: float, borrow: float) -> float:
    """Interest on idle cash less the cost of borrowed shares. Short proceeds earn nothing."""
    return max(cash - short_value, 0.0) * cash_return - short_value * borrow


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
