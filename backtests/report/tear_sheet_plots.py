"""The fourteen plots of the quantstats tear sheet, and the touches that some of them need."""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from backtests.report import figures

_WIDTH, _TALL, _LOW = 6.4, 3.3, 2.6  # inches
_MOST_YEARS = 100  # for plots with a mark for every year, or for every day of the calendar
_LEAST_POINTS = 3
_YEARS_LABELLED = 14
_MOST_VECTOR_POINTS = 8000


def plot_makers(
    plots: Any, own: pd.Series, other: pd.Series | None, per_year: float, cash_rate: float
) -> dict[str, Callable[[], Markup | None]]:
    """`plots` is `quantstats.plots`. A maker gives None if its plot does not suit the returns."""
    half_year = ceil(per_year / 2)
    rolling = {"period": half_year, "periods_per_year": per_year}
    paired, rolls = other is not None, 1 < half_year < len(own)
    few_years = own.index[-1].year - own.index[0].year < _MOST_YEARS

    def maker(
        name: str, plot: Callable[..., Any], *series: Any, suits: bool = True, **options: Any
    ) -> tuple[str, Callable[[], Markup | None]]:
        def make() -> Markup:
            look: dict[str, Any] = {"fontname": "sans-serif", "ylabel": "", "show": False}
            if plot is not plots.monthly_heatmap:
                look["subtitle"] = False
            height = _LOW if name.startswith(("rolling", "summed", "underwater")) else _TALL
            figure = plot(own, *series, figsize=(_WIDTH, height), **look, **options)
            if plot in touches:
                touches[plot](figure.axes[0])
            figure.set_layout_engine(None)  # it is laid out already; an engine would draw it twice
            return figures.image(
                figure, f"quantstats: {name}", raster=len(own) > _MOST_VECTOR_POINTS
            )

        return name, make if suits and len(own) >= _LEAST_POINTS else lambda: None

    touches: dict[Any, Callable[[Any], None]] = {
        plots.yearly_returns: partial(_label_years, first_year=own.index[0].year),
        plots.histogram: lambda axes: axes.xaxis.set_major_formatter(percent_tick),
        plots.monthly_heatmap: _in_red_and_blue,
        plots.distribution: _tidy_quantiles,
    }
    windows = {"window1": half_year, "window2": ceil(per_year)}
    above_cash: dict[str, Any] = {"suits": rolls, "rf": cash_rate, **rolling}
    heat = {"cbar": False, "returns_label": own.name}
    makers = [
        maker("cumulative returns", plots.returns, other),
        maker("log returns", plots.log_returns, other),
        maker("matched volatility", plots.returns, other, suits=paired, match_volatility=True),
        maker("yearly returns", plots.yearly_returns, other, suits=few_years),
        maker("distribution of monthly returns", plots.histogram, other),
        maker("summed returns", plots.daily_returns, other, suits=few_years),
        maker("rolling beta", plots.rolling_beta, other, suits=paired and rolls, **windows),
        maker("rolling volatility", plots.rolling_volatility, other, suits=rolls, **rolling),
        maker("rolling Sharpe ratio", plots.rolling_sharpe, **above_cash),
        maker("rolling Sortino ratio", plots.rolling_sortino, **above_cash),
        maker("longest drawdowns", plots.drawdowns_periods, title=own.name),
        maker("underwater plot", plots.drawdown),
        maker("monthly returns", plots.monthly_heatmap, suits=few_years, **heat),
        maker("return quantiles", plots.distribution, suits=few_years, title=own.name),
    ]
    return dict(makers)


def _label_years(axes: Any, first_year: int) -> None:
    """quantstats labels 0, 1, 2..., which is not where every version of pandas puts the bars."""
    places = [round(bar.get_x() + bar.get_width() / 2) for bar in axes.containers[0]]
    step = ceil(len(places) / _YEARS_LABELLED)
    axes.set_xticks([], minor=True)
    axes.set_xticks(places[::step], [str(first_year + n) for n in range(0, len(places), step)])
    axes.set_xlim(places[0] - 0.6, places[-1] + 0.6)
    axes.figure.tight_layout()


def percent_tick(value: float, _: object) -> str:
    """quantstats cuts the digits off, so that a tick at 10% may read 9%, and one at 0.4% 0%."""
    return f"{float(f'{round(value * 100, 6):.3g}'):z,.12g}%"


def _tidy_quantiles(axes: Any) -> None:
    """An outlying month is drawn once for each of its days, which makes the file large."""
    axes.yaxis.set_major_formatter(percent_tick)
    axes.figure.tight_layout()
    for line in axes.lines:
        if line.get_linestyle() == "None":
            line.set_data(np.unique(line.get_xydata(), axis=0).T)


def _in_red_and_blue(axes: Any) -> None:
    """The heat map runs from red to green, which many readers cannot tell apart."""
    mesh = axes.collections[0]
    reach = float(np.abs(mesh.get_array()).max()) or 1.0
    mesh.set_cmap(figures.DIVERGING)
    mesh.set_clim(-reach, reach)
    axes.grid(False)
    for label, value in zip(axes.texts, mesh.get_array().compressed(), strict=True):
        label.set(color="white" if abs(value) > 0.6 * reach else "black", size=9)
