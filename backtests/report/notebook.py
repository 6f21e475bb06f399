"""A result in a notebook: no scripts, and no style that reaches beyond its own box."""

import numpy as np
from markupsafe import Markup

from backtests.api.results import Result
from backtests.core.text import printable
from backtests.report import figures, summary
from backtests.report.charts import drawdowns, kept_rows
from backtests.report.pages import render

_POINTS = 3000


def notebook_html(result: Result) -> str:
    return render("notebook.html", result=result, summary=summary, plot=_plot(result))


def _plot(result: Result) -> Markup:
    falls = drawdowns(result.equity)
    rows = kept_rows(np.column_stack([result.equity, falls]), _POINTS)
    lines = [
        ("strategy", "Strategy", figures.STRATEGY, 1.8),
        ("buy_and_hold", "Buy and hold", figures.BUY_AND_HOLD, 1),
    ]
    if result.benchmark:
        lines.append(("benchmark", printable(result.benchmark.name), figures.BENCHMARK, 1))
    with figures.style({"axes.grid": True, "date.converter": "concise"}):
        figure = figures.new_figure(8, 4.8)
        equity, drawdown = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        for column, label, colour, width in reversed(lines):
            equity.plot(result.equity[column].iloc[rows], color=colour, label=label, lw=width)
            drawdown.plot(falls[column].iloc[rows], color=colour, lw=width * 0.7)
        if result.random_purchase.percentile is not None:
            band, label = result.random_band, "Random purchase, 9 runs in 10"
            equity.fill_between(
                band.index, band.low, band.high, color=figures.RANDOM, alpha=0.2, lw=0, label=label
            )
        equity.legend(loc="upper left")
        equity.set_ylabel("Equity")
        equity.yaxis.set_major_formatter(lambda value, _: summary.money(value))
        drawdown.set_ylabel("Drawdown")
        drawdown.yaxis.set_major_formatter("{x:.0%}")
        return figures.image(figure, "Equity and drawdown, beside buy-and-hold")
