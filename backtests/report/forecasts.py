"""The next orders, and the journal's score, for the terminal."""

from itertools import groupby

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from backtests.core.records import Forecast
from backtests.core.text import counted, number, percent, printable
from backtests.daily.journal import Scored
from backtests.report import summary

_ROWS_SHOWN = 30


def order_table(forecast: Forecast) -> RenderableType:
    data = forecast.data
    subject = (
        ", ".join(data.tickers) if len(data.tickers) <= 5 else counted(len(data.tickers), "ticker")
    )
    whose = "your holdings" if forecast.own_holdings else "the backtest's own account"
    lines: list[RenderableType] = [
        Text(
            printable(
                f"{forecast.strategy} on {subject}: orders for the open after {forecast.as_of}"
            ),
            "bold",
        ),
        Text(printable(f"Prices: {data.source}, {data.first} to {data.last}"), "dim"),
        Text(f"For {whose}, worth {number(forecast.equity)}", "dim"),
    ]
    if not forecast.orders:
        return Group(*lines, "", printable(f"No order: stay in cash. {_sentence(forecast.rule)}"))
    table = _table(
        "Order", "Ticker", "Shares", "Price", "Then held", "Stop", "Take profit", text_columns=2
    )
    for order in forecast.orders:
        kind = "" if order.kind in ("market", "none") else f" ({order.kind})"
        levels = (
            summary.price(level) if level else ""
            for level in (order.stop_price, order.take_profit_price)
        )
        shares = summary.shares(order.shares) if order.shares else ""
        table.add_row(
            order.action + kind, printable(order.ticker), shares, summary.price(order.price),
            summary.shares(order.position_after), *levels,
        )  # fmt: skip
    rules = dict.fromkeys(f"{order.ticker}: {_sentence(order.rule)}" for order in forecast.orders)
    footnote = "Shares and new stops are worked out at the last close. Scale them to the open."
    return Group(*lines, table, *map(printable, rules), Text(footnote, "dim"))


def score_table(scores: list[Scored]) -> RenderableType:
    if not scores:
        return "The journal is empty. `backtests next --strategy S --ticker T` adds to it."
    table = _table(
        "Strategy", "Tickers", "As of", "Exposure", "Strategy", "Market", "Outcome", text_columns=3
    )
    for scored in sorted(scores, key=lambda scored: scored.as_of)[-_ROWS_SHOWN:]:
        outcome = {True: "right", False: "wrong", None: "not known yet"}[scored.right]
        table.add_row(
            printable(scored.strategy), _subject(scored), scored.as_of,
            percent(scored.exposure, digits=0),
            percent(scored.strategy_return, True, 2), percent(scored.market_return, True, 2),
            outcome + ("" if scored.in_time else " (made afterwards)"),
        )  # fmt: skip
    lines = list(dict.fromkeys(printable(scored.problem) for scored in scores if scored.problem))
    known = sorted((scored for scored in scores if scored.right is not None), key=_group)
    for (strategy, subject, in_time), members in groupby(known, _group):
        group = list(members)
        right = sum(bool(scored.right) for scored in group)
        own = sum(scored.strategy_return or 0.0 for scored in group)
        market = sum(scored.market_return or 0.0 for scored in group)
        lines.append(
            f"{strategy} on {subject}: {right} of {len(group)} right; "
            f"{percent(own, True, 2)} against the market's {percent(market, True, 2)}"
            f"{'' if in_time else ' (made afterwards, so no forward test)'}."
        )
    footnote = "Returns run from the next open to the one after it, before costs and stops."
    return Group(table, *lines, Text(footnote, "dim"))


def _table(*headings: str, text_columns: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(heading, justify="left" if position < text_columns else "right")
    return table


def _group(scored: Scored) -> tuple[str, str, bool]:
    return printable(scored.strategy), _subject(scored), scored.in_time


def _subject(scored: Scored) -> str:
    few = len(scored.tickers) <= 3
    return printable(",".join(scored.tickers)) if few else counted(len(scored.tickers), "ticker")


def _sentence(text: str | None) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}." if text else ""
