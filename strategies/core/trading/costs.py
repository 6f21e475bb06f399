"""What trading costs, as the user states it."""

from feeds.settings import Options, option


class Costs(Options):
    """A basis point (bps) is 0.01% of an order's value. Rates are yearly fractions.

    Example:
        from backtests import backtest
        from strategies import Costs
        backtest("sma_cross", "MSFT", quick=True, **dict(Costs(commission_bps=10, lot=100)))
    """

    commission_bps: float = option(2.0, "Commission; 1 bps is 0.01%.", ge=0, le=1000)
    slippage_bps: float = option(3.0, "Price lost on each fill.", ge=0, le=1000)
    min_fee: float = option(0.0, "The least commission on an order.", ge=0)
    sell_tax_bps: float = option(0.0, "Tax on each sale.", ge=0, le=1000)
    borrow_rate: float = option(0.003, "Yearly cost of a short, as a fraction.", "R", ge=0, le=1)
    lot: float | None = option(None, "Trade whole lots of this many shares.", "N", gt=0)
    margin_rate: float | None = option(
        None, "Yearly cost of borrowed cash; the cash rate plus 0.015 by default.", "R", ge=0, le=1
    )
    impact: float = option(
        0.0,
        "Slippage grows by K x volatility x the root of an order's share of volume.",
        "K",
        ge=0,
        le=100,
    )
    max_volume_share: float | None = option(
        None, "An order fills at most this part of the usual volume in a bar.", "X", gt=0, le=1
    )
