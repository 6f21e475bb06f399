"""report.html, and a result in a notebook."""

from html import escape

from backtests.report.terminal import summary_text
from backtests.result import Result


def run_page(result: Result) -> str:
    return f'<!doctype html><meta charset="utf-8"><title>Report</title>{notebook_html(result)}'


def notebook_html(result: Result) -> str:
    return f"<pre>{escape(summary_text(result))}</pre>"
