"""Fills gathered into trades."""

import numpy as np

from signals.compiled import compiled
from strategies.core.trading.book import (
    CLOSE,
    DELISTED,
    MARGIN_CALL,
    OPEN,
    STILL_OPEN,
    Tape,
    record_type,
)

TRADE = record_type(
    "ticker side entry_bar exit_bar entry_kind exit_kind reason",
    "shares entry_value exit_value entry_fees pnl stop first_quote last_quote",
)


@compiled
def trades_of(
    fills: np.ndarray, mark: np.ndarray, elapsed_years: np.ndarray, borrow_rate: float
) -> np.ndarray:
    """From flat to flat, in order of entry. One still open is valued at the last close.

    A margin call ends a trade too, and what it leaves starts another at the same price.
    """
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
                trade.exit_bar, trade.exit_kind, trade.reason = last, CLOSE, STILL_OPEN
                trade.last_quote = mark[last, ticker]
                trade.exit_value += abs(held[ticker]) * mark[last, ticker]
                trade.pnl += held[ticker] * mark[last, ticker]
            continue
        fill = fills[number]
        shares, fee = fill.shares, fill.fee
        if held[ticker] * shares < 0:
            trade, left = trades[current[ticker]], held[ticker] + shares
            left *= abs(left) >= 1e-12 * trade.shares
            passed_on = left if fill.reason == MARGIN_CALL else 0.0
            trade.pnl -= (shares - passed_on) * fill.price + fee
            trade.exit_value += abs(shares - passed_on) * fill.price
            trade.exit_bar, trade.exit_kind, trade.reason = bar, fill.kind, fill.reason
            trade.stop, trade.last_quote = fill.stop, fill.quote
            if fill.reason == DELISTED:
                trade.exit_kind = OPEN  # its close was some bars ago
            held[ticker], shares, fee = left - passed_on, passed_on, 0.0
        if shares:
            if held[ticker] == 0:
                current[ticker], trade = count, trades[count]
                trade.ticker, trade.side, trade.entry_bar = ticker, 1 if shares > 0 else -1, bar
                trade.entry_kind, trade.first_quote = fill.kind, fill.quote
                count += 1
            trade = trades[current[ticker]]
            trade.pnl -= shares * fill.price + fee
            trade.shares += abs(shares)
            trade.entry_value += abs(shares) * fill.price
            trade.entry_fees += fee
            held[ticker] += shares
    return trades[:count]


@compiled
def baskets_of(trades: np.ndarray) -> np.ndarray:
    """Numbers the trades from 0, with one number for all that are joined by being held together."""
    numbers, number, reach, began = np.empty(len(trades), np.int64), -1, -1, -1
    for at in range(len(trades)):
        trade = trades[at]
        start = 2 * trade.entry_bar + (trade.entry_kind == CLOSE)
        if start >= reach and start > began:
            number, began = number + 1, start
        reach = max(reach, 2 * trade.exit_bar + (trade.exit_kind != OPEN))
        numbers[at] = number
    return numbers


@compiled
def excursions_of(trades: np.ndarray, tape: Tape) -> np.ndarray:
    """Each trade's best and worst quote while it was held, as a gain on its first.

    Of a bar that it entered or left in the middle, only the prices that it is sure to have seen.
    """
    extremes = np.empty((2, len(trades)))
    for at in range(len(trades)):
        trade = trades[at]
        ticker, first, last = trade.ticker, trade.entry_bar, trade.exit_bar
        high = max(trade.first_quote, trade.last_quote)
        low = min(trade.first_quote, trade.last_quote)
        whole_from, whole_to = first + (trade.entry_kind != OPEN), last + (trade.exit_kind == CLOSE)
        for bar in range(np.uint64(whole_from), np.uint64(max(whole_from, whole_to))):
            high = tape.high[bar, ticker] if tape.high[bar, ticker] > high else high
            low = tape.low[bar, ticker] if tape.low[bar, ticker] < low else low
        if first < whole_to:
            high, low = max(high, tape.mark[first, ticker]), min(low, tape.mark[first, ticker])
        if last >= whole_from and tape.open[last, ticker] > 0:
            high, low = max(high, tape.open[last, ticker]), min(low, tape.open[last, ticker])
        best, worst = (high, low) if trade.side > 0 else (low, high)
        extremes[0, at] = trade.side * (best / trade.first_quote - 1) + 0.0
        extremes[1, at] = trade.side * (worst / trade.first_quote - 1) + 0.0
    return extremes
