"""How a signal's targets are traded."""

from typing import Literal, Self

from pydantic import Field, model_validator

from feeds.settings import Parameters

MAINTENANCE = 0.25  # the least equity that a broker allows, as a part of gross exposure


class Trading(Parameters):
    """How a signal's targets are traded. Fractions, not percent: a stop of 8% is 0.08.

    Example:
        from strategies import Trading
        Trading(stop_loss=0.08, take_profit=0.25, allow_short=False)
        Trading(max_positions=10, stop_atr=2, risk_per_trade=0.01)
    """

    hold_bars: int | None = Field(None, ge=0, description="bars after an entry that ignore targets")
    max_bars: int | None = Field(None, ge=1, description="exit this many bars after an entry")
    stop_loss: float | None = Field(None, gt=0, lt=1, description="exit at this loss")
    take_profit: float | None = Field(None, gt=0, description="exit at this gain")
    trailing_stop: float | None = Field(
        None, gt=0, lt=1, description="exit this far from the best price since entry"
    )
    stop_atr: float | None = Field(None, gt=0, description="exit at a loss of this many ATRs")
    trailing_atr: float | None = Field(
        None, gt=0, description="exit this many ATRs from the best price since entry"
    )
    atr_bars: int = Field(14, ge=1, le=10**6, description="bars in Wilder's average true range")
    size: float = Field(1.0, gt=0, description="part of the account for a target of 1")
    max_positions: int | None = Field(
        None, ge=1, le=10**9, description="slots; each is size / this of the account"
    )
    risk_per_trade: float | None = Field(
        None, gt=0, lt=1, description="size so that the first stop loses this part of the account"
    )
    target_volatility: float | None = Field(
        None, gt=0, description="shrink each order to this yearly volatility"
    )
    portfolio_volatility: float | None = Field(
        None, gt=0, description="scale the whole book to this yearly volatility, within leverage"
    )
    leverage: float = Field(1.0, gt=0, description="the most gross exposure, over equity")
    rebalance: Literal["week", "month", "quarter", "year"] | None = Field(
        None, description="return to the targets at the first open of each"
    )
    rebalance_bars: int | None = Field(None, ge=1, description="bars between returns to the target")
    fill: Literal["open", "close"] = Field("open", description="where in the next bar orders fill")
    session: Literal["day", "night"] | None = Field(
        None, description="day is flat at each close; night holds only from a close to the open"
    )
    basket: bool = Field(False, description="the legs are one trade, and are stopped together")
    allow_short: bool = Field(True, description="if off, a negative target is flat")
    compound: bool = Field(True, description="size on current equity, not on starting cash")

    @property
    def uses_atr(self) -> bool:
        return bool(self.stop_atr or self.trailing_atr)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.risk_per_trade and not (self.stop_loss or self.trailing_stop or self.uses_atr):
            raise ValueError("risk_per_trade needs a stop to size from. Add stop_atr or stop_loss")
        if self.leverage > 1 / MAINTENANCE:
            raise ValueError(
                f"leverage={self.leverage:g} would start in a margin call, as equity must be "
                f"{MAINTENANCE:.0%} of the positions. Use {1 / MAINTENANCE:g} or less"
            )
        if self.size > max(self.leverage, 1):
            raise ValueError(
                f"size={self.size:g} is more than the whole account. It is a fraction, as in 0.5; "
                "to borrow, raise leverage too"
            )
        if self.max_bars and self.max_bars < (self.hold_bars or 0):
            raise ValueError(
                f"max_bars={self.max_bars} ends a trade that hold_bars={self.hold_bars} keeps. "
                "Raise max_bars, or lower hold_bars"
            )
        if self.rebalance and self.rebalance_bars:
            raise ValueError("rebalance and rebalance_bars are two schedules. Keep one")
        return self
