"""The pages of a sweep, of a comparison and of the runs folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from markupsafe import Markup

from backtests.core.text import printable
from backtests.report import figures, search_summary, summary
from backtests.report.heat_maps import heat_maps
from backtests.report.pages import Cell, Table, render

if TYPE_CHECKING:
    from backtests.search.comparison import Comparison
    from backtests.search.sweep_result import SweepResult
    from backtests.store.runs import PastRun

CHOICE_PAGE = "choice.html"
_ROWS_SHOWN, _CHARTS_SHOWN, _POINTS_DRAWN = 200, 12, 1500


def write_heat_maps(result: "SweepResult", folder: Path) -> None:
    with figures.style():
        for number, (_, figure) in enumerate(heat_maps(result), 1):
            figure.savefig(folder / f"heat_map_{number}.png", dpi=130)


def sweep_page(result: "SweepResult", saved: bool = True) -> str:
    """Only a `saved` page links to the files beside it."""
    search, equity = result.search, result.equity
    curves = {"Walk-forward choice": equity["strategy"], "Buy and hold": equity["buy_and_hold"]}
    with figures.style():
        maps = [(figures.image(figure, caption), caption) for caption, figure in heat_maps(result)]
        chart = _equity_chart(curves, search.holdout.window.start if search.holdout else None)
    columns, rows = summary.comparison(result)
    cells: list[list[str | Cell]] = [
        [row.label, *(Cell(text, 0.0) for text in row.cells)] for row in rows
    ]
    return render(
        "sweep.html",
        result=result,
        heading=summary.title(result),
        objective=search_summary.objective_name(search),
        setting=summary.setting(result),
        searched=search_summary.search_facts(search),
        evidence=summary.evidence(result),
        overfitting=search_summary.overfitting_facts(search),
        notes=summary.notes(result),
        figures=Table(["", "Choice", *columns[1:]], cells),
        chart=chart,
        picks=search_summary.picks(search),
        maps=maps,
        top=search_summary.top_combinations(result, _ROWS_SHOWN),
        choice_page=CHOICE_PAGE if saved else None,
    )


def compare_page(comparison: "Comparison", saved: bool = True) -> str:
    charts = []
    with figures.style():
        for ticker in comparison.tickers[:_CHARTS_SHOWN]:
            runs = {name: one for (name, own), one in comparison.results.items() if own == ticker}
            if runs:
                curves = {name: result.equity["strategy"] for name, result in runs.items()}
                curves["Buy and hold"] = next(iter(runs.values())).equity["buy_and_hold"]
                charts.append(_equity_chart(curves, title=ticker))
    return render(
        "compare.html",
        result=comparison,
        heading=search_summary.comparison_title(comparison),
        setting=search_summary.comparison_setting(comparison),
        table=search_summary.comparison_table(comparison, links=saved),
        notes=search_summary.comparison_notes(comparison),
        charts=charts,
    )


def runs_page(runs: Sequence["PastRun"], folder: Path) -> str:
    """For a file in `folder`, from which the links start."""
    return render("runs.html", table=search_summary.past_runs(runs, folder), count=len(runs))


def notebook_frame(page: str) -> str:
    """A frame keeps the page's styles away from the notebook's."""
    frame = '<iframe srcdoc="{}" style="width:100%;height:720px;border:0"></iframe>'
    return str(Markup(frame).format(page))


def _equity_chart(
    curves: Mapping[str, pd.Series], holdout: str | None = None, title: str = ""
) -> Markup:
    """The last curve is buy-and-hold's."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = figures.new_figure(9.0, 3.8)
    axes, lines = figure.subplots(), []
    colours = [colour for colour in figures.COLOURS if colour != figures.BUY_AND_HOLD]
    for number, curve in enumerate(curves.values()):
        colour = (
            figures.BUY_AND_HOLD if number == len(curves) - 1 else colours[number % len(colours)]
        )
        drawn = curve.iloc[:: -max(1, len(curve) // _POINTS_DRAWN)]
        dashes = "--" if len(colours) <= number < len(curves) - 1 else "-"
        lines += axes.plot(drawn.index, drawn.to_numpy(), dashes, color=colour, linewidth=1.2)
    names = [printable(name) for name in curves]
    if holdout:
        lines.append(axes.axvline(pd.Timestamp(holdout), color=figures.RANDOM, linestyle=":"))
        names.append("Holdout begins")
    low, high = min(map(pd.Series.min, curves.values())), max(map(pd.Series.max, curves.values()))
    if 0 < 4 * low < high:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(lambda value, _: summary.money(value))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    axes.grid(axis="y")
    axes.set_title(printable(title))
    figure.legend(lines, names, loc="outside right upper")
    return figures.image(figure, f"The equity of {', '.join(curves)}")
