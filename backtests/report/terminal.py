"""Renders a `Document` as text: its figures first, and its verdict once that is known."""

from collections.abc import Iterator, Sequence
from io import StringIO
from typing import Any

from rich import box, console, panel, table
from rich.text import Text

from backtests.core.document import Block, Cell, Document, Fact, Facts, Paragraph, ReportTable
from backtests.core.records import VERDICT_LABELS
from backtests.core.terms import new_terms
from backtests.core.text import printable

WIDTH = 100
_COLOURS = {
    "edge": "green",
    "unproven": "blue",
    "eaten_by_costs": "magenta",
    "no_evidence": "yellow",
}
_STYLES = {"heading": "bold", "strong": "bold", "aside": "dim"}


def figures(document: Document) -> list[Any]:
    notes = Facts([Fact("Note", note) for note in document.notes])
    heading = document.title and Paragraph(document.title, "heading")
    return [*_rendered([heading, Facts(document.facts), *document.summary, notes])]


def verdict(document: Document) -> list[Any]:
    if not (banner := document.verdict):
        return []
    colour = _COLOURS.get(banner.verdict, "cyan")
    label = banner.label or f"Verdict: {VERDICT_LABELS[banner.verdict].lower()}"
    lines = (_text(banner.text, "bold" * bool(banner.details)), *map(_text, banner.details))
    framed = panel.Panel(
        console.Group(*lines),
        title=Text(label, f"bold {colour}"),
        title_align="left",
        border_style=colour,
        width=WIDTH,
    )
    facts = (
        *document.facts,
        *(one for block in document.evidence if isinstance(block, Facts) for one in block.items),
    )
    headings = (" ".join(one.headings) for one in document.evidence if isinstance(one, ReportTable))
    text = " ".join([banner.text, *banner.details, *(one.text for one in facts), *headings])
    terms = [Fact(*entry) for entry in new_terms(text, set()).items()]
    return [framed, *_rendered([*document.evidence, Facts(terms)])]


def show(parts: Sequence[Any], screen: console.Console) -> None:
    """Without the spaces with which rich fills lines, and which a pipe or a paste would keep."""
    for segments in screen.render_lines(console.Group(*parts), pad=False):
        line = Text.assemble(*((part.text, part.style or "") for part in segments))
        line.rstrip()
        screen.print(line, soft_wrap=True)


def plain_text(document: Document) -> str:
    text = StringIO()
    screen = console.Console(file=text, width=WIDTH, color_system=None, force_jupyter=False)
    show([*figures(document), *verdict(document)], screen)
    return text.getvalue().rstrip()


def _rendered(blocks: Sequence[Block]) -> Iterator[Any]:
    for block in blocks:
        match block:
            case Paragraph(text, style):
                yield _text(text, _STYLES.get(style, ""))
            case Facts(items) if items:
                yield from (_facts(items), "")
            case ReportTable():
                yield from (_table(block), "")


def _facts(items: Sequence[Fact]) -> table.Table:
    """Labels on the left, and text that wraps beside them."""
    grid, label_width = table.Table.grid(padding=(0, 2)), max(len(one.label) for one in items)
    grid.add_column(style="dim", overflow="fold", width=min(label_width, WIDTH // 2))
    grid.add_column(overflow="fold", max_width=WIDTH - min(label_width, WIDTH // 2) - 2)
    for item in items:
        grid.add_row(_text(item.label), _text(item.text))
    return grid


def _table(source: ReportTable) -> table.Table:
    """A wide one is set close, and breaks its headings between words. Links stay whole."""
    is_wide = len(source.headings) > 10 or len("   ".join(source.headings)) > 0.8 * WIDTH
    padding = 0, int(len(source.headings) <= 10)
    grid = table.Table(
        box=box.SIMPLE_HEAD, padding=padding, pad_edge=False, collapse_padding=True, show_edge=False
    )
    for at, (heading, numeric) in enumerate(zip(source.headings, source.numeric, strict=True)):
        grid.add_column(
            _text(heading.replace(" ", "\n") if is_wide else heading),
            justify="right" if numeric else "left",
            overflow="fold",
            min_width=max(map(len, heading.split()), default=0),
            no_wrap=numeric
            or any(row[at].path is not None or row[at].verdict for row in source.rows),
        )
    for row in source.rows:
        grid.add_row(*map(_cell, row))
    return grid


def _cell(cell: Cell) -> Text:
    if cell.verdict:
        return Text(VERDICT_LABELS[cell.verdict].lower(), _COLOURS.get(cell.verdict, "cyan"))
    return _text(cell.text, "bold" * cell.strong)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
