"""What the models learned and how it held up, as rules.md."""

import re
from collections.abc import Iterable

import pandas as pd

from backtests.core.text import counted, printable, stamp
from backtests.report.run import title
from backtests.report.tables import frame_table
from backtests.running.measuring import RunData
from signals.explanation import Explanation
from signals.walk import ALL_TICKERS

_MARKUP = re.compile(r"[\\`*\[\]|&~$]|<(?=[^\s=])|(?<!\w)_|_(?!\w)")


def introduction(explanation: Explanation) -> str:
    if not explanation.fits:
        return "The model was never fitted."
    return (
        f"The model was fitted {counted(explanation.fits, 'time')}, each time on earlier bars "
        f"only. The latest fit is from {stamp(explanation.fitted_on)}."
    )


def unexplained(result: RunData) -> str | None:
    shown, tickers = len(result.explanations), len(result.data.tickers)
    is_cut = shown < tickers and result.explanations[0].ticker != ALL_TICKERS
    return f"These are the first {shown} of {tickers:,} tickers." if is_cut else None


def rules_markdown(result: RunData) -> str:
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
            lines += [*_table(explanation.held_up), ""]
    return "\n".join(lines)


def _table(frame: pd.DataFrame) -> list[str]:
    table = frame_table(frame)
    rows = (_table_row(cell.text for cell in row) for row in table.rows)
    return [_table_row(table.headings), "|" + "---|" * len(table.headings), *rows]


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
