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
_LEAST_POINTS, _MOST_BETA, _SHADED = 3, 50, 5
_YEARS_LABELLED = 14
_MOST_VECTOR_POINTS = 8000
_OUR_COLOURS = {"#fedd78": figures.BUY_AND_HOLD, "#348dc1": figures.STRATEGY}
_BOX_COLOURS = ("#c9941d", "#166c9c", "#148a6a", "#c283a6", "#68afd7")  # `figures.COLOURS`, muted


def plot_makers(
    plots: Any, own: pd.Series, other: pd.Series | None, per_year: float, cash_rate: float
) -> dict[str, Callable[[], Markup | None]]:
    """`plots` is `quantstats.plots`. A maker gives None if its plot does not suit the returns."""
    half_year = ceil(per_year / 2)
    paired, rolls = other is not None, 1 < half_year < len(own)
    # Against returns that hardly vary a beta is vast, and quantstats makes a tick for every 0.5.
    has_beta = (
        rolls
        and other is not None
        and all(
            (own.rolling(bars).std() < _MOST_BETA * (swings := other.rolling(bars).std()))[
                bars - 1 :
            ].all()
            and not (swings < 1e-9).any()
            for bars in (half_year, ceil(per_year))
        )
    )
    few_years = own.index[-1].year - own.index[0].year < _MOST_YEARS
    curves = (plots.returns, plots.log_returns, plots.daily_returns, plots.drawdown)
    touches: dict[Any, list[Callable[[Any], None]]] = {
        **{plot: [_recolour, _in_percent] for plot in curves},
        plots.yearly_returns: [_recolour, partial(_label_years, first_year=own.index[0].year)],
        plots.histogram: [_recolour, lambda axes: axes.xaxis.set_major_formatter(_percent_tick)],
        plots.drawdowns_periods: [_in_percent, partial(_shade_the_deepest, returns=own)],
        plots.rolling_beta: [_recolour, partial(_without_warm_up, bars=half_year)],
        plots.monthly_heatmap: [_in_red_and_blue],
        plots.distribution: [_tidy_quantiles],
    }

    def make(name: str, plot: Any, *series: Any, suits: bool = True, **options: Any) -> Any:
        if not suits or len(own) < _LEAST_POINTS:
            return None
        if plot is not plots.monthly_heatmap:
            options["subtitle"] = False
        size = _WIDTH, _LOW if name.startswith(("rolling", "summed", "underwater")) else _TALL
        returns = _after_a_flat_day(own) if plot is plots.drawdowns_periods else own
        figure = plot(
            returns, *series, figsize=size, fontname="sans-serif", ylabel="", show=False, **options
        )
        figure.axes[0].xaxis.set_label_coords(0, 0)  # finding a place for the empty label is slow
        for touch in touches.get(plot, [_recolour]):
            touch(figure.axes[0])
        figure.set_layout_engine(None)  # it is laid out already; an engine would draw it twice
        return figures.image(figure, f"quantstats: {name}", raster=len(own) > _MOST_VECTOR_POINTS)

    rolling: dict[str, Any] = {"suits": rolls, "period": half_year, "periods_per_year": per_year}
    windows: dict[str, Any] = {"window1": half_year, "window2": ceil(per_year)}
    matched: dict[str, Any] = {"suits": paired, "match_volatility": True}
    heat: dict[str, Any] = {"suits": few_years, "cbar": False, "returns_label": own.name}
    makers = [
        partial(make, "cumulative returns", plots.returns, other),
        partial(make, "log returns", plots.log_returns, other),
        partial(make, "matched volatility", plots.returns, other, **matched),
        partial(make, "yearly returns", plots.yearly_returns, other, suits=few_years),
        partial(make, "distribution of monthly returns", plots.histogram, other),
        partial(make, "summed returns", plots.daily_returns, other, suits=few_years),
        partial(make, "rolling beta", plots.rolling_beta, other, suits=has_beta, **windows),
        partial(make, "rolling volatility", plots.rolling_volatility, other, **rolling),
        partial(make, "rolling Sharpe ratio", plots.rolling_sharpe, rf=cash_rate, **rolling),
        partial(make, "rolling Sortino ratio", plots.rolling_sortino, rf=cash_rate, **rolling),
        partial(make, "worst drawdowns", plots.drawdowns_periods, title=own.name),
        partial(make, "underwater plot", plots.drawdown),
        partial(make, "monthly returns", plots.monthly_heatmap, **heat),
        partial(make, "return quantiles", plots.distribution, suits=few_years, title=own.name),
    ]
    return {maker.args[0]: maker for maker in makers}


def drawdown_periods(returns: pd.Series) -> pd.DataFrame:
    """Each spell under an earlier peak, the deepest first."""
    level = (1 + returns).cumprod()
    depth = level / level.cummax().clip(lower=1) - 1
    under = depth < -1e-12
    spells = depth[under].rename_axis("day").reset_index(name="depth")
    spells = spells.groupby((~under).cumsum()[under].to_numpy())
    table = spells.agg(start=("day", "first"), end=("day", "last"), depth=("depth", "min"))
    table["bottom"] = depth[under].index[spells["depth"].idxmin().to_numpy(int)]
    table["days"] = (table["end"] - table["start"]).dt.days + 1
    table["is_over"] = table["end"] < returns.index[-1]
    return table.sort_values("depth", kind="stable")


def _shade_the_deepest(axes: Any, returns: pd.Series) -> None:
    """quantstats shades the longest, under a title that says the worst."""
    for patch in list(axes.patches):
        patch.remove()
    for spell in drawdown_periods(returns).head(_SHADED).itertuples():
        axes.axvspan(spell.start, spell.end, color="red", alpha=0.1)


def _without_warm_up(axes: Any, bars: int) -> None:
    """quantstats draws a beta of 0 until the first window is full, and takes that into the mean."""
    line, *_, mean, _ = axes.lines
    line.set_ydata(betas := np.r_[np.full(bars - 1, np.nan), line.get_ydata()[bars - 1 :]])
    mean.set_ydata([np.nanmean(betas)] * 2)


def _after_a_flat_day(returns: pd.Series) -> pd.Series:
    """quantstats overlooks a drawdown that begins on the first row, unless another follows."""
    day_before = returns.index[0] - pd.Timedelta(days=1)
    return returns.reindex(returns.index.insert(0, day_before), fill_value=0.0)


def _recolour(axes: Any) -> None:
    """quantstats takes no colours as arguments."""
    from matplotlib.colors import to_hex, to_rgba

    def ours(colour: Any) -> Any:
        return to_rgba(_OUR_COLOURS.get(to_hex(colour), colour), alpha=to_rgba(colour)[3])

    legend = axes.get_legend()
    for line in [*axes.lines, *(legend.get_lines() if legend else [])]:
        line.set_color(ours(line.get_color()))
    for bar in [*axes.patches, *(legend.get_patches() if legend else [])]:
        bar.set_facecolor(ours(bar.get_facecolor()))
    for area in axes.collections:
        area.set_color(ours(area.get_facecolor()[0]))


def _in_percent(axes: Any) -> None:
    """Laying out again is slow, and the margin has room for one more character."""
    ticks, theirs = axes.get_yticks(), axes.yaxis.get_major_formatter()
    axes.yaxis.set_major_formatter(_percent_tick)
    if any(len(_percent_tick(tick)) > len(theirs(tick)) + 1 for tick in ticks):
        axes.figure.tight_layout()


def _label_years(axes: Any, first_year: int) -> None:
    """quantstats labels 0, 1, 2..., which is not where every version of pandas puts the bars."""
    places = [round(bar.get_x() + bar.get_width() / 2) for bar in axes.containers[0]]
    step = ceil(len(places) / _YEARS_LABELLED)
    axes.set_xticks([], minor=True)
    axes.set_xticks(places[::step], [str(first_year + n) for n in range(0, len(places), step)])
    axes.set_xlim(places[0] - 0.6, places[-1] + 0.6)
    axes.yaxis.set_major_formatter(_percent_tick)
    axes.figure.tight_layout()


def _percent_tick(value: float, _: object = None) -> str:
    """quantstats cuts the digits off, so that a tick at 10% may read 9%, and one at 0.4% 0%."""
    return f"{float(f'{round(value * 100, 6):.3g}'):z,.12g}%"


def _tidy_quantiles(axes: Any) -> None:
    axes.yaxis.set_major_formatter(_percent_tick)
    axes.figure.tight_layout()
    for box in axes.patches:
        box.set_facecolor(_BOX_COLOURS[round(box.get_path().vertices[:, 0].mean())])
    for line in axes.lines:
        if line.get_linestyle() == "None":  # an outlying month is drawn once for each of its days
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
