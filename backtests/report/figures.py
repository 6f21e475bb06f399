"""matplotlib figures for pages: one colour-blind-safe style, and the same bytes every time."""

import base64
import logging
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette. The first two stand for the strategy and buy-and-hold everywhere.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#333333", "#999999")
STRATEGY, BUY_AND_HOLD, BENCHMARK = COLOURS[:3]
RANDOM = "#8a94a0"
DIVERGING, SEQUENTIAL = "RdBu", "viridis"  # names of colour maps

_LONG_POINT = re.compile(rb"(?m)^(L -?\d+\.\d\d)\d*( -?\d+\.\d\d)\d* $")
_STYLE = {
    "text.parse_math": False,  # a name between dollar signs is a name
    "text.usetex": False,
    "svg.hashsalt": "backtests",
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.color": "#1c2430",
    "axes.labelcolor": "#566070",
    "axes.edgecolor": "#c5cbd3",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "xtick.color": "#566070",
    "ytick.color": "#566070",
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "image.cmap": SEQUENTIAL,
}


@contextmanager
def style(overrides: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Draw and call `image` inside this. The user's own settings neither matter nor change."""
    fonts = logging.getLogger("matplotlib.font_manager")
    level = fonts.level
    fonts.setLevel(logging.ERROR)
    try:
        import matplotlib.style

        settings: Any = ["default", _STYLE, dict(overrides or {})]
        with warnings.catch_warnings(action="ignore"), matplotlib.style.context(settings):
            yield
    finally:
        fonts.setLevel(level)


def new_figure(width: float = 8.0, height: float = 4.0) -> "Figure":
    """In inches. pyplot never hears of it, so there is nothing to close."""
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def image(figure: "Figure", description: str, raster: bool = False) -> Markup:
    """An <img> that holds the figure. `raster` is smaller for many thousands of marks."""
    picture = BytesIO()
    if raster:
        figure.savefig(picture, format="png", dpi=160, metadata={"Software": None})
    else:
        figure.savefig(picture, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    # A hundredth of a point is as good as the millionth that matplotlib writes.
    content = picture.getvalue() if raster else _LONG_POINT.sub(rb"\1\2", picture.getvalue())
    width, height = (round(inches * 100) for inches in figure.get_size_inches())
    return Markup('<img src="data:image/{};base64,{}" alt="{}" width="{}" height="{}">').format(
        "png" if raster else "svg+xml",
        base64.b64encode(content).decode(),
        description,
        width,
        height,
    )
