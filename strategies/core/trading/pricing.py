"""The cost model: it prices each fill for both brokers, and tells sizing what money buys."""

from typing import NamedTuple

import numpy as np

from signals.compiled import compiled_in_place, inlined
from strategies.core.trading.costs import Costs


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


@compiled_in_place
def fill_price(costs: CostModel, quote: float, shares: float) -> float:
    return quote * (1 + costs.slippage) if shares > 0 else quote * (1 - costs.slippage)


@compiled_in_place
def fee(costs: CostModel, price: float, shares: float) -> float:
    value = abs(shares) * price
    tax = costs.sell_tax * value if shares < 0 else 0.0
    return max(costs.commission * value, costs.min_fee) + tax


@inlined
def affordable(costs: CostModel, money: float, quote: float, side: float) -> float:
    """A share uses up its quote as exposure, and loses its slippage, tax and commission."""
    price = fill_price(costs, quote, side)
    unit = quote + abs(price - quote) + (costs.sell_tax * price if side < 0 else 0.0)
    return min(money / (unit + costs.commission * price), (money - costs.min_fee) / unit)


@compiled_in_place
def whole_lots(costs: CostModel, shares: float, unadjusted: float) -> float:
    step = costs.lot * unadjusted  # one lot of real shares, in adjusted shares
    return np.floor(shares / step) * step if costs.lot else shares


@compiled_in_place
def carry(costs: CostModel, cash: float, owed: float, cash_return: float, years: float) -> float:
    """Interest on idle cash less the cost of borrowed shares. Short proceeds earn nothing."""
    return max(cash - owed, 0.0) * cash_return - owed * (costs.borrow_rate * years)
