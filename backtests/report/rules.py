"""What the models learned and how it held up, as table cells and as rules.md."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from backtests.report.summary import title
from backtests.result import Result
from backtests.text import counted, printable, stamp
from signals.explanation import Explanation

_MARKUP = re.compile(r"[\\`*\[\]|&~$]|<(?=[^\s=])|(?<!\w)_|_(?!\w)")


def introduction(explanation: Explanation) -> str:
    if not explanation.fits:
        return "The model was never fitted."
    return (
        f"The model was fitted {counted(explanation.fits, 'time')}, each time on earlier bars "
        f"only. The latest fit is from {stamp(explanation.fitted_on)}."
    )


def unexplained(result: Result) -> str | None:
    shown, tickers = len(result.explanations), len(result.data.tickers)
    return f"These are the first {shown} of {tickers:,} tickers." if shown < tickers else None


def held_up_cells(table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """Headings, and rows of text. A model chooses its own columns, so their types decide."""
    columns = [column for _, column in table.items()]
    cells = [
        [shown(value) if pd.notna(value) is not False else "" for value in column]
        for column, shown in zip(columns, map(_format_of, columns), strict=True)
    ]
    headings = [str(name).replace("_", " ") for name in table.columns]
    return headings, [list(row) for row in zip(*cells, strict=True)]


def rules_markdown(result: Result) -> str:
    lines = [f"# Rules of {_escaped(title(result))}", ""]
    if remark := unexplained(result):
        lines += [remark, ""]
    for explanation in result.explanations:
        lines += [f"## {_escaped(explanation.ticker)}", "", introduction(explanation), ""]
        if explanation.rules:
            lines += [f"    {printable(rule)}" for rule in str(explanation.rules).splitlines()]
            lines.append("")
        if explanation.held_up is not None:
            lines += ["### How each fit held up on the bars that followed", ""]
            if explanation.summary:
                lines += [_escaped(explanation.summary), ""]
            headings, rows = held_up_cells(explanation.held_up)
            lines += [_table_row(headings), "|" + "---|" * len(headings)]
            lines += [*map(_table_row, rows), ""]
    return "\n".join(lines)


def _format_of(column: pd.Series) -> Callable[[Any], str]:
    if not pd.api.types.is_float_dtype(column):
        return stamp
    if (column.dropna() % 1 == 0).all():
        return "{:z,.0f}".format
    return ("{:z.3f}" if column.abs().median() >= 0.05 else "{:z.4f}").format


def _table_row(cells: list[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
