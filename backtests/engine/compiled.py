"""The compiled broker, for baselines, reruns and sweeps. The rules are the strategy's own."""

from functools import partial

import numpy as np

from backtests.engine.account import Account
from backtests.engine.ledger import FILL, overnight_carry
from backtests.engine.window import Window
from signals.compiled import compiled_in_place, inlined
from signals.targets import Targets
from strategies.core.trading.inputs import changes_of
from strategies.core.trading.rules import (
    TAKE_PROFIT,
    Book,
    Changes,
    Rules,
    Tape,
    fee,
    fill_price,
    new_book,
    plan_open,
)
from strategies.core.trading.settings import Trading

NO_FILLS = np.empty(0, FILL)


def run_targets(window: Window, targets: Targets, trading: Trading) -> Account:
    changes = changes_of(targets, trading, window.market, window.start)
    return run_changes(window, changes, window.rules(trading))


def run_changes(
    window: Window, changes: Changes, rules: Rules, desk: Book | None = None
) -> Account:
    """`desk`, if given, is left as the last bar left it."""
    equity, room = np.empty(len(window)), 2 * len(changes.bar) + 16
    desk = desk or new_book(len(window.market.tickers))
    rates = window.cash_return, window.elapsed_years
    while True:
        fills = np.empty(room, FILL)
        cash = float(window.terms.cash)
        count = simulate(window.tape, changes, rules, *rates, cash, desk, equity, fills)
        if count <= room:
            return Account(window, equity, fills[:count])
        room = count  # rebalancing makes fills that no change of target foretells


@compiled_in_place
def simulate(
    tape: Tape,
    changes: Changes,
    rules: Rules,
    cash_return: np.ndarray,
    elapsed_years: np.ndarray,
    cash: float,
    desk: Book,
    equity: np.ndarray,
    fills: np.ndarray,
) -> int:
    """Write each close's equity, and as many fills as there is room for. Returns their number."""
    shares, mark = desk.shares, tape.mark
    guarded = rules.stop_loss or rules.take_profit or rules.trailing_stop
    bar, count = desk.progress[0].resume_at, 0
    if not bar:
        _clear(desk)
        equity[0], bar = cash, 1
    for ticker in range(len(shares)):
        desk.look_at[ticker] = 0
    short_value = _values(shares, mark[bar - 1])[1]
    while bar < len(equity):
        carry = overnight_carry(
            cash, short_value, cash_return[bar], rules.borrow_rate * elapsed_years[bar]
        )
        orders, wake = plan_open(bar, cash, tape, changes, rules, desk)
        for number in range(orders):
            order = desk.orders[number]
            price = fill_price(order.quote, order.shares, rules.slippage)
            cash -= _fill(
                fills,
                count,
                bar,
                order.ticker,
                order.shares,
                price,
                order.quote,
                order.reason,
                rules,
            )
            shares[order.ticker] += order.shares
            count += 1
        for ticker in range(len(shares) if guarded else 0):
            held, entry = shares[ticker], desk.book[ticker]
            if held:
                high, low = tape.high[bar, ticker], tape.low[bar, ticker]
                quote, price, reason = np.nan, np.nan, 0
                if low <= entry.stop if held > 0 else high >= entry.stop:
                    opened = tape.open[bar, ticker]  # past the stop only if slippage is wider
                    quote = min(entry.stop, opened) if held > 0 else max(entry.stop, opened)
                    price, reason = fill_price(quote, -held, rules.slippage), entry.stop_reason
                elif high >= entry.limit if held > 0 else low <= entry.limit:
                    quote, price, reason = entry.limit, entry.limit, TAKE_PROFIT
                if reason:
                    cash -= _fill(fills, count, bar, ticker, -held, price, quote, reason, rules)
                    shares[ticker] = 0.0
                    count += 1
        value, short_value = _values(shares, mark[bar])
        cash += carry
        equity[bar] = cash + value
        # The rules look at every bar while there is a short or a stop, so these bars have neither.
        cash = _coast(bar + 1, min(wake, len(equity)), cash, shares, mark, cash_return, equity)
        bar = wake
    return count


@partial(inlined, fastmath={"reassoc"})  # summing in any order allows vector code
def _values(shares: np.ndarray, marks: np.ndarray) -> tuple[float, float]:
    """What all the positions are worth, and what the shorts owe."""
    value = short_value = 0.0
    for ticker in range(len(shares)):
        held = shares[ticker] * marks[ticker]
        value += held
        short_value -= held if held < 0 else 0.0
    return value, short_value


@inlined
def _coast(
    start: int,
    stop: int,
    cash: float,
    shares: np.ndarray,
    mark: np.ndarray,
    cash_return: np.ndarray,
    equity: np.ndarray,
) -> float:
    """Value the bars on which nothing is traded. Returns the cash, with its interest."""
    days = range(np.uint64(start), np.uint64(stop))  # unsigned, so no index is checked for sign
    first = shares[0]
    for day in days:
        if cash_return[day]:
            cash += overnight_carry(cash, 0.0, cash_return[day], 0.0)
        equity[day] = cash + first * mark[day, 0]
    for ticker in range(1, len(shares) if stop > start else 0):
        held = shares[ticker]
        if held:
            for day in days:
                equity[day] += held * mark[day, ticker]
    return cash


@inlined
def _clear(desk: Book) -> None:
    desk.progress[0].next_change = desk.progress[0].ruined = 0
    for ticker in range(len(desk.shares)):
        entry = desk.book[ticker]
        desk.shares[ticker] = entry.target = entry.acted_on = entry.side = entry.stopped_side = 0.0
        entry.free_at = 0


@inlined
def _fill(
    fills: np.ndarray,
    number: int,
    bar: int,
    ticker: int,
    shares: float,
    price: float,
    quote: float,
    reason: int,
    rules: Rules,
) -> float:
    """Record a fill and return the cash that it takes."""
    charge = fee(shares, price, rules.commission, rules.min_fee, rules.sell_tax)
    if number < len(fills):
        fill = fills[number]
        fill.bar, fill.ticker, fill.shares, fill.reason = bar, ticker, shares, reason
        fill.price, fill.quote, fill.fee = price, quote, charge
    return shares * price + charge
