"""The tear sheet's tables for the page: each metric explained, and named for what it measures."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from backtests.core.document import (
    Block,
    Cell,
    Group,
    Notes,
    Paragraph,
    Picture,
    ReportTable,
    Section,
)
from backtests.core.text import MISSING, counted, number, stamp
from backtests.report.tables import frame_table
from backtests.report.tear_sheet import Sheet, curves_of, tear_sheet
from backtests.report.tear_sheet_metrics import METRICS
from backtests.running.measuring import RunData

_FEW_PERIODS = 60
_DAILY_BARS_A_YEAR = 200
_PER_PERIOD = ("Daily Value-at-Risk", "Best Day", "Worst Day", "Win Days")
_DEPEND_ON_PERIODS = ("Sharpe", "Max Drawdown", "Volatility (ann.)")


def tear_sheet_section(result: RunData) -> Iterator[Block]:
    sheet, tables = result.sheet or tear_sheet(curves_of(result)), list[Block]()
    if sheet.metrics is not None:
        metrics = Group([metrics_table(sheet, result)], id="sheet-metrics")
        tables += [Paragraph("Key Performance Metrics", "heading"), metrics]
    if sheet.years is not None:
        formats = dict.fromkeys(sheet.years, _in_percent)
        years = sheet.years.rename(index=str).reset_index(names="Year")
        heading = Paragraph("EOY Returns" + " vs Benchmark" * (not sheet.idle), "heading")
        tables += [heading, Group([frame_table(years, formats, page_size=40)], id="sheet-years")]
    if sheet.drawdowns is not None and len(sheet.drawdowns):
        falls = sheet.drawdowns
        ended = falls["end"].map(stamp).where(falls["is_over"], "not yet")
        worst = {"Started": falls["start"], "Ended": ended, "Drawdown": 100 * falls["depth"]}
        table = frame_table(
            pd.DataFrame(worst | {"Days": falls["days"]}), {"Drawdown": _in_percent}
        )
        tables += [Paragraph("Worst 10 Drawdowns", "heading"), table]
    lead = (
        f"Made with QuantStats {sheet.version} from the same equity, {result.window.start} to "
        f"{result.window.end}. Its benchmark is buy-and-hold, and its period is "
        f"{'a day' if sheet.intraday else 'one bar'}. A red dashed line marks an average."
    )
    both = Group([Group(list(map(Picture, sheet.plots)), "plots"), Group(tables)], "sheet")
    yield Section("tear-sheet", "Tear sheet", [Notes(remarks(sheet, result)), both], lead)


def metrics_table(sheet: Any, result: RunData) -> ReportTable:
    rows: list[list[Cell]] = []
    for group in METRICS:
        for name, metric in group.items():
            if not (metric.is_relative and sheet.idle):
                values = (account[name] for account in sheet.metrics.values())
                cells = (Cell(MISSING if one is None else metric.shown(one), 0.0) for one in values)
                rows.append([Cell(_label(name, sheet, result), meaning=metric.meaning), *cells])
        rows.append([])
    return ReportTable(["", *sheet.metrics], rows[:-1])


def remarks(sheet: Sheet, result: RunData) -> list[str]:
    lines = []
    if sheet.idle:
        lines.append("The strategy only held cash, so this sheet is of buy-and-hold alone.")
    if sheet.intraday:
        lines.append(
            "The bars are compounded to daily returns here. Sharpe ratio, "
            "volatility and drawdown therefore differ from those above, which count every bar."
        )
    if _ruined(result):
        lines.append("Returns end at the ruin, whose period takes all that was finally lost.")
    if sheet.periods < _FEW_PERIODS:
        lines.append(f"With only {counted(sheet.periods, 'return')}, most of this means little.")
    if sheet.left_out:
        lines.append(f"Left out, as these returns do not suit them: {', '.join(sheet.left_out)}.")
    return lines


def _label(name: str, sheet: Sheet, result: RunData) -> str:
    if name in _DEPEND_ON_PERIODS and sheet.intraday:
        return f"{name}, daily closes"
    if name in _DEPEND_ON_PERIODS and _ruined(result):
        return f"{name}, to the ruin"
    years = (result.window.bars - 1) / result.window.bars_per_year
    if name in _PER_PERIOD and sheet.periods / years < _DAILY_BARS_A_YEAR:
        return name.replace("Daily", "Period").replace("Day", "Period")
    return name


def _ruined(result: RunData) -> bool:
    return min(result.metrics.max_drawdown, result.buy_and_hold.max_drawdown) <= -1


def _in_percent(value: float) -> str:
    return f"{number(value)}%"
