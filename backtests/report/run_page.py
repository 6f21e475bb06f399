"""report.html, and a result in a notebook."""

from typing import Any

from backtests.api.results import Result
from backtests.report import charts, rules, run_tables, summary, tear_sheet_tables
from backtests.report.notebook import notebook_html
from backtests.report.pages import render
from backtests.report.tear_sheet import Sheet, curves_of, tear_sheet

__all__ = ["notebook_html", "run_page"]


def run_page(
    result: Result, sheet: Sheet | None = None, template: str = "run.html", **context: Any
) -> str:
    """`sheet` is `tear_sheet(curves_of(result))`, if that was made earlier.

    For more sections, name a `template` that extends run.html and fills its block `after_overview`
    or `before_tear_sheet` from `context`.
    """
    return render(
        template,
        result=result,
        sheet=tear_sheet(curves_of(result)) if sheet is None else sheet,
        summary=summary,
        tables=run_tables,
        sheet_tables=tear_sheet_tables,
        charts=charts,
        rules=rules,
        **context,
    )
