"""The options that a sweep adds to those of a run."""

from typing import Annotated, Any, Literal

from backtests.core.settings import Options, option

Objective = Literal["sharpe", "sortino", "calmar", "cagr", "total_return", "max_drawdown"]
_OBJECTIVE = "What to maximise: sharpe, sortino, calmar, cagr, total_return or max_drawdown."
_PARAMS = "Values to try: fast=5:50:5 (both ends count) or slow=100,200. One value fixes it."
_STRETCH = "Bars between picks of the walk-forward choice.  [default: 126; fewer for weekly bars]"


class SweepOptions(Options, total=False):
    params: Annotated[Any, option((), _PARAMS, "K=VALUES", repeat=True)]
    samples: Annotated[
        int | None, option(None, "Try this many combinations, at random.", "N", ge=2)
    ]
    objective: Annotated[Objective, option("sharpe", _OBJECTIVE, "NAME")]
    where: Annotated[str | None, option(None, 'Keep combinations such as "fast<slow".', "TEST")]
    holdout: Annotated[
        Any, option(None, "Hide the bars from this date on from the search.", "DATE")
    ]
    stretch_bars: Annotated[int | None, option(None, _STRETCH, "N", ge=2)]
