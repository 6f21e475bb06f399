"""The short documents: past runs, and the strategies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from backtests.core.document import Block, Cell, Document, Fact, Facts, Paragraph
from backtests.core.text import (
    counted,
    gain,
    number,
    p_value,
    settings_text,
    subject,
)  # fmt: skip
from backtests.report.tables import figure_cell, shown, table_of
from backtests.store.runs import PastRun


def runs_document(runs: Sequence[PastRun], folder: Path, last: int) -> Document:
    """Names and links start from `folder`. A terminal gets the `last` ones, in fewer columns."""

    def within(path: str | None) -> str:
        return Path(path).relative_to(folder).as_posix() if path else ""

    def known(field: str, form: Any) -> Any:
        return lambda run: Cell() if run[field] is None else figure_cell(run[field], form)

    brief = {
        "Folder": lambda run: Cell(within(run.folder), path=within(run.report)),
        "Verdict": lambda run: Cell(run.finding or "", verdict=run.verdict),
        "Return": known("total_return", gain),
        "p": known("p_value", p_value),
        "Parameters": lambda run: Cell(settings_text(run.params)),
    }
    more = {
        "Buy and hold": known("buy_and_hold_return", gain),
        "Sharpe": known("sharpe", number),
        "Kind": lambda run: Cell(
            run.kind + f" of {run.configurations:,}" * (run.configurations > 1)
        ),
        "Strategy": shown("strategy"),
        "Tickers": lambda run: Cell(subject(run.tickers)),
        "Window": lambda run: Cell(f"{run.start} to {run.end}" if run.start else ""),
    }
    if not runs:
        advice = "Try: backtests run --strategy bias_tree --ticker MSFT"
        return Document("", summary=[Paragraph(f"{folder} holds no such runs. {advice}")])
    count = counted(len(runs), "run")
    cut = f" The {last} newest are shown; see --last." * (len(runs) > last)
    return Document(
        "Past runs",
        summary=[
            table_of(runs[:last], brief),
            Paragraph(f"{count} in {folder}.{cut}"),
            Paragraph(f"To repeat a single run: backtests run --from {folder / 'FOLDER'}"),
        ],
        subtitle=f"{count}, newest first. The best of many looks good by luck alone.",
        page=lambda: [table_of(runs, brief | more, sortable=True, page_size=50)],
    )


def strategies_document(strategies: Sequence[Any]) -> Document:
    blocks: list[Block] = []
    for one in strategies:
        title = one.name + f" ({one.origin})" * (one.origin != "built in")
        fields = [Fact(f"  {each.name}={each.shown}", each.description) for each in one.parameters]
        blocks += [Paragraph(title, "heading"), Paragraph(one.problem or one.description)]
        blocks.append(Facts(fields) if fields else Paragraph(""))
    return Document("", summary=blocks)
