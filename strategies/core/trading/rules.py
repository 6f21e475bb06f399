"""The trading rules: when to trade, how much, and where the stops lie.

They are written once. The backtrader strategy and the compiled engine both call `plan_open` and
hand its orders to their own broker. Bars count from the start of the window.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from signals.compiled import compiled_in_place, inlined

REASONS = (
    "signal", "stop_loss", "trailing_stop", "take_profit", "delisted", "not_member", "ruin", "open",
)  # fmt: skip
SIGNAL, STOP_LOSS, TRAILING_STOP, TAKE_PROFIT, DELISTED, NOT_MEMBER, RUIN, STILL_OPEN = range(8)

NEVER = np.iinfo(np.int64).max
_SHAVE = 1 - 1e-12  # without it, rounding gets an all-in order rejected
_DUST = 1e-9  # an order below this part of equity is rounding error, not a trade


class Tape(NamedTuple):
    """Prices as a broker sees them, dates x tickers. A bar with no true open is only its close."""

    open: np.ndarray  # NaN where the ticker has no bar
    high: np.ndarray
    low: np.ndarray
    mark: np.ndarray  # the latest close; 0 before the first
    unadjusted: np.ndarray
    delisted_at: np.ndarray  # for each ticker, the bar on which it is given up, or NEVER
    # From each bar on, the first at whose open the ticker is no member. Empty if all may be held.
    barred_at: np.ndarray


class Changes(NamedTuple):
    """Target weights as events in date order: `weight` is known at the close of `bar`."""

    bar: np.ndarray
    ticker: np.ndarray
    weight: np.ndarray
    scale: np.ndarray  # dates x tickers, multiplies the weight when an order is sized; or empty


class Rules(NamedTuple):
    """`Trading` and `Costs` as numbers. 0 turns a rule off."""

    hold_bars: float
    stop_loss: float
    take_profit: float
    trailing_stop: float
    rebalance_bars: float
    fixed_stake: float
    commission: float
    slippage: float
    min_fee: float
    sell_tax: float
    borrow_rate: float
    lot: float


# What the rules remember about each ticker.
BOOK = np.dtype(
    [
        ("target", "f8"),
        ("acted_on", "f8"),  # the target that the position was last sized for; NaN when due
        ("side", "f8"),
        ("stopped_side", "f8"),  # stays flat until the target leaves this side
        ("entry_price", "f8"),
        ("best_price", "f8"),
        ("stop", "f8"),  # the levels in force on the planned bar; NaN when there is none
        ("limit", "f8"),
        ("wanted", "f8"),  # the signed weight that a due increase aims at
        ("stop_reason", "i8"),
        ("free_at", "i8"),  # the first bar after the holding period
    ]
)
# With `resume_at`, the compiled broker carries on from that bar, and does not start flat.
PROGRESS = np.dtype([("next_change", "i8"), ("ruined", "i8"), ("resume_at", "i8")])
ORDER = np.dtype([("ticker", "i8"), ("shares", "f8"), ("quote", "f8"), ("reason", "i8")])


class Book(NamedTuple):
    """The state of one account. All zeros is a flat start. The broker keeps `shares` current."""

    shares: np.ndarray
    book: np.ndarray
    progress: np.ndarray
    orders: np.ndarray
    look_at: np.ndarray  # for each ticker, the next bar on which it may need anything
    increases: np.ndarray  # scratch: the tickers to be increased on the planned bar


def new_book(tickers: int) -> Book:
    return Book(
        np.zeros(tickers),
        np.zeros(tickers, BOOK),
        np.zeros(1, PROGRESS),
        np.zeros(2 * tickers, ORDER),
        np.zeros(tickers, np.int64),
        np.zeros(tickers, np.int64),
    )


@compiled_in_place
def fill_price(quote: float, shares: float, slippage: float) -> float:
    return quote * (1 + slippage) if shares > 0 else quote * (1 - slippage)


@compiled_in_place
def fee(shares: float, price: float, commission: float, min_fee: float, sell_tax: float) -> float:
    value = abs(shares) * price
    return max(commission * value, min_fee) + (sell_tax * value if shares < 0 else 0.0)


@partial(compiled_in_place, forceinline=True)
def plan_open(
    bar: int, cash: float, tape: Tape, changes: Changes, rules: Rules, desk: Book
) -> tuple[int, int]:
    """Write the market orders for this bar's open to `desk.orders`, and its stops to the book.

    Returns the number of orders, and the next bar on which there may be anything to do. Of this
    bar it reads only the open.
    """
    shares, book, progress, look_at = desk.shares, desk.book, desk.progress[0], desk.look_at
    while progress.next_change < len(changes.bar) and changes.bar[progress.next_change] < bar:
        ticker = changes.ticker[progress.next_change]
        book[ticker].target, look_at[ticker] = changes.weight[progress.next_change], bar
        progress.next_change += 1
    wake = NEVER
    if progress.next_change < len(changes.bar):
        wake = changes.bar[progress.next_change] + 1
    rebalancing = False
    if rules.rebalance_bars:
        period = int(rules.rebalance_bars)
        rebalancing = (bar - 1) % period == 0
        wake = min(wake, bar + period - (bar - 1) % period)

    at_open, at_last_close = _worth(shares, tape.open[bar], tape.mark[bar - 1])
    equity = cash + at_open
    if min(equity, cash + at_last_close) <= 0:
        progress.ruined = 1

    # Reductions come first: they pay for the increases.
    count = increases = bar - bar  # for a literal 0, numba would compile each callee twice
    short_value, equity_after, sale_waits = 0.0, equity, count > 0
    stake, everything = rules.fixed_stake or equity, rebalancing or progress.ruined > 0
    for ticker in range(len(shares)):
        if look_at[ticker] > bar and not everything:  # never so for a short
            continue
        entry, held, quote = book[ticker], shares[ticker], _quote(tape, bar, ticker)
        _catch_up(bar, ticker, tape, rules, desk)
        if rebalancing and bar >= entry.free_at:
            entry.acted_on = np.nan
        order, reason = _reduction(bar, ticker, stake, tape, changes, rules, desk)
        if order:
            count = _add_order(desk, count, ticker, order, quote, reason)
            price = fill_price(quote, order, rules.slippage)
            paid = order * price + fee(
                order, price, rules.commission, rules.min_fee, rules.sell_tax
            )
            cash -= paid
            equity_after += order * quote - paid
        short_value += max(-(held + order), 0.0) * quote
        look_at[ticker] = _next_look(bar, ticker, tape, rules, desk)
        if held and not order and np.isnan(tape.open[bar, ticker]) and bar >= entry.free_at:
            keeps_all = entry.target * held > 0 and abs(entry.target) >= abs(entry.acted_on)
            sale_waits |= not keeps_all
        if entry.wanted:
            desk.increases[increases] = ticker
            increases += 1
    if increases:
        room = cash - 2 * short_value  # equity less gross exposure
        count = _increase(bar, count, increases, equity_after, room, sale_waits, tape, rules, desk)
    for ticker in range(len(shares)):
        wake = min(wake, look_at[ticker])
    return count, wake


@partial(inlined, fastmath={"reassoc"})  # summing in any order allows vector code
def _worth(shares: np.ndarray, opens: np.ndarray, marks: np.ndarray) -> tuple[float, float]:
    at_open = at_last_close = 0.0
    for ticker in range(len(shares)):
        quote, mark = opens[ticker], marks[ticker]
        at_open += shares[ticker] * (mark if np.isnan(quote) else quote)
        at_last_close += shares[ticker] * mark
    return at_open, at_last_close


@inlined
def first_barred(tape: Tape, bar: int, ticker: int) -> int:
    return tape.barred_at[bar, ticker] if len(tape.barred_at) else NEVER


@inlined
def _quote(tape: Tape, bar: int, ticker: int) -> float:
    price = tape.open[bar, ticker]
    return tape.mark[bar - 1, ticker] if np.isnan(price) else price


@inlined
def _add_order(
    desk: Book, count: int, ticker: int, shares: float, quote: float, reason: int
) -> int:
    order = desk.orders[count]
    order.ticker, order.shares, order.quote, order.reason = ticker, shares, quote, reason
    return count + 1


@inlined
def _catch_up(bar: int, ticker: int, tape: Tape, rules: Rules, desk: Book) -> None:
    """Take in the last completed bar: a stop that the broker filled, or a new best price."""
    entry, held = desk.book[ticker], desk.shares[ticker]
    if entry.side and held == 0:
        entry.stopped_side, entry.side, entry.acted_on, entry.free_at = entry.side, 0.0, 0.0, 0
    elif held and entry.side != np.sign(held):  # a position that the rules did not open
        entry.side = np.sign(held)
        entry.entry_price = entry.best_price = tape.mark[bar - 1, ticker]
    elif held > 0 and tape.high[bar - 1, ticker] > entry.best_price:
        entry.best_price = tape.high[bar - 1, ticker]
    elif held < 0 and tape.low[bar - 1, ticker] < entry.best_price:
        entry.best_price = tape.low[bar - 1, ticker]
    if entry.target * entry.stopped_side <= 0:
        entry.stopped_side = 0.0
    _set_levels(ticker, rules, desk)


@inlined
def _set_levels(ticker: int, rules: Rules, desk: Book) -> None:
    entry = desk.book[ticker]
    entry.stop = entry.limit = np.nan
    if rules.stop_loss:
        entry.stop = entry.entry_price * (1 - entry.side * rules.stop_loss)
        entry.stop_reason = STOP_LOSS
    if rules.trailing_stop:
        trailing = entry.best_price * (1 - entry.side * rules.trailing_stop)
        if not entry.side * trailing <= entry.side * entry.stop:
            entry.stop, entry.stop_reason = trailing, TRAILING_STOP
    if rules.take_profit:
        entry.limit = entry.entry_price * (1 + entry.side * rules.take_profit)


@inlined
def _reduction(
    bar: int, ticker: int, stake: float, tape: Tape, changes: Changes, rules: Rules, desk: Book
) -> tuple[float, int]:
    """The shares to shed and why. A due increase is left in the book's `wanted`."""
    entry, held = desk.book[ticker], desk.shares[ticker]
    quote = tape.open[bar, ticker]
    if bar >= tape.delisted_at[ticker]:
        entry.side = entry.target = entry.acted_on = 0.0
        return -held, DELISTED
    if np.isnan(quote):
        return 0.0, SIGNAL
    if desk.progress[0].ruined:
        entry.side = entry.target = entry.acted_on = 0.0
        return -held, RUIN
    if first_barred(tape, bar, ticker) == bar:
        entry.side, entry.acted_on, entry.free_at = 0.0, entry.target, 0
        return -held, NOT_MEMBER

    weight = 0.0 if entry.stopped_side else entry.target
    due = bar >= entry.free_at and weight != entry.acted_on
    leaving = due and weight * held <= 0
    if held and not leaving:
        past_stop = entry.side * quote <= entry.side * entry.stop
        if past_stop or entry.side * quote >= entry.side * entry.limit:
            entry.stopped_side, entry.side, entry.acted_on, entry.free_at = entry.side, 0.0, 0.0, 0
            return -held, entry.stop_reason if past_stop else TAKE_PROFIT
    if not due:
        return 0.0, SIGNAL

    entry.acted_on = weight
    if weight and len(changes.scale):
        weight *= changes.scale[bar - 1, ticker]
    if weight * held <= 0:
        entry.side, entry.wanted = 0.0, weight
        return -held, SIGNAL
    excess = abs(held) * quote - abs(weight) * stake
    if excess <= _DUST * stake:
        entry.wanted = weight
        return 0.0, SIGNAL
    order = -entry.side * _whole_lots(excess / quote, tape.unadjusted[bar, ticker], rules.lot)
    return (order if abs(order) < abs(held) else 0.0), SIGNAL


@inlined
def _increase(
    bar: int,
    count: int,
    increases: int,
    equity: float,
    room: float,
    sale_waits: bool,
    tape: Tape,
    rules: Rules,
    desk: Book,
) -> int:
    """Size every due increase net of its costs, all scaled alike to fit the room.

    One that is cut short stays due while a sale that would pay for it waits out a holiday.
    """
    book, stake = desk.book, rules.fixed_stake or equity
    asked = 0.0
    for number in range(increases):
        asked += _shortfall(bar, desk.increases[number], stake, tape, desk)
    fit = min(1.0, room / asked) * _SHAVE if asked > 0 else 0.0
    for number in range(increases):
        ticker = desk.increases[number]
        entry = book[ticker]
        side, quote = np.sign(entry.wanted), tape.open[bar, ticker]
        spend = _shortfall(bar, ticker, stake, tape, desk) * fit
        entry.wanted = 0.0
        if sale_waits and room < asked:
            entry.acted_on, desk.look_at[ticker] = np.nan, bar + 1
        price = fill_price(quote, side, rules.slippage)
        # A share uses up its quote as exposure, and loses its slippage, tax and commission.
        unit = quote + abs(price - quote) + (rules.sell_tax * price if side < 0 else 0.0)
        size = min(spend / (unit + rules.commission * price), (spend - rules.min_fee) / unit)
        size = _whole_lots(size, tape.unadjusted[bar, ticker], rules.lot)
        if size * quote <= _DUST * abs(equity):
            continue
        count = _add_order(desk, count, ticker, side * size, quote, SIGNAL)
        if entry.side == 0:
            entry.side, entry.entry_price, entry.best_price = side, price, price
            entry.free_at = _bars_later(tape, bar, ticker, int(rules.hold_bars))
            _set_levels(ticker, rules, desk)
        desk.look_at[ticker] = _next_look(bar, ticker, tape, rules, desk)
    return count


@inlined
def _shortfall(bar: int, ticker: int, stake: float, tape: Tape, desk: Book) -> float:
    entry = desk.book[ticker]
    held = abs(desk.shares[ticker]) if entry.side else 0.0
    return max(abs(entry.wanted) * stake - held * tape.open[bar, ticker], 0.0)


@inlined
def _whole_lots(size: float, unadjusted: float, lot: float) -> float:
    if not lot:
        return size
    step = lot * unadjusted  # one lot of real shares, in adjusted shares
    return np.floor(size / step) * step


@inlined
def _bars_later(tape: Tape, bar: int, ticker: int, count: int) -> int:
    """Holding periods count the ticker's own bars, not another market's."""
    while count > 0 and bar < len(tape.open):
        bar += 1
        count -= bar == len(tape.open) or not np.isnan(tape.open[bar, ticker])
    return bar + count


@inlined
def _next_look(bar: int, ticker: int, tape: Tape, rules: Rules, desk: Book) -> int:
    entry = desk.book[ticker]
    guarded = rules.stop_loss or rules.take_profit or rules.trailing_stop
    if entry.side < 0 or (entry.side and (guarded or desk.progress[0].ruined)):
        return bar + 1
    wake = NEVER
    if entry.side:
        wake = min(tape.delisted_at[ticker], max(first_barred(tape, bar, ticker), bar + 1))
    if entry.target != entry.acted_on and entry.target * entry.stopped_side <= 0:
        return min(wake, max(bar + 1, entry.free_at))
    return bar + 1 if entry.stopped_side and entry.target * entry.stopped_side <= 0 else wake
