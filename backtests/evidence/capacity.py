"""How much money a strategy could take before its own orders moved the prices."""

import numpy as np

from backtests.core.records import Capacity
from backtests.engine.account import Account


def capacity_of(account: Account) -> Capacity:
    window, fills = account.window, account.fills
    volume = window.market.volume[fills["bar"] + window.start, fills["ticker"]]
    if not (has_volume := volume > 0).any():
        return Capacity()
    share = (np.abs(fills["shares"])[has_volume] / volume[has_volume]).max()
    parts, impact = _impacts(account)
    gain = (account.returns - window.cash_return).sum()
    gain += window.terms.costs.impact * parts @ _impact_of(account, np.abs(fills["shares"]))
    if not (gain > 0 and account.equity[-1] > account.equity[0] and impact.any()):
        return Capacity(largest_volume_share=share)
    # Impact grows with the root of the account.
    size = window.terms.cash * (gain / 2 / (parts @ impact)) ** 2
    return Capacity(account_size=size, largest_volume_share=share)


def impact_drag(account: Account) -> float:
    """The yearly cost, beyond the slippage paid, if every order were sized on the starting cash."""
    costs, (parts, impact) = account.window.terms.costs, _impacts(account)
    unpaid = np.maximum(impact * (1 - costs.impact) - costs.slippage_bps / 1e4, 0)
    return float(unpaid @ parts / account.window.years)


def _impacts(account: Account) -> tuple[np.ndarray, np.ndarray]:
    """Each fill as a part of the equity, and its impact had that equity been the starting cash."""
    fills = account.fills
    equity = account.balance[fills["bar"] - 1]
    shares = np.divide(np.abs(fills["shares"]), equity, out=np.zeros(len(fills)), where=equity > 0)
    return shares * fills["quote"], _impact_of(account, shares * account.window.terms.cash)


def _impact_of(account: Account, shares: np.ndarray) -> np.ndarray:
    window, fills = account.window, account.fills
    return window.liquidity[1][fills["bar"] + window.start, fills["ticker"]] * np.sqrt(shares)
