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

_FIRST_RULES = 4
_MARKUP = re.compile(r"[\\`*\[\]|&~$]|<(?=[^\s=])|(?<!\w)_|_(?!\w)")


def introduction(result: RunData, explanation: Explanation) -> str:
    """What it does, how it was trained, and how it fared."""
    if not explanation.fits:
        return "The model was never fitted."
    trained = (
        f"It was fitted {counted(explanation.fits, 'time')}, each time on earlier bars only, and "
        f"last on {stamp(explanation.fitted_on)}."
    )
    return " ".join(filter(None, (result.description, trained, _sentences(explanation)[0])))


def further_record(explanation: Explanation) -> str:
    return " ".join(_sentences(explanation)[1:])


def _sentences(explanation: Explanation) -> list[str]:
    return re.split(r"(?<=\.) (?=[A-Z])", explanation.summary or "")


def matter_now(explanation: Explanation) -> list[str]:
    """The rule that decides the last bar; or else the first few."""
    if explanation.now:
        return [
            part[0].upper() + part[1:] for part in re.split(r"\. (?=[A-Z])", str(explanation.now))
        ]
    return str(explanation.rules or "").splitlines()[:_FIRST_RULES]


def unexplained(result: RunData) -> str | None:
    shown, tickers = len(result.explanations), len(result.data.tickers)
    is_cut = shown < tickers and result.explanations[0].ticker != ALL_TICKERS
    return f"These are the first {shown} of {tickers:,} tickers." if is_cut else None


def rules_markdown(result: RunData) -> str:
    lines = [f"# Rules of {_escaped(title(result))}", ""]
    if remark := unexplained(result):
        lines += [remark, ""]
    for explanation in result.explanations:
        lines += [f"## {_escaped(explanation.ticker)}", ""]
        lines += [_escaped(introduction(result, explanation)), ""]
        for heading, rules in {
            "What matters now": matter_now(explanation),
            "All of the latest fit": str(explanation.rules or "").splitlines(),
        }.items():
            lines += [f"### {heading}", "", *(f"    {printable(r)}" for r in rules), ""] * bool(
                rules
            )
        if explanation.held_up is not None:
            lines += ["### How each fit held up on the bars that followed", ""]
            if more := further_record(explanation):
                lines += [_escaped(more), ""]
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
