"""The run page's tables."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from backtests.api.results import Result
from backtests.core.records import Stretch
from backtests.core.text import counted, number, percent
from backtests.report import rules
from backtests.report.pages import Cell, Table, figure_cell, frame_table
from backtests.report.summary import Fact, bps, gain, money, price, shares
from signals.explanation import Explanation

_LATEST_TRADES, _EXTREME_TRADES = 1500, 250
_HELD_UP_CELLS = 24_000


class Listing(NamedTuple):
    table: Table
    caption: str | None


class Learned(NamedTuple):
    explanation: Explanation
    introduction: str
    held_up: Listing | None


def trade_list(result: Result) -> Listing:
    """Of very many, the latest, and the best and worst so that sorting finds the true extremes."""
    trades, caption = result.trades.reset_index(drop=True), None
    if len(trades) > _LATEST_TRADES + 4 * _EXTREME_TRADES:
        kept = trades.index[-_LATEST_TRADES:]
        for column in trades["return"], trades["pnl"]:
            for extreme in column.nlargest, column.nsmallest:
                kept = kept.union(extreme(_EXTREME_TRADES).index)
        caption = (
            f"Of {len(trades):,} trades, the latest {_LATEST_TRADES:,} and the best and worst. "
            "trades.csv holds them all."
        )
        trades = trades.loc[kept]
    # The outcome comes early, where a phone shows it.
    first = ["ticker", "entry_date", "exit_date", "return", "pnl"]
    trades = trades[[*first, *trades.columns.drop(first)]].rename(columns={"pnl": "profit"})
    formats = {
        "entry_price": price,
        "exit_price": price,
        "shares": number if (trades.shares >= 1).all() else shares,
        "profit": partial(number, digits=2),
        "return": partial(percent, signed=True, digits=2),
        "exit_reason": lambda reason: (
            "still open" if reason == "open" else reason.replace("_", " ")
        ),
    }
    return Listing(frame_table(trades, formats), caption)


def stretches(rows: list[Stretch], heading: str, gaps: bool = True) -> Table:
    def row(stretch: Stretch) -> list[str | Cell]:
        own, held = stretch.strategy, stretch.buy_and_hold
        gap = None if own is None or held is None else own - held
        bars = figure_cell(stretch.bars, "{:,}".format)
        return [stretch.label.capitalize(), bars, *(figure_cell(x, gain) for x in (own, held, gap))]

    headings = [heading, "Bars", "Strategy", "Buy and hold", *["Gap"] * gaps]
    return Table(headings, [row(stretch)[: len(headings)] for stretch in rows])


def cost_curve(result: Result) -> Table:
    paid = round(result.break_even.paid_bps or 0.0, 1)
    rows = [
        [
            Cell(
                bps(point.cost_bps) + " (paid)" * (point.cost_bps == paid),
                strong=point.cost_bps == paid,
            ),
            figure_cell(point.total_return, gain),
            figure_cell(point.cagr, gain),
        ]
        for point in result.break_even.curve
    ]
    return Table(["Cost each way", "Total return", "Yearly return"], rows)


def ticker_profits(result: Result) -> Table:
    rows: list[list[str | Cell]] = [
        [one.ticker, figure_cell(one.trades, "{:,}".format), figure_cell(one.pnl, money)]
        for one in result.by_ticker
    ]
    return Table(["Ticker", "Trades", "Profit"], rows)


def next_orders(result: Result) -> Table:
    rows: list[list[str | Cell]] = [
        [
            Cell(
                order.action + ("" if order.kind in ("market", "none") else f" ({order.kind})"),
                strong=True,
            ),
            order.ticker,
            figure_cell(order.shares, shares) if order.shares else "",
            figure_cell(order.price, price),
            figure_cell(order.position_after, shares),
            *(
                figure_cell(level, price) if level else ""
                for level in (order.stop_price, order.take_profit_price)
            ),
            order.rule,
        ]
        for order in result.next_orders
    ]
    headings = ["Order", "Ticker", "Shares", "Price", "Then held", "Stop", "Take profit", "Why"]
    used = [column for column in range(len(headings)) if any(row[column] for row in rows)]
    return Table([headings[c] for c in used], [[row[c] for c in used] for row in rows])


def luck_facts(result: Result) -> list[Fact]:
    luck = result.luck
    if luck.p_value is None:
        return []

    def yearly(value: float | None, signed: bool = True) -> str:
        return f"{percent(value, signed)} a year"

    parts = [
        Fact("Selection", yearly(luck.selection_gain), "From which tickers it held."),
        Fact("Timing", yearly(luck.timing_gain), "From when it was more or less in the market."),
    ]
    return [
        Fact(
            "Gain",
            yearly(luck.gain),
            "Before costs, beyond what its market exposure and the average rerun earned.",
        ),
        *parts * (len(result.data.tickers) > 1),
        Fact(
            "Latest third",
            yearly(luck.latest_third_gain),
            "The same gain lately. An edge that has faded shows here.",
        ),
        Fact(
            "Costs",
            yearly(luck.cost_drag, False),
            "What trading and borrowing took. An edge must exceed it.",
        ),
        Fact(
            "Detectable edge",
            yearly(luck.detectable_gain, False),
            "The true gain that this much data would reveal 4 times in 5.",
        ),
    ]


def learned(result: Result) -> list[Learned]:
    def listing(table: pd.DataFrame) -> Listing:
        most = max(1, _HELD_UP_CELLS // len(result.explanations) // table.shape[1])
        caption = f"The latest {most:,} of {counted(len(table), 'row')}; rules.md holds them all."
        return Listing(frame_table(table.tail(most)), caption if len(table) > most else None)

    return [
        Learned(one, rules.introduction(one), None if one.held_up is None else listing(one.held_up))
        for one in result.explanations
    ]


def parameters(result: Result) -> list[Fact]:
    facts = []
    for group, values in result.params.items():
        text = ", ".join(_settings(values)) if isinstance(values, Mapping) else str(values)
        if values is not None and text:
            facts.append(Fact(str(group).capitalize(), text))
    return facts


def _settings(values: Mapping[str, Any], prefix: str = "") -> list[str]:
    settings = []
    for name, value in values.items():
        if isinstance(value, Mapping):
            settings += _settings(value, f"{prefix}{name}.")
        elif value is not None:
            settings.append(f"{prefix}{name}={value}")
    return settings
