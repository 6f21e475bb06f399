"""A study for the terminal: the data, the answer, and the top of its first table."""

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table as Grid
from rich.text import Text

from backtests.core.text import printable
from backtests.report.summary import Fact
from backtests.report.terminal import facts
from backtests.studies.catalogue import STUDIES
from backtests.studies.result import StudyResult, Table
from backtests.studies.study import Study
from backtests.studies.wording import setting
from strategies.core.plugins.parameters import walk_fields

_ROWS = 12
_WIDTH = 100
_ROOMY_COLUMNS = 10  # more fit only if set close


def findings(result: StudyResult) -> RenderableType:
    colour = "green" if result.found else "yellow"
    answer = Panel(
        Group(Text(printable(result.headline), "bold"), *map(Text, map(printable, result.summary))),
        title=Text(result.verdict, f"bold {colour}"),
        title_align="left",
        border_style=colour,
        width=_WIDTH,
    )
    data = [Fact("Data", str(result.data)), *(Fact("Note", note) for note in result.data.notes)]
    shown = [table for table in result.findings.tables if table.shown and len(table.frame)]
    heading = Text.assemble((result.study, "bold"), f": {STUDIES[result.study]}")
    return Group(heading, facts(data), "", answer, "", *map(_top, shown[:1]))


def catalogue() -> RenderableType:
    lines = facts(Fact(name, question) for name, question in STUDIES.items())
    return Group(lines, "", "`backtests mine STUDY --list` shows a study's parameters.")


def parameters(study: Study) -> RenderableType:
    lines = []
    for name, value, about in walk_fields(study.defaults):
        if about:  # a tuple's items have none
            choices = ", ".join(study.choices(name))
            lines.append(Fact(setting(name, value), f"{about} ({choices})" if choices else about))
    return Group(Text(f"{study.name}: {STUDIES[study.name]}", "bold"), facts(lines))


def _top(table: Table) -> RenderableType:
    cells = table.cells(_ROWS, max(40, _WIDTH - 8 * table.frame.shape[1]))
    padding = 0, int(len(cells.columns) <= _ROOMY_COLUMNS)
    grid = Grid(
        box=box.SIMPLE_HEAD, padding=padding, pad_edge=False, show_edge=False, collapse_padding=True
    )
    for heading, numeric in zip(cells.columns, table.numeric, strict=True):
        stacked = Text(printable(heading).replace(" ", "\n"))
        grid.add_column(stacked, justify="right" if numeric else "left", overflow="fold")
    for row in cells.to_numpy():
        grid.add_row(*map(Text, row))
    more = len(table.frame) - len(cells)
    rest = [Text(f"{more:,} more in {table.name}.csv", "dim")] if more else []
    return Group(Text(printable(table.title), "bold"), grid, *rest, "")
