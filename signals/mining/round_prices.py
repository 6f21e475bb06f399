"""Do trades cluster on round prices, and when in the day? After Ohta (2006)."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr

EVEN_SHARE = 0.2  # of last digits that are 0 or 5, when no price is favoured
_CHANGES_IN_A_BLOCK = 30
_FEWEST_BLOCKS = 5


def on_tick(prices: np.ndarray, tick: float) -> np.ndarray:
    ticks = prices / tick
    return np.abs(ticks - np.round(ticks)) < 0.02


def last_digits(prices: np.ndarray, tick: float) -> np.ndarray:
    return np.round(prices / tick).astype(np.int64) % 10


def clustering(digits: np.ndarray) -> dict[str, float]:
    """The share of round prices among trades in time order, with its error and p-value.

    Trades repeat the last price, so the chi-square, which takes them as independent, finds
    clustering in a random walk. The error and `p` treat each block of 30 price changes as one
    observation. They are NaN with under five blocks.
    """
    counts = np.bincount(digits, minlength=10)
    chi_square = float(((counts - counts.mean()) ** 2).sum() / counts.mean())
    is_round = digits % 5 == 0
    share = float(is_round.mean())
    block = np.cumsum(np.diff(digits, prepend=digits[0]) != 0) // _CHANGES_IN_A_BLOCK
    blocks = int(block[-1]) + 1
    error = p_value = np.nan
    if blocks >= _FEWEST_BLOCKS:
        squares = np.sum(np.bincount(block, is_round - share) ** 2) * blocks / (blocks - 1)
        independent = EVEN_SHARE * (1 - EVEN_SHARE) * len(digits)
        error = np.sqrt(max(squares, independent)) / len(digits)
        p_value = stdtr(blocks - 1, (EVEN_SHARE - share) / error)
    return {
        "trades": len(digits),
        "round_share": share,
        "error": float(error),
        "p": float(p_value),
        "share_of_0": counts[0] / len(digits),
        "share_of_5": counts[5] / len(digits),
        "chi_square": chi_square,
        "chi_square_p": float(chdtrc(9, chi_square)),
    }


def by_time_of_day(digits: np.ndarray, times: pd.DatetimeIndex, minutes: int) -> pd.DataFrame:
    """`clustering` for each stretch of the day, named by its start."""
    starts = np.asarray((times.hour * 60 + times.minute) // minutes * minutes)
    return pd.DataFrame(
        {"time": f"{start // 60:02}:{start % 60:02}", **clustering(digits[starts == start])}
        for start in np.unique(starts)
    )
