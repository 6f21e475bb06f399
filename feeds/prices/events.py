"""Where the adjusted close contradicts the source's own splits, dividends and units."""

import numpy as np

from feeds.errors import InputError
from feeds.prices.quotes import PRICES, Quotes, RepairLog, is_heavily_traded, product_after, steps

PLAIN_SPLIT = np.log(1.2)  # a smaller one cannot be told from an ordinary gap
SPLIT_REACH_BARS = 30
_HUNDREDFOLD = np.log(100)
_TINY_DIVIDEND, _HUGE_DIVIDEND = 0.001, 0.15  # of the price
_TOLERATED = 0.03


def in_one_unit(quotes: Quotes, repairs: RepairLog) -> Quotes:
    """Pence among pounds: the price leaps 100-fold, and later leaps back."""
    close = quotes.values["close"]
    if close.max() < 50 * close.min():
        return quotes
    moves = np.log(steps(close))
    leaps = np.sign(moves) * (np.abs(np.abs(moves) - _HUNDREDFOLD) < 0.2)
    level = leaps.cumsum()
    if np.count_nonzero(leaps) < 2 or np.ptp(level) != 1:
        return quotes
    traded = np.flatnonzero(quotes.values.get("volume", close) > 0)
    scale = 100.0 ** (level[traded[-1] if len(traded) else -1] - level)
    repairs.add("Mended prices that were 100 times too large or small on {}", quotes, scale != 1)
    roles = quotes.values.keys() & {*PRICES, "adj_close"}
    return quotes.having(**{role: quotes.values[role] * scale for role in roles})


def missed_splits(
    quotes: Quotes, factor: np.ndarray, listed: np.ndarray, real: list[int], repairs: RepairLog
) -> np.ndarray:
    """The ratio of each jump that a listed split left: dated wrongly, or applied twice.

    The moves on the rows in `real` are vouched for, and heavy trading vouches for any.
    """
    ratios, moves = np.ones(len(quotes)), np.log(steps(quotes.values["close"] * factor))
    volume = np.nan_to_num(quotes.values.get("volume", 0 * moves))
    for row in np.flatnonzero(np.abs(np.log(listed)) >= PLAIN_SPLIT).tolist():
        size, first = abs(np.log(listed[row])), max(row - SPLIT_REACH_BARS, 0)
        near = np.abs(moves[first : row + SPLIT_REACH_BARS])
        at = int(near.argmax())
        # No news is as large as a large split, so that may come on top of a bad day.
        slack = size / 3 if size > np.log(4) else size / 10
        if first + at in real or is_heavily_traded(volume, first + at, np.exp(moves[first + at])):
            continue
        if abs(near[at] - size) < slack and near[at] > 2 * np.delete(near, at).max(initial=0):
            ratios[first + at] = np.exp(-np.sign(moves[first + at]) * size)
            moves[first + at] += np.log(ratios[first + at])
    repairs.add("Mended {} that the prices show on the wrong day", quotes, ratios != 1, "split")
    return ratios


def dividend_corrections(
    quotes: Quotes, factor: np.ndarray, shown: np.ndarray, gaps: np.ndarray, repairs: RepairLog
) -> np.ndarray:
    """What each step of the vendor's `factor` lacks, by the dividends and the falls in price.

    `shown` are the splits that the quoted prices show, and `gaps` their moves overnight.
    """
    paid, gains = (
        np.nan_to_num(quotes.values.get(role, 0 * gaps)) for role in ("dividend", "gain")
    )
    paid = np.where(gains > paid * 1.001, paid + gains, paid)  # Yahoo's dividends hold the gains
    corrections, rows = np.ones(len(quotes)), np.flatnonzero(paid[1:] > 0) + 1
    if not len(rows):
        return corrections
    before = quotes.values["close"][rows - 1] / shown[rows]
    own, falls = paid[rows] / before, -np.expm1(gaps[rows]) * shown[rows] - shown[rows] + 1
    all_steps = np.log(steps(factor) / shown)
    rest = all_steps.copy()
    rest[rows] = 0
    beside = rest[rows - 1] + np.append(rest, 0)[rows + 1]  # a step may come a day early or late
    taken = -np.expm1(-(all_steps[rows] + beside))
    slack = np.maximum(4 * np.quantile(np.abs(rest), 0.9) + 5e-4, 0.2 * own)
    usual_gap = _spread(gaps, rows)

    # Some vendors restate dividends for later splits, and not prices; or the reverse.
    listed = quotes.values.get("split", shown)
    later = product_after(np.where(listed > 0, listed, shown))[rows]
    for restated in (own * later, own / later):
        own = np.where(np.abs(taken / restated - 1) < 0.2, restated, own)
    # Others list them on the day when they are paid, and so have their steps elsewhere.
    elsewhere = rest.sum() - beside.sum()
    if np.mean(np.abs(taken) < own / 10) > 0.5 and elsewhere > own.sum() / 2:
        return corrections

    is_huge = (own > _HUGE_DIVIDEND) & (falls < own / 4)
    tiny = own < _TINY_DIVIDEND
    moves = np.log(steps(quotes.values["close"]) * shown)
    is_tiny = tiny.sum() >= 3 and any(
        -changes[rows[tiny]].mean()
        > max(50 * own[tiny].mean(), 3 * _spread(changes, rows) / np.sqrt(tiny.sum()))
        for changes in (gaps, moves)
    )
    own = own * np.where(is_huge, 0.01, np.where(tiny & is_tiny, 100, 1))
    disputed = np.abs(taken - own) > np.where(is_huge, 0.05, slack)
    is_missed = disputed & (np.abs(taken) < own / 10)
    twice = np.stack([2 * own, own + gains[rows] / before])
    is_twice = disputed & (np.abs(taken - twice) < slack / 2).any(axis=0)
    is_twice &= np.abs(falls - own)[is_twice].sum() < np.abs(falls - taken)[is_twice].sum()
    is_plain = disputed & (np.abs(taken - own) > 5 * usual_gap)
    mended = is_missed | is_twice | (is_plain & (np.abs(falls - own) < np.abs(falls - taken)))
    mended &= own < 1

    unexplained = disputed & ~(mended | is_plain | (np.abs(taken - twice[1]) < slack))
    if not quotes.is_download and abs((taken - own)[unexplained].sum()) > _TOLERATED:
        first = int(unexplained.argmax())
        raise InputError(
            f"{quotes.where(rows[first])} has a dividend of {own[first]:.2%} of the price, but its "
            f"adjusted close allows for {taken[first]:.2%}. Leave out the column that is wrong, "
            "with --columns dividend=- or --columns adj_close=-."
        )
    corrections[rows[mended]] = (1 - taken[mended]) / (1 - own[mended])
    sentence = "Mended the adjusted close, which was wrong for {}"
    repairs.add(sentence, quotes, corrections != 1, "dividend")
    return corrections


def _spread(changes: np.ndarray, events: np.ndarray) -> float:
    """The standard deviation on other days, by a measure that a few leaps do not sway."""
    return 1.25 * float(np.mean(np.abs(np.delete(changes, events))))
