"""The trading rules, written once for both brokers.

On a bar that needs a look, a broker calls `pay_in`, and `plan` for the open. It then fills the
resting orders that the bar touches, and calls `plan` for the close if `trades_at_close`. It reports
each fill to `take_fill`, and asks `next_look` when to come back.
"""

from functools import partial
from typing import Any

import numpy as np

from signals.compiled import compiled_in_place, inlined
from strategies.core.trading.book import (
    CASH_FLOW,
    CLOSE,
    DELISTED,
    ENTRY_ORDER,
    IDLE,
    LIMIT,
    MARGIN_CALL,
    NEVER,
    OPEN,
    REBALANCE,
    RUIN,
    SESSION_END,
    SIGNAL,
    STOP,
    STOP_LOSS,
    STOP_ORDER,
    Book,
    Changes,
    Overlay,
    Rules,
    Tape,
)
from strategies.core.trading.decisions import (
    bars_later,
    decide,
    entry_level,
    first_barred,
    leave,
    quote_at,
    take_changes,
    take_in_last_bar,
)
from strategies.core.trading.portfolio import basket_is_shut, fill_slots, resize, scale_book
from strategies.core.trading.pricing import (
    CostModel,
    affordable,
    fee,
    fill_price,
    fillable,
    impact_at,
    selling_rate,
    whole_lots,
)
from strategies.core.trading.settings import MAINTENANCE
from strategies.core.trading.stops import enter_in_basket, rest_exits, write

DUST = 1e-9  # an order below this part of equity is rounding error, not a trade
_SHAVE = 1 - 1e-12  # without it, rounding gets an all-in order rejected
_NEARLY_ALL = 0.99


@compiled_in_place
def pay_in(bar: int, cash: float, tape: Tape, costs: CostModel, book: Book) -> float:
    """The deposit at this bar's open, if one is due. A withdrawal is made only if it is covered."""
    status = book.status[0]
    if bar < tape.flow_bars[status.next_flow]:
        return 0.0
    value, gross = _worth(book.shares, tape.open[bar], tape.mark[bar])
    equity, amount = cash + value, tape.flow
    if amount < 0 < equity:  # selling for it is a cost of the money that was there before
        equity -= selling_rate(costs) * gross * -amount / equity
    if status.ruined or equity <= 0 or -amount > _NEARLY_ALL * equity:
        amount = 0.0
    else:
        status.units *= 1 + amount / equity
        status.basket_paid += (status.basket_paid - value) * amount / equity
        for ticker in range(len(book.shares)):  # a basket's gain stays the same part of it
            book.positions[ticker].cost *= 1 + amount / equity
    flow = book.flows[status.next_flow]
    flow.amount, flow.units, status.paid = amount, status.units, amount
    status.next_flow += 1
    return amount


@partial(compiled_in_place, forceinline=True)
def trades_at_close(overlay: Overlay | None) -> bool:
    return False if overlay is None else overlay.acts_at == CLOSE or overlay.session != 0


@partial(compiled_in_place, forceinline=True)
def plan(
    bar: int, moment: int, cash: float, tape: Tape, changes: Changes, rules: Rules,
    overlay: Overlay | None, costs: CostModel, book: Book,
) -> int:  # fmt: skip
    """Write the orders for the bar's open or close to `book.orders`, and count them.

    Of the bar it reads only that moment's prices, to turn weights into shares.
    """
    shares, status, look_at = book.shares, book.status[0], book.look_at
    value, gross = _worth(
        shares, (tape.mark if moment == CLOSE else tape.open)[bar], tape.mark[bar]
    )
    equity, fixed_stake = cash + value, rules.fixed_stake * status.units
    stake = fixed_stake or equity
    if moment == OPEN:
        take_changes(bar, changes, overlay, book)
    if moment == OPEN and (cash <= 0 or value < gross or status.paid or status.ruined):
        _keep_solvent(bar, cash, equity, gross, stake, tape, rules, costs, book)
    soon, leg_is_shut, due = bar + moment, False, 0  # the open puts off to bar + 1 what it leaves
    if overlay is not None and overlay.basket:
        leg_is_shut = basket_is_shut(bar, moment, tape, overlay, book)
    looked = count = increases = bar - bar  # for a literal 0, numba would compile each callee twice
    for ticker in range(len(shares)):
        if look_at[ticker] <= soon:
            book.looked[looked] = ticker
            looked += 1
            if moment == OPEN:
                take_in_last_bar(bar, ticker, tape, overlay, costs, book)
            due += decide(bar, moment, ticker, leg_is_shut, tape, overlay, book)
    if overlay is not None:
        if due and overlay.slots:
            due -= fill_slots(bar, moment, tape, overlay, costs, book)
        if due > 0 and (overlay.volatility or (overlay.basket and overlay.risk)):
            scale_book(bar, moment, rules.leverage, tape, overlay, book)

    # Reductions come first: they pay for the increases.
    sale_waits = count > 0
    for number in range(looked):
        ticker = book.looked[number]
        position, held = book.positions[ticker], shares[ticker]
        is_urgent = position.reason == SESSION_END or position.reason == RUIN
        is_shut = (leg_is_shut and not is_urgent) or np.isnan(tape.open[bar, ticker])
        is_gone = bar >= tape.delisted_at[ticker]
        if position.works_at == moment and (is_gone or not is_shut):
            quote = quote_at(bar, moment, ticker, tape)
            order, is_whole = _reduction(bar, ticker, quote, stake, tape, costs, book)
            if order:
                write(
                    book.orders[count],
                    ticker,
                    CLOSE if is_gone else moment,
                    position.reason,
                    order,
                    quote,
                )
                book.orders[count].stop = book.resting[ticker, STOP_ORDER].price
                count += 1
                price = fill_price(costs, quote, order, impact_at(tape, bar, ticker))
                equity += order * (quote - price) - fee(costs, price, order)
                gross -= abs(order) * quote
            if not is_whole:
                sale_waits = True
                position.works_at = moment if position.reason <= REBALANCE else OPEN
            elif position.wanted and (not order or order == -held):
                book.chosen[increases] = ticker
                increases += 1
                continue
            else:
                position.works_at = IDLE
        elif held and is_shut and bar >= position.free_at:
            keeps_all = abs(position.target) >= abs(position.acted_on)
            sale_waits |= not (keeps_all and position.target * held > 0)
        _schedule(bar, ticker, tape, overlay, book)
    if increases:
        count = _increase(
            bar, moment, count, increases, fixed_stake or equity, equity, gross, sale_waits,
            tape, rules, overlay, costs, book,
        )  # fmt: skip
    return count


@partial(compiled_in_place, forceinline=True)
def take_fill(
    bar: int, order: Any, price: float, tape: Tape, rules: Rules, overlay: Overlay | None,
    costs: CostModel, book: Book,
) -> None:  # fmt: skip
    """Enter a fill in the book. A flip is two fills."""
    ticker, shares, kind, reason = order.ticker, order.shares, order.kind, order.reason
    position, held = book.positions[ticker], book.shares[ticker]
    if overlay is not None and overlay.basket:
        enter_in_basket(ticker, shares, price, reason == SIGNAL, book)
    book.shares[ticker] = held + shares
    if kind >= LIMIT and reason >= STOP_LOSS:
        leave(position, reason, OPEN, overlay)
    if held + shares == 0:
        position.side, position.free_at = 0.0, 0
        if not position.wanted:
            position.works_at = IDLE
    elif held == 0:
        position.side, position.entry_price, position.best_price = np.sign(shares), price, price
        position.free_at, position.overruled = bars_later(tape, bar, ticker, rules.hold_bars), 0
        if overlay is not None:
            position.entered_on, position.entered_by, position.ends_at = bar, kind, NEVER
            book.resting[ticker, ENTRY_ORDER].price = np.nan
            if overlay.max_bars:
                position.ends_at = bars_later(tape, bar, ticker, overlay.max_bars)
            if overlay.on_entries and rules.hold_bars and not len(overlay.exits):
                position.target, position.overruled = 0.0, 1  # nothing else would end it
    if overlay is not None:
        rest_exits(bar, ticker, tape, overlay, costs, book)
    _schedule(bar, ticker, tape, overlay, book)


@partial(compiled_in_place, forceinline=True)
def next_look(tape: Tape, changes: Changes, book: Book) -> int:
    """The next bar on which there may be anything to do, unless cash is borrowed."""
    status = book.status[0]
    wake = tape.flow_bars[status.next_flow]
    if status.next_change < len(changes.bar):
        wake = min(wake, changes.bar[status.next_change] + 1)
    for ticker in range(len(book.shares)):
        wake = min(wake, book.look_at[ticker])
    return wake


@partial(inlined, fastmath={"reassoc"})  # summing in any order allows vector code
def _worth(shares: np.ndarray, quotes: np.ndarray, marks: np.ndarray) -> tuple[float, float]:
    """Net and gross. A ticker without a quote stands at its mark."""
    net = gross = 0.0
    for ticker in range(len(shares)):
        quote, mark = quotes[ticker], marks[ticker]
        held = shares[ticker] * (mark if np.isnan(quote) else quote)
        net += held
        gross += abs(held)
    return net, gross


@inlined
def _keep_solvent(
    bar: int, cash: float, equity: float, gross: float, stake: float, tape: Tape, rules: Rules,
    costs: CostModel, book: Book,
) -> None:  # fmt: skip
    """Ruin, a margin call, or a flow that the holdings take in proportion."""
    status = book.status[0]
    paid, status.paid = status.paid, 0.0
    value_before, gross_before = _worth(book.shares, tape.mark[bar - 1], tape.mark[bar - 1])
    equity_before = cash - paid + value_before
    if status.ruined or min(equity, equity_before) <= 0:
        status.ruined = 1
        for ticker in range(len(book.shares)):
            book.look_at[ticker] = bar
        return
    is_called = (
        equity_before < min(MAINTENANCE, 1 / rules.leverage) * gross_before * _SHAVE
        and gross > rules.leverage * equity
    )
    if is_called or (paid and gross):
        gearing = rules.leverage if is_called else gross / (equity - paid)
        reason = MARGIN_CALL if is_called else CASH_FLOW
        resize(bar, gearing, gross, equity, stake, reason, tape, costs, book)


@inlined
def _reduction(
    bar: int, ticker: int, quote: float, stake: float, tape: Tape, costs: CostModel, book: Book
) -> tuple[float, bool]:
    """The shares to shed, and whether the bar can take them all."""
    position, held = book.positions[ticker], book.shares[ticker]
    order = -held
    if position.wanted * held > 0:
        excess = abs(held) * quote - abs(position.wanted) * stake
        if excess <= DUST * stake:
            return 0.0, True
        up = -1.0 if position.reason >= CASH_FLOW else 1.0  # money that is needed is raised in full
        size = up * whole_lots(costs, up * excess / quote, tape.unadjusted[bar, ticker])
        order = -np.sign(held) * min(size, abs(held))
    if position.reason == DELISTED or position.reason == RUIN:
        return order, True
    possible = fillable(costs, order, tape, bar, ticker)
    return possible, possible == order


@inlined
def _increase(
    bar: int, moment: int, count: int, increases: int, stake: float, equity: float, gross: float,
    sale_waits: bool, tape: Tape, rules: Rules, overlay: Overlay | None, costs: CostModel,
    book: Book,
) -> int:  # fmt: skip
    """Size every due increase net of its costs, all scaled alike to fit within the leverage.

    One that is cut short goes on while a sale that would pay for it has to wait.
    """
    asked, room = 0.0, rules.leverage * equity - gross
    for number in range(increases):
        asked += _shortfall(bar, moment, book.chosen[number], stake, tape, book)
    fit = max(min(1.0, room / asked), 0.0) * _SHAVE if asked > 0 else 0.0
    gearing = max(1.0, min(rules.leverage, (gross + asked * fit) / equity))
    for number in range(increases):
        ticker = book.chosen[number]
        position, kind = book.positions[ticker], moment
        side, quote = np.sign(position.wanted), quote_at(bar, moment, ticker, tape)
        money, impact = (
            _shortfall(bar, moment, ticker, stake, tape, book),
            impact_at(tape, bar, ticker),
        )
        is_bound = False
        if overlay is not None:
            level = entry_level(ticker, overlay, book)
            is_bound = level > 0
            if is_bound:
                if side * level <= side * tape.mark[position.offered_on, ticker]:
                    price = fill_price(costs, quote, side * money / quote, impact)
                    kind = LIMIT if side * price >= side * level else moment
                elif side * quote < side * level:
                    kind = STOP
                quote = quote if kind == moment else level
        size = affordable(costs, money * fit, quote, side, impact, gearing)
        size = max(whole_lots(costs, size, tape.unadjusted[bar, ticker]), 0.0)
        possible = fillable(costs, size, tape, bar, ticker)
        if is_bound or not (possible < size or (sale_waits and room < asked)):
            position.works_at = IDLE
            book.status[0].cut_short += money * (1 - fit) > 0.01 * abs(position.wanted * stake)
        if possible * quote > DUST * abs(stake):
            order = book.orders[count] if kind == moment else book.resting[ticker, ENTRY_ORDER]
            reason = position.reason if position.reason <= CASH_FLOW else SIGNAL
            write(order, ticker, kind, reason, side * possible, quote)
            order.stop = np.nan
            count += kind == moment
        _schedule(bar, ticker, tape, overlay, book)
    return count


@inlined
def _shortfall(bar: int, moment: int, ticker: int, stake: float, tape: Tape, book: Book) -> float:
    wanted = book.positions[ticker].wanted
    kept = max(np.sign(wanted) * book.shares[ticker], 0.0)
    return max(abs(wanted) * stake - kept * quote_at(bar, moment, ticker, tape), 0.0)


@inlined
def _schedule(bar: int, ticker: int, tape: Tape, overlay: Overlay | None, book: Book) -> None:
    position, wake = book.positions[ticker], NEVER
    is_watched = position.side < 0 or position.works_at != IDLE
    if overlay is not None:
        is_waiting = position.offer or (position.target and (overlay.session or overlay.on_entries))
        is_watched = is_watched or position.side != 0 or is_waiting != 0
        is_watched = is_watched or book.resting[ticker, ENTRY_ORDER].price > 0
    if is_watched or (position.side and book.status[0].ruined):
        wake = bar + 1
    elif position.side:
        wake = min(tape.delisted_at[ticker], max(first_barred(tape, bar, ticker), bar + 1))
    is_free = position.target * position.stopped_side <= 0
    if is_free and (position.target != position.acted_on or position.stopped_side):
        wake = min(wake, max(bar + 1, position.free_at))
    book.look_at[ticker] = wake
