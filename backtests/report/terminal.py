"""A result for the terminal: the figures first, and the verdict once the luck test is done."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import StringIO

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from backtests.api.results import Result
from backtests.core.records import RunRecord, Verdict
from backtests.core.text import counted, printable
from backtests.report import summary
from backtests.report.summary import Fact

VERDICT_COLOURS: dict[Verdict, str] = {
    "edge": "green",
    "unproven": "blue",
    "eaten_by_costs": "magenta",
    "no_evidence": "yellow",
    "too_few_trades": "cyan",
    "not_tested": "cyan",
}
_BEST_AND_WORST = 5
_TEXT_WIDTH = 100


@dataclass(frozen=True)
class Trimmed:
    """Without the spaces with which rich fills lines, and which a pipe or a paste would keep."""

    renderable: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for segments in console.render_lines(self.renderable, options, pad=False):
            line = Text.assemble(*((part.text, part.style or "") for part in segments))
            line.rstrip()
            yield line


def figures(result: Result) -> RenderableType:
    parts: list[RenderableType] = [
        Text(printable(summary.title(result)), "bold"),
        facts(summary.setting(result)),
        _comparison(result),
    ]
    if lines := [*summary.baselines(result), *_profit_by_ticker(result)]:
        parts.append(facts(lines))
    if notes := summary.notes(result):
        parts.append(
            Padding(
                facts(Fact("Note", note) for note in notes), (bool(lines), 0, 0, 0), expand=False
            )
        )
    return Trimmed(Group(*parts, ""))


def verdict(result: RunRecord) -> RenderableType:
    colour = VERDICT_COLOURS[result.verdict]
    heading = Text(f"Verdict: {summary.VERDICT_LABELS[result.verdict].lower()}", f"bold {colour}")
    sentence = Text(printable(result.verdict_text))
    lines = summary.evidence(result)
    if result.luck.failures:  # the notes were printed before the luck test ran
        failed = f"{result.luck.failures} failed, and count against it: {result.luck.first_failure}"
        lines.append(Fact("Reruns", failed))
    panel = Panel(
        sentence, title=heading, title_align="left", border_style=colour, width=_TEXT_WIDTH
    )
    return Trimmed(Group(panel, facts(lines), "") if lines else Group(panel, ""))


def summary_text(result: Result) -> str:
    return plain_text(Group(figures(result), verdict(result)))


def plain_text(renderable: RenderableType) -> str:
    text = StringIO()
    plain = Console(file=text, width=_TEXT_WIDTH, color_system=None, force_jupyter=False)
    plain.print(Trimmed(renderable))
    return text.getvalue().rstrip()


def facts(lines: Iterable[Fact]) -> Table:
    """Labels on the left, and text that wraps beside them."""
    lines = list(lines)
    label_width = max((len(line.label) for line in lines), default=0)
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold", max_width=_TEXT_WIDTH - label_width - 2)
    for line in lines:
        grid.add_row(Text(printable(line.label)), Text(printable(line.text)))
    return grid


def _comparison(result: RunRecord) -> Table:
    columns, rows = summary.comparison(result)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column()
    for position, column in enumerate(columns):
        style = "" if position else "bold"
        table.add_column(Text(printable(column)), justify="right", style=style, overflow="fold")
    for row in rows:
        table.add_row(row.label, *row.cells)
    return table


def _profit_by_ticker(result: RunRecord) -> list[Fact]:
    traded = [profit for profit in result.by_ticker if profit.trades]
    if len(result.data.tickers) == 1 or not traded:
        return []
    parts = [
        f"{profit.ticker} {'+' * (profit.pnl > 0)}{summary.money(profit.pnl)}" for profit in traded
    ]
    if (hidden := len(parts) - 2 * _BEST_AND_WORST) > 1:
        parts[_BEST_AND_WORST:-_BEST_AND_WORST] = [f"({counted(hidden, 'other')})"]
    return [Fact("Profit by ticker", ", ".join(parts))]
