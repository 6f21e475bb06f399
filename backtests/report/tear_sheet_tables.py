"""The tear sheet's tables for the page: each metric explained, and named for what it measures."""

from collections.abc import Iterator
from functools import partial
from typing import Any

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
from backtests.core.text import MISSING, counted, number
from backtests.report.tables import frame_table
from backtests.report.tear_sheet import BUY_AND_HOLD, STRATEGY, Sheet, curves_of, tear_sheet
from backtests.running.measuring import RunData

_FEW_PERIODS = 60
_DAILY_BARS_A_YEAR = 200
_SO_FAR = "or over all there is"
MEANINGS = {
    "Risk-Free Rate": "The run's cash rate.",
    "Time in Market": "Periods with any return, interest included; rounded up.",
    "Cumulative Return": "The total return.",
    "CAGR﹪": "The compound yearly return.",
    "Sharpe": "Return above cash for each unit of volatility.",
    "Prob. Sharpe Ratio": "Confidence that Sharpe is above 0. Not the luck test.",
    "Smart Sharpe": "Sharpe, marked down for autocorrelation.",
    "Sortino": "Like Sharpe, but only losses count as risk.",
    "Smart Sortino": "Sortino, marked down for autocorrelation.",
    "Sortino/√2": "Sortino on the scale of Sharpe.",
    "Smart Sortino/√2": "Smart Sortino on the scale of Sharpe.",
    "Omega": "Returns above cash over those below it.",
    "Max Drawdown": "The deepest fall from a peak.",
    "Max DD Date": "The bottom of that fall.",
    "Max DD Period Start": "Its first day under the peak.",
    "Max DD Period End": "Its last day under the peak, so far.",
    "Longest DD Days": "The most calendar days spent under a peak.",
    "Volatility (ann.)": "Yearly standard deviation of returns.",
    "R^2": "The share of variance that the two have in common.",
    "Information Ratio": "A period's mean lead on buy-and-hold, over its spread.",
    "Calmar": "Yearly return over the max drawdown.",
    "Skew": "Below 0, big moves are mostly losses.",
    "Kurtosis": "Above 0, tails are fatter than the normal curve's.",
    "Ulcer Performance Index": "Total return over the ulcer index.",
    "Risk-Adjusted Return": "Yearly return above cash, over the active share.",
    "Risk-Return Ratio": "A period's mean return over its spread.",
    "Avg. Return": "The mean of the periods that moved.",
    "Avg. Win": "The mean of the rising periods.",
    "Avg. Loss": "The mean of the falling periods.",
    "Win/Loss Ratio": "Average win over average loss; periods, not trades.",
    "Profit Ratio": "Mean win over mean loss, each divided by its count.",
    "Expected Daily": "The compound mean return of a period.",
    "Expected Monthly": "The compound mean of the calendar months.",
    "Expected Yearly": "The same for calendar years, part years included.",
    "Kelly Criterion": "The stake that would have grown fastest, as a bet.",
    "Risk of Ruin": "A gambler's formula on the win rate; a rough guide.",
    "Daily Value-at-Risk": "The loss passed 1 period in 20, if returns are normal.",
    "Expected Shortfall (cVaR)": "The mean loss beyond that, if returns are normal.",
    "Max Consecutive Wins": "The longest run of rising periods.",
    "Max Consecutive Losses": "The longest run of falling periods.",
    "Gain/Pain Ratio": "The sum of returns over the sum of losses.",
    "Gain/Pain (1M)": "The same, for months.",
    "Payoff Ratio": "Average win over average loss.",
    "Profit Factor": "All gains over all losses; periods, not trades.",
    "Common Sense Ratio": "Profit factor times tail ratio.",
    "CPC Index": "Profit factor times win rate times payoff ratio.",
    "Tail Ratio": "The 95th percentile of returns over the 5th.",
    "Outlier Win Ratio": "The 99th percentile over the mean gain.",
    "Outlier Loss Ratio": "The 1st percentile over the mean loss.",
    "MTD": "Return in the last calendar month.",
    "3M": "Return over the last three months.",
    "6M": "Return over the last six months.",
    "YTD": "Return in the last calendar year.",
    "1Y": "Return over the last twelve months.",
    "3Y (ann.)": f"Yearly return over the last 35 months, {_SO_FAR}.",
    "5Y (ann.)": f"Yearly return over the last 59 months, {_SO_FAR}.",
    "10Y (ann.)": f"Yearly return over the last 119 months, {_SO_FAR}.",
    "All-time (ann.)": "Yearly return over the whole window.",
    "Best Day": "The largest gain in one period.",
    "Worst Day": "The largest loss in one period.",
    "Best Month": "The best calendar month.",
    "Worst Month": "The worst calendar month.",
    "Best Year": "The best calendar year.",
    "Worst Year": "The worst calendar year.",
    "Avg. Drawdown": "The mean depth of all falls from a peak.",
    "Avg. Drawdown Days": "Their mean length, in calendar days.",
    "Recovery Factor": "Summed returns over the max drawdown, without sign.",
    "Ulcer Index": "The root mean square of the drawdown.",
    "Serenity Index": "Summed returns over the ulcer index and its tail risk.",
    "Avg. Up Month": "The mean of the rising months.",
    "Avg. Down Month": "The mean of the falling months.",
    "Win Days": "Of the periods that moved, the share that rose.",
    "Win Month": "The same, for months.",
    "Win Quarter": "The same, for quarters.",
    "Win Year": "The same, for years.",
    "Beta": "How far it moves when buy-and-hold moves by 1.",
    "Alpha": "Yearly return that beta leaves over; 0.01 is 1%.",
    "Correlation": "How closely it follows buy-and-hold.",
    "Treynor Ratio": "Total return over beta.",
}
# These would pass for the headline figure of the same name, or for a day's.
_RENAMED = {"Time in Market": "Active Periods", "CAGR﹪": "CAGR"}
_PER_PERIOD = ("Expected Daily", "Daily Value-at-Risk", "Best Day", "Worst Day", "Win Days")
_DEPEND_ON_PERIODS = ("Sharpe", "Max Drawdown", "Volatility (ann.)")


def tear_sheet_section(result: RunData) -> Iterator[Block]:
    sheet, tables = result.sheet or tear_sheet(curves_of(result)), list[Block]()
    if sheet.metrics is not None:
        metrics = Group([metrics_table(sheet, result)], id="sheet-metrics")
        tables += [Paragraph("Key Performance Metrics", "heading"), metrics]
    if sheet.years is not None:
        formats = {STRATEGY: _in_percent, BUY_AND_HOLD: _in_percent, "Multiplier": number}
        years = sheet.years.rename(index=str).reset_index(names="Year")
        heading = Paragraph("EOY Returns" + " vs Benchmark" * (not sheet.idle), "heading")
        tables += [heading, Group([frame_table(years, formats, page_size=40)], id="sheet-years")]
    if sheet.drawdowns is not None and len(sheet.drawdowns):
        worst = sheet.drawdowns.set_axis(["Started", "Ended", "Drawdown", "Days"], axis=1)
        table = frame_table(worst, {"Drawdown": _in_percent, "Days": partial(number, digits=0)})
        tables += [Paragraph("Worst 10 Drawdowns", "heading"), table]
    lead = (
        f"Generated by QuantStats {sheet.version} from the same equity, {result.window.start} to "
        f"{result.window.end}. Its benchmark is buy-and-hold, and its period is "
        f"{'a day' if sheet.intraday else 'one bar'}. A red dashed line marks an average."
    )
    both = Group([Group(list(map(Picture, sheet.plots)), "plots"), Group(tables)], "sheet")
    yield Section("tear-sheet", "Tear sheet", [Notes(remarks(sheet, result)), both], lead)


def metrics_table(sheet: Any, result: RunData) -> ReportTable:
    rows: list[list[Cell]] = []
    for name, *cells in sheet.metrics.itertuples():
        if name:
            label = Cell(_label(name, sheet, result), meaning=MEANINGS.get(name, ""))
            rows.append([label, *(Cell(_padded(name, cell), 0.0) for cell in cells)])
        elif rows and rows[-1]:
            rows.append([])
    return ReportTable(["", *sheet.metrics.columns], rows)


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
    return _RENAMED.get(name, name)


def _ruined(result: RunData) -> bool:
    return min(result.metrics.max_drawdown, result.buy_and_hold.max_drawdown) <= -1


def _padded(name: str, cell: str) -> str:
    """To two decimals: quantstats drops final zeros, which leaves a column ragged."""
    digits = cell.removesuffix("%")
    try:
        value = float(digits.replace(",", ""))
    except ValueError:
        return MISSING if digits == "-" else cell
    if name == "Risk of Ruin":  # a fraction, to which quantstats adds a percent sign
        value *= 100
    whole = name.endswith(("DD Days", "Drawdown Days")) or "Consecutive" in name
    return number(value, 0 if whole else 2) + cell[len(digits) :]


def _in_percent(value: float) -> str:
    return f"{number(value)}%"
