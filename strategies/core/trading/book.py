"""What the trading rules read, and what they remember. Bars count from the start of the window."""

from typing import NamedTuple

import numpy as np

REASONS = (
    "signal", "rebalance", "cash_flow", "holding_period", "session_end", "margin_call",
    "stop_loss", "trailing_stop", "take_profit", "time_limit",
    "delisted", "not_member", "ruin", "open",
)  # fmt: skip
(
    SIGNAL, REBALANCE, CASH_FLOW, HOLDING_PERIOD, SESSION_END, MARGIN_CALL,
    STOP_LOSS, TRAILING_STOP, TAKE_PROFIT, TIME_LIMIT,
    DELISTED, NOT_MEMBER, RUIN, STILL_OPEN,
) = range(len(REASONS))  # fmt: skip
OPEN, CLOSE, LIMIT, STOP = range(4)  # the kinds of order; the first two are a bar's moments too
IDLE = -1  # no moment
ENTRY_ORDER, STOP_ORDER, PROFIT_ORDER = range(3)  # a ticker's resting orders; the first one wins
ALWAYS, DAY, NIGHT = range(3)  # when positions are held
EVERY_TICKER = -1
NEVER = np.iinfo(np.int64).max
NO_TABLE = np.empty((0, 0))


def record_type(whole: str, fractional: str) -> np.dtype:
    """Its rows have their fields as attributes, in plain Python as in compiled code."""
    kinds = ((whole, "i8"), (fractional, "f8"))
    return np.dtype((np.record, [(name, kind) for names, kind in kinds for name in names.split()]))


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
    # The next two rest on the bars before, and are empty unless their costs are asked for.
    impact: np.ndarray = NO_TABLE  # slippage for each root of a share
    most_shares: np.ndarray = NO_TABLE  # that an order can fill
    flow_bars: np.ndarray = np.array([NEVER])  # at whose opens `flow` is paid in; then NEVER
    flow: float = 0.0


class Changes(NamedTuple):
    """Target weights, or entries, as events in date order: `weight` is known at `bar`'s close.

    The ticker EVERY_TICKER is an order to rebalance.
    """

    bar: np.ndarray
    ticker: np.ndarray
    weight: np.ndarray


class Rules(NamedTuple):
    """The part of `Trading` that every account has. 0 turns a rule off."""

    hold_bars: int = 0
    leverage: float = 1.0
    fixed_stake: float = 0.0


class Overlay(NamedTuple):
    """The rest of `Trading`. Most accounts have None, and so never compile or run its rules.

    0 turns a rule off. Tables are dates x tickers, and empty when they are not needed.
    """

    max_bars: int = 0
    stop_loss: float = 0.0
    take_profit: float = 0.0
    trailing_stop: float = 0.0
    stop_atr: float = 0.0
    trailing_atr: float = 0.0
    risk: float = 0.0  # what the first stop may lose
    slots: int = 0
    volatility: float = 0.0  # of the whole book, in one bar
    acts_at: int = OPEN
    session: int = ALWAYS
    basket: bool = False
    on_entries: bool = False
    scale: np.ndarray = NO_TABLE  # multiplies a weight; an order waits while it is NaN
    atr: np.ndarray = NO_TABLE
    returns: np.ndarray = NO_TABLE  # of the whole market, so that it ends where the window does
    priority: np.ndarray = NO_TABLE
    entry_price: np.ndarray = NO_TABLE
    exits: np.ndarray = np.empty((0, 0, 2), bool)  # of a long, and of a short
    session_ends: np.ndarray = np.empty((0, 0), bool)


# `price` is the quote before slippage, and `stop` the level of the position's stop at the time.
ORDER = record_type("ticker kind reason", "shares price stop")
POSITION = record_type(
    "works_at "  # the moment at which the order towards the weight `wanted` is sent, or IDLE
    "reason "
    "free_at "  # the first bar after the holding period
    "overruled "  # whether that period has kept it from an exit
    "ends_at "  # the bar of its time limit
    "entered_on entered_by "  # a bar, and a kind of order
    "offered_on",  # the bar of the entry `offer`, which waits for its moment
    "target "
    "acted_on "  # the target that it was last sized for, or NaN when that is due
    "weight "  # what that came to, before the whole book was scaled
    "stopped_side "  # after a stop, it stays flat until the target leaves this side
    "wanted offer side entry_price best_price atr "
    "cost",  # of a basket's leg, which its gain is measured on
)
# `bar` is the next to be traded. `units` is the balance over the time-weighted equity, `paid` the
# flow that is still to be invested, and `cut_short` counts the orders that did not fit.
STATUS = record_type(
    "bar next_change next_flow ruined cut_short", "cash units paid basket_paid basket_best"
)
FLOW = record_type("", "amount units")


class Book(NamedTuple):
    """The whole state of one account, from which it can be carried on."""

    shares: np.ndarray
    positions: np.ndarray
    status: np.ndarray
    flows: np.ndarray  # those that were paid, with the units after each
    orders: np.ndarray  # for the moment that was planned last
    resting: np.ndarray  # tickers x 3; there is no order without a price
    look_at: np.ndarray  # for each ticker, the next bar on which it may need anything
    looked: np.ndarray  # scratch lists of tickers
    chosen: np.ndarray

    @classmethod
    def flat(cls, tape: Tape) -> "Book":
        tickers = tape.mark.shape[1]
        book = cls(
            np.zeros(tickers), np.zeros(tickers, POSITION), np.zeros(1, STATUS),
            np.zeros(len(tape.flow_bars), FLOW), np.zeros(2 * tickers, ORDER),
            np.zeros((tickers, 3), ORDER), *np.zeros((3, tickers), np.int64),
        )  # fmt: skip
        book.positions["works_at"], book.status["units"] = IDLE, 1.0
        return book
