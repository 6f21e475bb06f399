"""What the trading rules read, and what they remember. Bars count from the start of the window."""

from typing import NamedTuple

import numpy as np

REASONS = (
    "signal", "stop_loss", "trailing_stop", "take_profit", "delisted", "not_member", "ruin", "open",
)  # fmt: skip
SIGNAL, STOP_LOSS, TRAILING_STOP, TAKE_PROFIT, DELISTED, NOT_MEMBER, RUIN, STILL_OPEN = range(8)
OPEN, CLOSE, LIMIT, STOP = range(4)  # the kinds of order
NEVER = np.iinfo(np.int64).max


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


class Changes(NamedTuple):
    """Target weights as events in date order: `weight` is known at the close of `bar`."""

    bar: np.ndarray
    ticker: np.ndarray
    weight: np.ndarray
    scale: np.ndarray  # dates x tickers, multiplies the weight when an order is sized; or empty


class Rules(NamedTuple):
    """`Trading` as numbers. 0 turns a rule off."""

    hold_bars: float = 0.0
    stop_loss: float = 0.0
    take_profit: float = 0.0
    trailing_stop: float = 0.0
    rebalance_bars: float = 0.0
    fixed_stake: float = 0.0


ORDER = record_type("ticker kind reason", "shares price")
# `free_at` is the first bar after the holding period. `acted_on` is the target that the position
# was last sized for, or NaN when that is due; `wanted` is the weight that a due increase aims at.
# After a stop, the ticker stays flat until the target leaves `stopped_side`.
POSITION = record_type("free_at", "target acted_on wanted side stopped_side entry_price best_price")
STATUS = record_type("bar next_change ruined", "cash")  # `bar` is the next to be traded


class Book(NamedTuple):
    """The whole state of one account, from which it can be carried on. All zeros is flat."""

    shares: np.ndarray
    positions: np.ndarray
    status: np.ndarray
    orders: np.ndarray  # for the open that was planned last
    resting: np.ndarray  # each ticker's stop and then its limit; there is none without a price
    look_at: np.ndarray  # for each ticker, the next bar on which it may need anything
    increases: np.ndarray  # scratch: the tickers to be increased on the planned bar

    @classmethod
    def flat(cls, tickers: int) -> "Book":
        return cls(
            np.zeros(tickers), np.zeros(tickers, POSITION), np.zeros(1, STATUS),
            *np.zeros((2, 2 * tickers), ORDER), *np.zeros((2, tickers), np.int64),
        )  # fmt: skip
