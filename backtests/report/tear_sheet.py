"""The quantstats tear sheet: its metrics, tables and plots, as plain data for the page.

`tear_sheet(curves_of(result))` is a pure function of small, picklable arguments, so it may be made
in another process. It calls the parts of `quantstats.reports.html` one by one: each figure is then
drawn once instead of three times, and a part that cannot be made does not take the rest with it.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from backtests.report import figures
from backtests.report.tear_sheet_metrics import Track, figures_of_track
from backtests.report.tear_sheet_plots import plot_makers

if TYPE_CHECKING:  # a worker that makes the sheet need not load the engine
    from backtests.running.measuring import RunData

STRATEGY, BUY_AND_HOLD = "Strategy", "Buy and hold"
_WORST_DRAWDOWNS = 10
_PLOT_STYLE = {"axes.grid": True, "xtick.major.size": 0, "ytick.major.size": 0}


@dataclass(frozen=True)
class Curves:
    """Columns `strategy`, `buy_and_hold` and `cash`: what each was worth at a period's end."""

    values: pd.DataFrame
    years: float
    cash_rate: float
    intraday: bool = False  # if so, a period is a day; otherwise it is a bar


@dataclass(frozen=True)
class Sheet:
    version: str
    intraday: bool
    periods: int
    metrics: dict[str, dict[str, Any]] | None = None  # by account, and then by name
    years: pd.DataFrame | None = None  # in percent
    drawdowns: pd.DataFrame | None = None
    plots: list[Markup] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    idle: bool = False  # the strategy did nothing, so the sheet is of buy-and-hold alone


def curves_of(result: "RunData") -> Curves:
    values = result.growth[["strategy", "buy_and_hold"]].assign(
        cash=(1 + result.cash_returns).cumprod()
    )
    days = values.index.to_numpy().astype("datetime64[D]")
    closes = np.r_[True, days[1:-1] != days[2:], True]  # the first row is where it starts from
    years = (result.window.bars - 1) / result.window.bars_per_year
    return Curves(values[closes], years, result.costs.cash_rate, intraday=not closes.all())


def tear_sheet(curves: Curves) -> Sheet:
    returns = _returns(curves.values)
    own, held = returns.strategy.rename(STRATEGY), returns.buy_and_hold.rename(BUY_AND_HOLD)
    idle = bool(np.allclose(own, returns.cash, rtol=0, atol=1e-12))
    compared = [held] if idle else [own, held]
    own, other = (held, None) if idle else (own, held)
    per_year, cash_rate = len(returns) / curves.years, curves.cash_rate
    # quantstats takes returns for prices if none is negative and one is above 100%.
    like_prices = any(one.min() >= 0 and one.max() >= 1 for one in compared)
    parts: dict[str, Any] = {}
    with _quantstats() as quantstats:
        start = curves.values.index[0].normalize()
        tracks = [
            Track(
                quantstats.stats, one, returns.cash, other if one is own else None, per_year, start
            )
            for one in compared
        ]
        makers: dict[str, Callable[[], Any]] = {
            "metrics": lambda: {one.r.name: figures_of_track(one) for one in tracks},
            "years": lambda: pd.DataFrame({one.r.name: 100 * one.by("Y") for one in tracks}),
            "drawdowns": lambda: tracks[0].falls.head(_WORST_DRAWDOWNS),
            **plot_makers(quantstats.plots, own, other, per_year, cash_rate),
        }
        for name, make in makers.items():
            with suppress(Exception):  # it is named as left out; no part may cost the run
                parts[name] = None if like_prices else make()
    left_out = [name for name in makers if parts.get(name) is None]
    tables = {name: parts.pop(name, None) for name in ("metrics", "years", "drawdowns")}
    plots = [plot for plot in parts.values() if plot is not None]
    return Sheet(
        quantstats.__version__, curves.intraday, len(returns), **tables, plots=plots,
        left_out=left_out, idle=idle,
    )  # fmt: skip


def load_libraries() -> None:
    """They take as long to import as the sheet does to draw."""
    with _quantstats():
        pass


def _returns(values: pd.DataFrame) -> pd.DataFrame:
    """After ruin there are none, and the period of the ruin takes all that was finally lost."""
    ruined = (values <= 0).cummax()
    returns = values.mask(ruined, values.iloc[-1], axis=1).pct_change()
    returns = returns.mask(ruined.shift(fill_value=False), 0.0).iloc[1:]
    return returns.set_axis(returns.index.normalize().rename(None))


@contextmanager
def _quantstats() -> Iterator[Any]:
    """quantstats, drawing off screen in our style. Nothing of this outlasts the block."""
    with ExitStack() as undo:
        if gc.isenabled():
            gc.disable()  # collecting among the modules' and figures' many objects is slow
            undo.callback(gc.enable)
        with figures.style():  # importing it sets a global theme
            import quantstats
            from matplotlib import pyplot

        open_figures = set(pyplot.get_fignums())
        undo.callback(pyplot.switch_backend, pyplot.get_backend())
        pyplot.switch_backend("svg")
        try:
            with figures.style(_PLOT_STYLE), np.errstate(all="ignore"), pyplot.ioff():
                yield quantstats
        finally:
            for number in set(pyplot.get_fignums()) - open_figures:
                pyplot.close(number)
