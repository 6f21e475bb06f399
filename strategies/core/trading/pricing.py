"""The cost model: it prices each fill for both brokers, and tells sizing what money buys."""

from typing import NamedTuple

import numpy as np

from signals.compiled import compiled_in_place, inlined
from strategies.core.trading.book import Tape
from strategies.core.trading.costs import Costs

_MOST_SLIPPAGE = 0.5  # the square-root law means nothing this far out
_IMPACT_ROUNDS = 20


class CostModel(NamedTuple):
    """`Costs` as fractions, for compiled code. Its methods are the functions below."""

    commission: float
    slippage: float
    min_fee: float
    sell_tax: float
    borrow_rate: float
    lot: float

    @classmethod
    def of(cls, costs: Costs) -> "CostModel":
        return cls(
            costs.commission_bps / 1e4, costs.slippage_bps / 1e4, costs.min_fee,
            costs.sell_tax_bps / 1e4, costs.borrow_rate, costs.lot or 0.0,
        )  # fmt: skip


class Rates(NamedTuple):
    """For each bar: what idle cash earns, and the calendar years since the bar before."""

    cash_return: np.ndarray
    elapsed_years: np.ndarray
    margin_growth: np.ndarray  # the logarithm of a debt's yearly growth; one, if it never changes


@compiled_in_place
def impact_at(tape: Tape, bar: int, ticker: int) -> float:
    return tape.impact[bar, ticker] if len(tape.impact) else 0.0


@compiled_in_place
def fill_price(costs: CostModel, quote: float, shares: float, impact: float) -> float:
    slippage = costs.slippage
    if impact:
        slippage = min(slippage + impact * np.sqrt(abs(shares)), _MOST_SLIPPAGE)
    return quote * (1 + slippage) if shares > 0 else quote * (1 - slippage)


@compiled_in_place
def fee(costs: CostModel, price: float, shares: float) -> float:
    value = abs(shares) * price
    tax = costs.sell_tax * value if shares < 0 else 0.0
    return max(costs.commission * value, costs.min_fee) + tax


@inlined
def selling_rate(costs: CostModel) -> float:
    return costs.commission + costs.slippage + costs.sell_tax


@inlined
def affordable(
    costs: CostModel, money: float, quote: float, side: float, impact: float, gearing: float
) -> float:
    """A share uses up its quote as exposure, and loses its slippage, tax and commission.

    What it loses is equity, and each unit of that would have carried `gearing` of exposure.
    """
    size = 1.0 if not impact else money / quote
    # Impact depends on the size. The guesses close in from either side, and the last is too small.
    for _ in range(2 * _IMPACT_ROUNDS + 1 if impact else 1):
        price = fill_price(costs, quote, side * max(size, 1e-300), impact)
        unit = quote + gearing * (abs(price - quote) + (costs.sell_tax * price if side < 0 else 0))
        by_rate = money / (unit + gearing * costs.commission * price)
        size = min(by_rate, (money - gearing * costs.min_fee) / unit)
    return size


@compiled_in_place
def whole_lots(costs: CostModel, shares: float, unadjusted: float) -> float:
    step = costs.lot * unadjusted  # one lot of real shares, in adjusted shares
    return np.floor(shares / step) * step if costs.lot else shares


@inlined
def fillable(costs: CostModel, shares: float, tape: Tape, bar: int, ticker: int) -> float:
    """As many of these shares as the bar can take."""
    if not len(tape.most_shares) or abs(shares) <= tape.most_shares[bar, ticker]:
        return shares
    most = whole_lots(costs, tape.most_shares[bar, ticker], tape.unadjusted[bar, ticker])
    return np.sign(shares) * most


@compiled_in_place
def carry(costs: CostModel, rates: Rates, bar: int, cash: float, owed: float) -> float:
    """Interest on idle or borrowed cash, less the cost of borrowed shares, since the last close.

    The proceeds of shorts are held against them, and earn nothing.
    """
    free, years = cash - owed, rates.elapsed_years[bar]
    rate = rates.cash_return[bar]
    if free < 0:
        rate = np.expm1(rates.margin_growth[min(bar, len(rates.margin_growth) - 1)] * years)
    return free * rate - owed * (costs.borrow_rate * years)
