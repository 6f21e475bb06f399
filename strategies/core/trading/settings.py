"""How a signal's targets are traded."""

from pydantic import Field

from feeds.settings import Parameters


class Trading(Parameters):
    """How a signal's targets are traded. Fractions, not percent: a stop of 8% is 0.08.

    Example:
        from strategies import Trading
        Trading(stop_loss=0.08, take_profit=0.25, allow_short=True)
    """

    hold_bars: int | None = Field(None, ge=0, description="bars after an entry that ignore targets")
    stop_loss: float | None = Field(None, gt=0, lt=1, description="exit at this loss")
    take_profit: float | None = Field(None, gt=0, description="exit at this gain")
    trailing_stop: float | None = Field(
        None, gt=0, lt=1, description="exit this far from the best price since entry"
    )
    size: float = Field(1.0, gt=0, le=1, description="part of the account for a target of 1")
    target_volatility: float | None = Field(
        None, gt=0, description="shrink each order to this yearly volatility"
    )
    rebalance_bars: int | None = Field(None, ge=1, description="bars between returns to the target")
    allow_short: bool = Field(False, description="if off, a negative target is flat")
    compound: bool = Field(True, description="size on current equity, not on starting cash")
