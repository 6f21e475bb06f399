"""The forward test: a paper account against the range that its backtest predicted.

Both tests are time-uniform bounds (Robbins' normal mixture), so each errs at most 1 time in 20
however often it is looked at.
"""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from backtests.core.records import Promise
from backtests.daily.paper import Paper
from backtests.engine.account import Account
from backtests.engine.engine import buy_and_hold
from backtests.evidence.luck import SIGNIFICANCE

Status = Literal["keeping_up", "broken", "needs_more_time"]

_LEAST_BARS, _SPELL_BARS = 20, 63
_TUNED_YEARS = 0.25  # the bound is tightest after about eight times this
_DECAY = 0.94
_NARROWEST = 0.5  # of the backtest's variance, even on a calm bar or in cash
_RUIN = 1e-6  # what is left of a ruined account, so that it has a logarithm
_CALMEST = 0.1  # of the market's deviation; or any cost would break a strategy that sat in cash


class Outcome(NamedTuple):
    status: Status
    since: pd.Timestamp | None  # when that became clear
    curves: pd.DataFrame  # paper, market, expected, low and high, each starting at 1
    gain: float | None  # a year, beyond its part of the market's


def _returns(paper: Paper) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its own and the market's, above cash; and its gross exposure on each bar."""
    window, held = paper.window, paper.exposure
    own, market = (
        one - window.cash_return for one in (paper.returns, buy_and_hold(window).returns)
    )
    return own[1:], market[1:], np.maximum(held[1:], held[:-1])


def _growth(paper: Paper) -> np.ndarray:
    return np.log(np.maximum(paper.equity, _RUIN))


def promise_of(account: Account) -> Promise | None:
    if len(account.equity) <= _LEAST_BARS:
        return None
    past = Paper.of(account)
    (own, market, held), growth = _returns(past), np.diff(_growth(past))
    beta = np.cov(own, market)[0, 1] / market.var(ddof=1) if market.any() else 0.0
    spell = min(len(growth) // 10, _SPELL_BARS)  # good and bad bars may come in runs
    in_spells = pd.Series(growth).rolling(spell).sum().std() / np.sqrt(spell)
    return Promise(
        bars=len(own),
        bars_per_year=account.window.bars_per_year,
        growth=growth.mean(),
        deviation=max(growth.std(), in_spells, _CALMEST * market.std()),
        market_deviation=market.std(),
        exposure=np.sqrt(np.square(held).mean()),
        beta=np.nan_to_num(beta),
        gain=np.mean(own - np.nan_to_num(beta) * market),
        gain_deviation=np.std(own - np.nan_to_num(beta) * market),
    )


def forward_test(paper: Paper, promise: Promise, rivals: int = 1) -> Outcome:
    """`rivals` is how many strategies were recorded: one of many keeps up by luck alone."""
    (own, market, held), growth = _returns(paper), _growth(paper)[1:]
    bars, tuned = np.arange(1, len(own) + 1), _TUNED_YEARS * promise.bars_per_year
    # The range follows what was known of each bar: how wild the market was, and how much was held.
    usual = promise.market_deviation**2 or 1.0
    wildness = pd.Series(np.r_[1.0, market[:-1] ** 2 / usual]).ewm(alpha=1 - _DECAY, adjust=False)
    size = np.square(held / (promise.exposure or 1.0))
    steps = np.maximum(wildness.mean().to_numpy() * size, _NARROWEST)
    # The backtest's own mean is uncertain too.
    reach = promise.deviation * _bound(steps.cumsum() + bars**2 / promise.bars, tuned, SIGNIFICANCE)
    expected = bars * promise.growth

    gains = own - promise.beta * market
    calm = max(promise.gain_deviation, _CALMEST * promise.market_deviation) ** 2 or 1.0
    # A run of small gains can hide a rare loss, so the noise is never less than the backtest's.
    noise = np.maximum(np.square(gains).cumsum() / calm, bars)
    is_clear = gains.cumsum() > np.sqrt(calm) * _bound(noise, tuned, SIGNIFICANCE / rivals)

    status: Status = "needs_more_time"
    index, since = paper.window.index, None
    if (is_below := growth < expected - reach).any():
        status, since = "broken", index[is_below.argmax() + 1]
    elif is_clear.any():
        status, since = "keeping_up", index[is_clear.argmax() + 1]
    logs = {"expected": expected, "low": expected - reach, "high": expected + reach}
    curves = curves_of(paper).assign(**{k: np.exp(np.r_[0.0, v]) for k, v in logs.items()})
    return Outcome(status, since, curves, float(gains.mean() * promise.bars_per_year))


def curves_of(paper: Paper) -> pd.DataFrame:
    market = Paper.of(buy_and_hold(paper.window))
    return pd.DataFrame({"paper": paper.equity, "market": market.equity}, paper.window.index)


def years_to_confirm(promise: Promise, rivals: int) -> float | None:
    """By when the backtest's gain would clear the bound; None if not in a century."""
    years = np.geomspace(0.05, 100, 200)
    bars, tuned = years * promise.bars_per_year, _TUNED_YEARS * promise.bars_per_year
    noise = max(promise.gain_deviation, _CALMEST * promise.market_deviation)
    clears = bars * promise.gain > noise * _bound(bars, tuned, SIGNIFICANCE / rivals)
    return float(years[clears.argmax()]) if clears.any() else None


def _bound(variance: np.ndarray, tuned: float, chance: float) -> np.ndarray:
    """A sum without drift ever rises above this with at most that chance (Howard et al., 2021)."""
    total = variance + tuned
    return np.sqrt(2 * total * np.log(1 + np.sqrt(total / tuned) / (2 * chance)))
