"""A sweep's objective over each pair of parameters."""

from collections.abc import Iterator
from io import BytesIO
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from backtests.core.document import Picture
from backtests.core.text import printable, settings_text, value_text
from backtests.report import figures
from backtests.report.run import FIGURES
from backtests.search.sweeping import SweepData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_MAPS, _MOST_TICKS, _MOST_LABELLED, _MOST_STEPS = 6, 14, 13, 200


def heat_map_pictures(result: SweepData) -> list[Picture]:
    with figures.style():
        return [Picture(figures.image(figure, text), text) for text, figure in _heat_maps(result)]


def heat_map_files(result: SweepData) -> Iterator[tuple[str, bytes]]:
    with figures.style():
        for number, (_, figure) in enumerate(_heat_maps(result), 1):
            figure.savefig(picture := BytesIO(), format="png", dpi=130)
            yield f"heat_map_{number}.png", picture.getvalue()


def _heat_maps(result: SweepData) -> Iterator[tuple[str, "Figure"]]:
    search, table = result.search, result.table
    columns = dict(zip(table.columns, search.axes.values(), strict=False))
    swept = [name for name, values in columns.items() if len(values) > 1]
    steps = {name: _steps(table[name], columns[name]) for name in swept}
    label, shown = FIGURES[search.objective][:2]
    scores = table[search.objective].replace([np.inf, -np.inf], np.nan)
    groups: list[tuple[str, ...]] = list(combinations(swept, 2)) or [tuple(swept)]
    for names in groups[:_MOST_MAPS]:
        across, up = (*names, None)[:2]
        x, x_labels = steps[names[0]]
        y, y_labels = steps[up] if up else (np.zeros(len(x), int), [""])
        cells = scores.groupby([y, x]).median()
        grid = np.full((len(y_labels), len(x_labels)), np.nan)
        grid[tuple(cells.index.get_level_values(level) for level in (0, 1))] = cells.to_numpy()
        figure = _draw(grid, (x[0], y[0]), x_labels, y_labels, label, shown)
        figure.axes[0].set(xlabel=printable(across), ylabel=printable(up or ""))
        others = [name for name in swept if name not in names]
        median = f", the median over {', '.join(others)}" if others else ""
        best = settings_text(search.best.params)
        yield f"{label} by {' and '.join(names)}{median}. The frame marks the best, {best}.", figure


def _steps(column: pd.Series, values: list[Any]) -> tuple[np.ndarray, list[str]]:
    """Each row's place on an axis, and the places' names. A long axis shares places."""
    try:
        values = sorted(values, key=lambda value: (value is not None, value or 0))
    except TypeError:
        values = list(values)
    # A column of whole and fractional numbers holds them all as floats.
    names = [value if isinstance(value, int | float) else str(value) for value in values]
    place = {name: at for at, name in enumerate(names)}
    stride = -(-len(values) // _MOST_STEPS)
    rows = np.array([place.get(cell, place.get(str(cell))) for cell in column.tolist()]) // stride
    return rows, [printable(value_text(value))[:18] for value in values[::stride]]


def _draw(
    grid: np.ndarray,
    best: tuple[int, int],
    x_labels: list[str],
    y_labels: list[str],
    label: str,
    shown: Any,
) -> "Figure":
    from matplotlib.patches import Rectangle

    figure = figures.new_figure(7.5, float(np.clip(1.3 + 0.4 * len(y_labels), 2.0, 4.6)))
    axes = figure.subplots()
    picture = axes.imshow(grid, origin="lower", aspect="auto", interpolation="nearest")
    figure.colorbar(picture, format=lambda value, _: shown(value), aspect=8 + len(y_labels[:12]))
    axes.set_title(f"{label} in hindsight")
    for axis, labels in ((axes.xaxis, x_labels), (axes.yaxis, y_labels)):
        stride = -(-len(labels) // _MOST_TICKS)
        axis.set_ticks(range(0, len(labels), stride), labels[::stride])
    if max(grid.shape) <= _MOST_LABELLED:
        shades = np.asarray(picture.norm(grid))
        for y, x in np.argwhere(~np.isnan(grid)):
            colour = "white" if shades[y, x] < 0.55 else "black"
            axes.text(x, y, shown(grid[y, x]), ha="center", va="center", color=colour, fontsize=8)
    corner = (best[0] - 0.5, best[1] - 0.5)
    axes.add_patch(
        Rectangle(corner, 1, 1, fill=False, color=figures.COLOURS[5], lw=2.5, clip_on=False)
    )
    return figure
