"""The one look of every page: a single offline file in which users' text stays text.

A page is a template in `templates/` that extends base.html, filled by `render`:

    {% extends "base.html" %}
    {% import "macros.html" as ui %}
    {% block title %}Comparison{% endblock %}         the tab and the heading
    {% block subtitle %}One sentence.{% endblock %}
    {% block content %}
      {{ ui.verdict(result.verdict, result.verdict_text) }}
      {{ ui.facts([("Prices", source), ("Window", dates)]) }}
      {% call ui.section("cells", "Results", "One line on how to read them.") %}
        {{ ui.table(table, sortable=true) }}
        {{ ui.figure(heat_map, "A caption.") }}
      {% endcall %}
    {% endblock %}

    table = Table(["Strategy", "Return"], [[Cell(name, path="a/report.html"), Cell("+5.0%", 0.05)]])
    with figures.style():
        figure = figures.new_figure()
        figure.subplots().plot(x, y)
        heat_map = figures.image(figure, "What it shows, for those who cannot see it")
    html = render("compare.html", result=result, table=table, heat_map=heat_map)

macros.html lists the other macros. `frame_table` makes a `Table` of a DataFrame. The filters
`percent`, `gain`, `number`, `money`, `counted` and `stamp` format as the terminal does. Sections
add themselves to the page's menu.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import pandas as pd
from markupsafe import Markup

from backtests.core import text
from backtests.core.records import Verdict
from backtests.report import summary

_FOLDER = Path(__file__).parent
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Cell:
    """`value` is what it sorts by. `path` links to a file; a `verdict` shows as a badge."""

    text: str = ""
    value: float | None = None
    path: str | None = None
    verdict: Verdict | None = None
    strong: bool = False


@dataclass(frozen=True)
class Table:
    """Cells are strings or `Cell`s. `meanings` explains headings, in a line each."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    meanings: Mapping[str, str] | None = None

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it is set to the right: it is if a cell has a `value`."""
        return [
            any(getattr(row[column], "value", None) is not None for row in self.rows)
            for column in range(len(self.headings))
        ]


def figure_cell(value: float | None, shown: Callable[[Any], str] = text.number) -> Cell:
    """A number that is shown one way and sorts by its value, as in `figure_cell(0.1, percent)`."""
    return Cell(text.MISSING) if pd.isna(value) else Cell(shown(value), value)


def frame_table(
    frame: pd.DataFrame,
    formats: Mapping[str, Callable[[Any], str]] | None = None,
    meanings: Mapping[str, str] | None = None,
) -> Table:
    """Without its index. A column that `formats` leaves out is shown as its type suggests."""
    columns = []
    for name, column in frame.items():
        shown = (formats or {}).get(name) or summary.format_of(column)
        numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        columns.append(
            [
                "" if missing else Cell(shown(value), value) if numeric else shown(value)
                for value, missing in zip(column, column.isna(), strict=True)
            ]
        )
    headings = [str(name).replace("_", " ") for name in frame.columns]
    return Table(headings, list(zip(*columns, strict=True)), meanings)


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def asset(name: str) -> Markup:
    """One of our own files in `static/`, to be inlined."""
    return Markup((_FOLDER / "static" / name).read_text("utf-8"))


def _as_text(value: Any) -> Any:
    return text.printable(value) if type(value) is str else value


def _whole_dates(value: Any) -> Markup:
    """A browser would break a date at its hyphens."""
    return Markup(_DATE.sub(r"<time>\g<0></time>", str(Markup.escape(_as_text(value)))))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(asset=asset, VERDICT_LABELS=summary.VERDICT_LABELS)
    environment.filters.update(
        percent=text.percent,
        number=text.number,
        counted=text.counted,
        stamp=text.stamp,
        gain=summary.gain,
        money=summary.money,
        whole_dates=_whole_dates,
        # Quoting the colon too means that no path can be taken for a URL with a scheme.
        link=lambda path: quote(str(path)),
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
