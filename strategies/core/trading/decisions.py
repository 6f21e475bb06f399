"""What each position should become at a moment of a bar, as a weight."""

from typing import Any

import numpy as np

from signals.compiled import inlined
from strategies.core.trading.book import (
    CLOSE,
    DAY,
    DELISTED,
    ENTRY_ORDER,
    EVERY_TICKER,
    HOLDING_PERIOD,
    IDLE,
    NEVER,
    NIGHT,
    NOT_MEMBER,
    OPEN,
    REBALANCE,
    RUIN,
    SESSION_END,
    SIGNAL,
    STOP_LOSS,
    TIME_LIMIT,
    Book,
    Changes,
    Overlay,
    Tape,
)
from strategies.core.trading.pricing import CostModel
from strategies.core.trading.stops import first_stop, follow_best_price, gapped_past, rest_exits


@inlined
def first_barred(tape: Tape, bar: int, ticker: int) -> int:
    return tape.barred_at[bar, ticker] if len(tape.barred_at) else NEVER


@inlined
def quote_at(bar: int, moment: int, ticker: int, tape: Tape) -> float:
    """A ticker that has no bar stands at its last close."""
    opened = tape.open[bar, ticker]
    return tape.mark[bar, ticker] if moment == CLOSE or np.isnan(opened) else opened


@inlined
def bars_later(tape: Tape, bar: int, ticker: int, count: int) -> int:
    """Holding periods count the ticker's own bars, not another market's."""
    while count > 0 and bar < len(tape.open):
        bar += 1
        count -= bar == len(tape.open) or not np.isnan(tape.open[bar, ticker])
    return bar + count


@inlined
def aim(position: Any, weight: float, reason: int, moment: int) -> None:
    position.wanted, position.reason, position.works_at = weight, reason, moment


@inlined
def leave(position: Any, reason: int, moment: int, overlay: Overlay | None) -> None:
    """Get out, whatever the target says."""
    aim(position, 0.0, reason, moment)
    if STOP_LOSS <= reason <= TIME_LIMIT and position.side:
        position.stopped_side, position.acted_on = position.side, 0.0
    if overlay is not None and overlay.on_entries:
        position.target = position.acted_on = 0.0


@inlined
def take_changes(bar: int, changes: Changes, overlay: Overlay | None, book: Book) -> None:
    status = book.status[0]
    while status.next_change < len(changes.bar) and changes.bar[status.next_change] < bar:
        ticker, weight = changes.ticker[status.next_change], changes.weight[status.next_change]
        status.next_change += 1
        if ticker == EVERY_TICKER:
            for each in range(len(book.shares)):
                position = book.positions[each]
                if bar >= position.free_at and (position.target or book.shares[each]):
                    position.acted_on, book.look_at[each] = np.nan, bar
            continue
        position, book.look_at[ticker] = book.positions[ticker], bar
        if overlay is not None and overlay.on_entries:
            if changes.bar[status.next_change - 1] == bar - 1:  # older ones: rules changed
                position.offer, position.offered_on = weight, bar - 1
            continue
        position.target = weight
        position.overruled |= bar < position.free_at and weight * position.side <= 0


@inlined
def take_in_last_bar(
    bar: int, ticker: int, tape: Tape, overlay: Overlay | None, costs: CostModel, book: Book
) -> None:
    position, held = book.positions[ticker], book.shares[ticker]
    is_inherited = held and position.side != np.sign(held)  # these rules did not open it
    if is_inherited:
        position.side, position.ends_at = np.sign(held), NEVER
        position.entry_price = position.best_price = tape.mark[bar - 1, ticker]
    if overlay is not None:
        if is_inherited:
            position.cost = abs(held) * position.entry_price
            book.status[0].basket_paid += held * position.entry_price
            position.atr = overlay.atr[bar - 1, ticker] if len(overlay.atr) else 0.0
            if overlay.max_bars:
                position.ends_at = bars_later(tape, bar, ticker, overlay.max_bars)
        elif held:
            follow_best_price(bar, ticker, tape, position)
        if len(overlay.exits) and position.offer:
            position.offer *= not overlay.exits[bar - 1, ticker, int(position.offer < 0)]
        if overlay.on_entries and not held and position.works_at == IDLE:
            position.target = position.acted_on = 0.0
        elif len(overlay.exits) and held and bar >= position.free_at:
            position.target *= not overlay.exits[bar - 1, ticker, int(held < 0)]
        book.resting[ticker, ENTRY_ORDER].price = np.nan
        rest_exits(bar, ticker, tape, overlay, costs, book)
        if overlay.basket:
            return
    if position.target * position.stopped_side <= 0:
        position.stopped_side = 0.0


@inlined
def decide(
    bar: int, moment: int, ticker: int, leg_is_shut: bool, tape: Tape, overlay: Overlay | None,
    book: Book,
) -> bool:  # fmt: skip
    """Give the position an order to work, if it needs one. Returns whether a target was due."""
    position, held = book.positions[ticker], book.shares[ticker]
    is_gone, is_shut = bar >= tape.delisted_at[ticker], np.isnan(tape.open[bar, ticker])
    if is_gone or (book.status[0].ruined and not is_shut):
        position.target = position.acted_on = position.offer = 0.0
        aim(position, 0.0, DELISTED if is_gone else RUIN, moment)
        return False
    if is_shut:
        return False
    if first_barred(tape, bar, ticker) == bar:
        position.acted_on, position.offer = position.target, 0.0
        leave(position, NOT_MEMBER, moment, overlay)
        return False

    may_act, forced = bar >= position.free_at, SIGNAL
    if overlay is not None:
        is_last = overlay.session != 0 and moment == CLOSE and overlay.session_ends[bar, ticker]
        if (is_last and overlay.session == DAY) or (
            overlay.session == NIGHT and moment == OPEN and (held or position.works_at != IDLE)
        ):
            leave(position, SESSION_END, moment, overlay)
            position.acted_on = position.stopped_side = 0.0  # each session is a new trade
            position.offer *= overlay.session == NIGHT
            return False
        is_time = is_last if overlay.session == NIGHT else moment == overlay.acts_at
        is_time = is_time and not leg_is_shut
        if is_time and position.offer:
            if not held and position.works_at == IDLE:
                position.target, position.stopped_side = position.offer, 0.0
            position.offer = 0.0
        if held and moment == OPEN:
            forced = gapped_past(tape.open[bar, ticker], ticker, book)
        if held and is_time and forced == SIGNAL and bar >= position.ends_at:
            forced = TIME_LIMIT
        may_act = may_act and is_time
    weight = 0.0 if position.stopped_side else position.target
    is_due = may_act and weight != position.acted_on
    if forced != SIGNAL and not (is_due and weight * held <= 0):
        leave(position, forced, moment, overlay)
        return False
    if not is_due or (position.works_at != IDLE and position.reason >= STOP_LOSS):
        return False

    reason, sized = SIGNAL, weight
    if weight * held > 0 and np.isnan(position.acted_on):
        reason = REBALANCE
    elif weight * held <= 0 and position.overruled and bar == position.free_at:
        reason = HOLDING_PERIOD
    if overlay is not None and weight:
        sized = _sized(bar, moment, ticker, weight, tape, overlay, book)
        if np.isnan(sized):  # the ticker has too few bars to be sized
            return False
    position.acted_on, position.weight = weight, sized
    aim(position, sized, reason, moment)
    return True


@inlined
def entry_level(ticker: int, overlay: Overlay, book: Book) -> float:
    """The price of the limit or stop order with which a flat position enters, or NaN."""
    if not len(overlay.entry_price) or book.shares[ticker]:
        return np.nan
    return overlay.entry_price[book.positions[ticker].offered_on, ticker]


@inlined
def _sized(
    bar: int, moment: int, ticker: int, weight: float, tape: Tape, overlay: Overlay, book: Book
) -> float:
    position = book.positions[ticker]
    price = position.entry_price
    if weight * book.shares[ticker] <= 0:
        price = entry_level(ticker, overlay, book)
        price = quote_at(bar, moment, ticker, tape) if np.isnan(price) else price
        if len(overlay.atr):
            if not overlay.atr[bar - 1, ticker] > 0:
                return np.nan
            position.atr = overlay.atr[bar - 1, ticker]
    if overlay.risk and not overlay.basket:
        weight = np.sign(weight) * min(
            abs(weight), overlay.risk / first_stop(overlay, price, position.atr)
        )
    return weight * overlay.scale[bar - 1, ticker] if len(overlay.scale) else weight
