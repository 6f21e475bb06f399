"""One account that follows a different combination in each stretch, and pays for each switch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from backtests.engine.account import Account
from backtests.engine.compiled import simulate
from backtests.engine.ledger import FILL, overnight_carry
from backtests.engine.pipeline import Run
from backtests.engine.window import Window
from signals.targets import Targets
from strategies.core.trading.inputs import changes_of
from strategies.core.trading.rules import SIGNAL, Book, Rules, fee, fill_price, new_book
from strategies.core.trading.settings import Trading

_DUST = 1e-9


class Leg(NamedTuple):
    """Combination `number` decides from the close of row `first` to that of the next leg's."""

    first: int
    number: int


def spliced(
    legs: Sequence[Leg], targets_of: Callable[[int], Targets], shape: tuple[int, ...]
) -> Targets:
    values, share = np.full(shape, np.nan), 1.0
    rows = [slice(leg.first, stop) for leg, stop in zip(legs, _stops(legs, shape[0]), strict=True)]
    for number in dict.fromkeys(leg.number for leg in legs):
        targets = targets_of(number)
        for leg, own in zip(legs, rows, strict=True):
            if leg.number == number:
                values[own], share = targets.values[own], targets.share
    return Targets(_flat_in_gaps(values), share)


def _flat_in_gaps(values: np.ndarray) -> np.ndarray:
    """A ticker for which the new combination is still warming up is sold, not kept."""
    unknown = np.isnan(values)
    values[unknown & ~np.logical_and.accumulate(unknown, axis=0)] = 0.0
    return values


def trade_in_turn(
    window: Window, targets: Targets, rules: Sequence[tuple[int, Trading]], desk: Book | None = None
) -> Account:
    """`rules` are the trading rules in force from the close of each market row on."""
    turns = [next(same) for _, same in groupby(rules, key=lambda turn: turn[1])]
    desk = desk or new_book(len(window.market.tickers))
    equity, made = np.empty(len(window)), list[np.ndarray]()
    cash, rates = float(window.terms.cash), (window.cash_return, window.elapsed_years)
    ends = [row - window.start + 1 for row, _ in turns[1:]] + [len(window)]
    for (row, trading), end in zip(turns, ends, strict=True):
        changes = changes_of(targets, trading, window.market, window.start)
        if bar := row - window.start:
            cash = float(equity[bar] - desk.shares @ window.tape.mark[bar])
            _hand_over(desk, bar + 1)
        before, room = [part.copy() for part in desk], 2 * len(changes.bar) + 16
        while True:
            fills = np.empty(room, FILL)
            terms = window.rules(trading), *rates, cash
            count = simulate(window.tape, changes, *terms, desk, equity[:end], fills)
            if count <= room:
                break
            room = count
            for part, saved in zip(desk, before, strict=True):
                part[:] = saved
        made.append(fills[:count])
    return Account(window, equity, np.concatenate(made))


def _hand_over(desk: Book, bar: int) -> None:
    """New rules take over the shares as they are, and measure their stops from the last close."""
    desk.book[:] = np.zeros((), desk.book.dtype)
    desk.book["acted_on"] = np.nan
    desk.progress["next_change"], desk.progress["resume_at"] = 0, bar


def copy_in_turn(window: Window, legs: Sequence[Leg], run_of: Callable[[int], Run]) -> Run:
    """For strategies that place their own orders: copy each one's fills, in proportion to equity.

    At the first open of a leg the account trades to the holdings of the combination's own run.
    """
    tape, rules = window.tape, window.rules(Trading())
    shares, cash = np.zeros(len(window.market.tickers)), float(window.terms.cash)
    equity, made = np.full(len(window), cash), list[tuple]()
    for leg, stop in zip(legs, _stops(legs, len(window.market) - 1), strict=True):
        run, first, last = run_of(leg.number), leg.first - window.start, stop - window.start
        fills = run.account.fills.copy()
        fills["bar"] += run.account.window.start - window.start
        earlier = fills[fills["bar"] <= first]
        theirs = np.bincount(earlier["ticker"], earlier["shares"], len(shares)).astype(float)
        their_equity = run.account.equity[leg.first - run.account.window.start]
        scale = _proportion(window, first, equity[first], shares, their_equity, theirs, rules)
        behind = np.ones(len(shares), bool)
        for bar in range(first + 1, last + 1):
            short_value = float(np.maximum(-shares, 0) @ tape.mark[bar - 1])
            borrow = rules.borrow_rate * window.elapsed_years[bar]
            carry = overnight_carry(cash, short_value, window.cash_return[bar], borrow)
            today = fills[slice(*fills["bar"].searchsorted([bar, bar + 1]))]
            for ticker, size, price, quote, reason in _orders(
                window, bar, today, theirs, shares, scale, behind, rules
            ):
                charge = fee(size, price, rules.commission, rules.min_fee, rules.sell_tax)
                made.append((bar, ticker, reason, size, price, quote, charge))
                shares[ticker] += size
                cash -= size * price + charge
            cash += carry
            equity[bar] = cash + shares @ tape.mark[bar]
    orders = run.orders and replace(
        run.orders, pending=[one._replace(shares=one.shares * scale) for one in run.orders.pending]
    )
    return Run(Account(window, equity, np.array(made, FILL)), None, orders)


def _proportion(
    window: Window,
    bar: int,
    equity: float,
    shares: np.ndarray,
    their_equity: float,
    theirs: np.ndarray,
    rules: Rules,
) -> float:
    """Our equity at the next open, less the cost of the switch, over theirs."""
    mark = window.tape.mark[bar]
    opens = window.tape.open[min(bar + 1, len(window) - 1)]
    gaps = np.nan_to_num(opens - mark)
    ours, other = equity + shares @ gaps, their_equity + theirs @ gaps
    if min(ours, other) <= 0:
        return 0.0
    turnover = np.abs(theirs * ours / other - shares) @ (mark + gaps)
    return float((ours - turnover * (rules.commission + rules.slippage)) / other)


def _orders(
    window: Window,
    bar: int,
    fills: np.ndarray,
    theirs: np.ndarray,
    shares: np.ndarray,
    scale: float,
    behind: np.ndarray,
    rules: Rules,
) -> Iterator[tuple[int, float, float, float, int]]:
    """One bar's fills. It keeps `theirs` and `behind` current, and the caller keeps `shares`."""
    opens, mark = window.tape.open[bar], window.tape.mark[bar]

    def moves(ticker: int) -> Iterator[float]:
        held, wanted = shares[ticker], theirs[ticker] * scale
        dust = _DUST * window.terms.cash / mark[ticker]
        wanted *= abs(wanted) > dust
        steps = (-held, wanted) if held * wanted < 0 else (wanted - held,)
        return (float(step) for step in steps if abs(step) > dust)

    # Their fills at a switch's open are netted with it, so that nothing is bought only to be sold.
    given_up = bar >= window.tape.delisted_at
    switching = behind & (mark > 0) & (given_up | ~np.isnan(opens))
    netted = switching[fills["ticker"]] & np.isclose(
        fills["quote"], opens[fills["ticker"]], 1e-12, 0
    )
    np.add.at(theirs, fills["ticker"][netted], fills["shares"][netted])
    behind &= ~switching
    for ticker in np.flatnonzero(switching).tolist():
        quote = float(mark[ticker] if given_up[ticker] else opens[ticker])
        for size in moves(ticker):
            yield ticker, size, fill_price(quote, size, rules.slippage), quote, SIGNAL
    for _, ticker, reason, size, price, quote, _ in fills[~netted].tolist():
        theirs[ticker] += size
        for step in moves(ticker):
            yield ticker, step, price, quote, reason


def _stops(legs: Sequence[Leg], end: int) -> list[int]:
    return [*(leg.first for leg in legs[1:]), end]
