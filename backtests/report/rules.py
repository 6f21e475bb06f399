"""What the models learned and how it held up, as rules.md."""

import re
from collections.abc import Iterable

import pandas as pd

from backtests.api.results import Result
from backtests.core.text import counted, printable, stamp
from backtests.report.summary import format_of, title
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
            lines += [*_table(explanation.held_up), ""]
    return "\n".join(lines)


def _table(frame: pd.DataFrame) -> list[str]:
    columns = [
        column.astype(object).map(format_of(column), na_action="ignore").fillna("")
        for _, column in frame.items()
    ]
    headings = _table_row(str(name).replace("_", " ") for name in frame.columns)
    return [headings, "|" + "---|" * len(columns), *map(_table_row, zip(*columns, strict=True))]


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
