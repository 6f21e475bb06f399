"""A sweep, a comparison and past runs for the terminal."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from backtests.core.text import printable
from backtests.report import pages, search_summary, summary, terminal
from backtests.search.records import ComparisonRecord

if TYPE_CHECKING:
    from backtests.search.sweep_result import SweepResult
    from backtests.store.runs import PastRun

_TOP = 5


def sweep_figures(result: "SweepResult") -> RenderableType:
    search = result.search
    return Group(
        Text(printable(f"Sweep of {summary.title(result)}"), "bold"),
        terminal.facts([summary.setting(result)[0], *search_summary.search_facts(search)]),
        "",
        Text(f"The best in hindsight, by {search_summary.objective_name(search)}", "bold"),
        table_of(search_summary.top_combinations(result, _TOP)),
        terminal.figures(result.updated(strategy=f"The walk-forward choice: {result.strategy}")),
    )


def sweep_verdict(result: "SweepResult") -> RenderableType:
    lines = search_summary.overfitting_facts(result.search)
    return Group(terminal.verdict(result), _facts_if_any(lines))


def sweep_text(result: "SweepResult") -> str:
    return terminal.plain_text(Group(sweep_figures(result), sweep_verdict(result)))


def comparison_figures(comparison: ComparisonRecord) -> RenderableType:
    return Group(
        Text(printable(search_summary.comparison_title(comparison)), "bold"),
        terminal.facts(search_summary.comparison_setting(comparison)),
        comparison_table(comparison),
    )


def comparison_table(comparison: ComparisonRecord) -> Table:
    return table_of(search_summary.comparison_table(comparison))


def comparison_text(comparison: ComparisonRecord) -> str:
    return terminal.plain_text(
        Group(comparison_figures(comparison), comparison_verdict(comparison))
    )


def past_runs_table(runs: Sequence["PastRun"], folder: Path) -> Table:
    """A folder's name holds the strategy and tickers. It stays whole, so that it can be copied."""
    hidden = ("Kind", "Strategy", "Tickers", "Window", "Buy and hold", "Sharpe")
    table = table_of(search_summary.past_runs(runs, folder), hidden)
    for column in table.columns:
        column.no_wrap = column.header != Text("Parameters")
    return table


def comparison_verdict(comparison: ComparisonRecord) -> RenderableType:
    notes, verdict = search_summary.comparison_notes(comparison), comparison.verdict
    panel = Panel(
        Text(printable(comparison.verdict_text)),
        title=f"Verdict: {summary.VERDICT_LABELS[verdict].lower()}",
        title_align="left",
        border_style=terminal.VERDICT_COLOURS[verdict],
        width=100,
    )
    return Group(panel, _facts_if_any(notes))


def table_of(source: pages.Table, without: Collection[str] = ()) -> Table:
    shown = [at for at, heading in enumerate(source.headings) if heading not in without]
    table, numeric = (
        Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True),
        source.numeric,
    )
    for at in shown:
        heading = Text(printable(source.headings[at]))
        table.add_column(heading, justify="right" if numeric[at] else "left", overflow="fold")
    for row in source.rows:
        table.add_row(*(_text(row[at]) for at in shown))
    return table


def _text(cell: str | pages.Cell) -> Text:
    if isinstance(cell, str):
        return Text(printable(cell))
    if cell.verdict:
        label = summary.VERDICT_LABELS[cell.verdict].lower()
        return Text(label, terminal.VERDICT_COLOURS[cell.verdict])
    return Text(printable(cell.text), "bold" if cell.strong else "")


def _facts_if_any(lines: Sequence[summary.Fact]) -> RenderableType:
    return Group(terminal.facts(lines), "") if lines else Group()
