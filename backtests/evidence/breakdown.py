"""Where a result came from: which years, markets, tickers and purchases, and at what cost."""

from bisect import bisect_left

import numpy as np

from backtests.core.records import BreakEven, CostPoint, Purchases, Stretch, TickerProfit
from backtests.engine.account import Account
from backtests.engine.metrics import yearly_rate
from feeds.sessions import session_ends

BEAR_FALL = 0.2
_COSTS_SHOWN_BPS = (0, 2, 5, 10, 20, 50)
_STEPS, _STEP_BPS = range(2**23), 5000 / 2**23  # the costs that are searched
_RANDOM_DAYS = 5000
_ROUNDING = 1e-12


def by_year(account: Account, held: Account) -> list[Stretch]:
    years = account.window.index.year.to_numpy()[1:]
    return [_stretch(str(year), years == year, account, held) for year in np.unique(years)]


def by_regime(account: Account, held: Account) -> list[Stretch]:
    bear = bear_bars(held.equity)[1:]
    periods = (("bull", ~bear), ("bear", bear))
    return [_stretch(label, bars, account, held) for label, bars in periods if bars.any()]


def bear_bars(equity: np.ndarray) -> np.ndarray:
    """From a peak to the trough 20% or more below it. A rise of 20% confirms the trough.

    This uses hindsight, so it is for reports only.
    """
    bear, start = np.zeros(len(equity), bool), 0
    while True:
        rest = equity[start:]
        fallen = rest <= np.maximum.accumulate(rest) * (1 - BEAR_FALL)
        if not fallen.any():
            return bear
        confirmed = start + int(fallen.argmax())
        peak = start + int(equity[start:confirmed].argmax())
        rest = equity[confirmed:]
        risen = rest >= np.minimum.accumulate(rest) * (1 + BEAR_FALL)
        start = confirmed + int(rest[: risen.argmax() or None].argmin())
        bear[peak + 1 : start + 1] = True


def _stretch(label: str, bars: np.ndarray, account: Account, held: Account) -> Stretch:
    strategy, buy_and_hold = (np.prod(1 + one.returns[1:][bars]) - 1 for one in (account, held))
    return Stretch(label=label, bars=bars.sum(), strategy=strategy, buy_and_hold=buy_and_hold)


def by_ticker(account: Account) -> list[TickerProfit]:
    tickers, trades = account.window.market.tickers, account.trades
    counts = np.bincount(trades["ticker"], minlength=len(tickers))
    profits = np.bincount(trades["ticker"], trades["pnl"], len(tickers))
    return [
        TickerProfit(ticker=tickers[column], trades=counts[column], pnl=profits[column])
        for column in np.argsort(-profits, kind="stable")
    ]


def purchases(account: Account) -> Purchases:
    """Each long trade from its first fill to its last, before costs, beside other days' trades."""
    tape, long = account.window.tape, account.trades["side"] > 0
    trades = account.trades[long]
    if not len(trades):
        return Purchases(
            accuracy=None, mean_return=None, random_accuracy=None, random_mean_return=None
        )
    starts, ends = trades["entry_bar"], account.trade_ends[long]
    own, chance = trades["last_quote"] / trades["first_quote"] - 1, np.empty((len(trades), 2))
    window, trading, may_enter = account.window, account.trading, ~np.isnan(tape.open)
    if trading.session == "night":
        may_enter &= session_ends(window.market)[window.start :]
    for ticker in np.unique(trades["ticker"]):
        opens, mark = tape.open[:, ticker], tape.mark[:, ticker]
        at_open = np.r_[np.where(np.isnan(opens), mark, opens), mark[-1]]
        bought = (
            np.r_[mark, mark[-1]]
            if trading.fill == "close" or trading.session == "night"
            else at_open
        )
        sold = {"day": np.r_[mark[0], mark], "night": at_open, None: bought}[trading.session]
        days = np.flatnonzero(may_enter[1:, ticker]) + 1
        mine = np.flatnonzero(trades["ticker"] == ticker)
        lengths = ends[mine] - starts[mine]
        for length in np.unique(lengths):
            fitting = days[: max(1, days.searchsorted(len(sold) - length))]
            fitting = fitting[:: -(-len(fitting) // _RANDOM_DAYS)]
            gains = sold[fitting + length] / bought[fitting] - 1
            chance[mine[lengths == length]] = (gains > _ROUNDING).mean(), gains.mean()
    return Purchases(
        accuracy=(own > _ROUNDING).mean(),
        mean_return=own.mean(),
        random_accuracy=chance[:, 0].mean(),
        random_mean_return=chance[:, 1].mean(),
    )


def break_even(account: Account, held: Account) -> BreakEven:
    """The same fills at another cost. It is exact to first order, and suits any kind of plugin."""
    fills = account.fills
    turnover = account.per_bar(np.abs(fills["shares"]) * fills["quote"])
    if not turnover.any():
        return BreakEven(paid_bps=None, to_zero_bps=None, to_buy_and_hold_bps=None, curve=[])
    traded = turnover > 0
    untouched = np.prod(1 + account.returns[~traded])
    free, turnover = (1 + account.returns + account.trading_costs)[traded], turnover[traded]

    def total_return(cost_bps: float) -> float:
        return float(untouched * np.prod(np.maximum(free - turnover * cost_bps / 1e4, 0)) - 1)

    def cost_for(goal: float) -> float | None:
        if total_return(0) <= goal:
            return None
        too_dear = bisect_left(_STEPS, True, key=lambda n: total_return(n * _STEP_BPS) <= goal)
        return round((too_dear - 1) * _STEP_BPS, 2)

    paid = float(account.trading_costs.sum() / turnover.sum() * 1e4)
    curve = {float(cost): total_return(cost) for cost in _COSTS_SHOWN_BPS if abs(cost - paid) > 0.1}
    curve[round(paid, 1)] = account.equity[-1] / account.equity[0] - 1
    return BreakEven(
        paid_bps=paid,
        to_zero_bps=cost_for(0.0),
        to_buy_and_hold_bps=cost_for(held.equity[-1] / held.equity[0] - 1),
        curve=[
            CostPoint(
                cost_bps=cost, total_return=total, cagr=yearly_rate(total, account.window.years)
            )
            for cost, total in sorted(curve.items())
        ],
    )
