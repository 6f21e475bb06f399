"""What trading costs."""

from pydantic import Field

from signals.base import Parameters


class Costs(Parameters):
    """A basis point (bps) is 0.01% of an order's value. Rates are yearly fractions."""

    commission_bps: float = Field(2.0, ge=0, le=1000)
    slippage_bps: float = Field(3.0, ge=0, le=1000)
    min_fee: float = Field(0.0, ge=0)
    sell_tax_bps: float = Field(0.0, ge=0, le=1000)
    borrow_rate: float = Field(0.003, ge=0, le=1)
    lot: float | None = Field(None, gt=0)
