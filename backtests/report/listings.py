"""The short documents: the next orders, the journal's score, past runs and the strategies."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from backtests.core.document import Block, Cell, Document, Fact, Facts, Group, Paragraph
from backtests.core.records import Forecast, Order
from backtests.core.text import (
    counted,
    gain,
    number,
    p_value,
    percent,
    price,
    settings_text,
    shares,
    subject,
)  # fmt: skip
from backtests.report.tables import figure_cell, shown, table_of
from backtests.store.runs import PastRun

_SCORES_SHOWN, _FULLY = 30, 0.95


def instruction(orders: Sequence[Order]) -> str:
    """What to do, in one sentence."""
    sent = [order for order in orders if order.action != "hold"]
    if len(sent) == 1:
        [one] = sent
        how = {"market": "at the open", "close": "at the close"}.get(one.kind)
        how = how or f"with a {one.kind} order at {price(one.price)}"
        return f"{one.action.capitalize()} {shares(one.shares)} {one.ticker} {how}."
    if sent:
        return f"Place these {len(sent)} orders, in this sequence."
    if not orders:
        return "Do nothing: stay in cash."
    weights = [order.weight_after or 0.0 for order in orders]
    stay = f"keep the {len(orders)} positions" if len(orders) > 1 else "keep the position"
    stay = "stay fully invested" if min(weights) > 0 and sum(weights) > _FULLY else stay
    return f"Do nothing: {stay}."


def order_blocks(orders: Sequence[Order]) -> list[Block]:
    """The instruction, and for a page the details, folded if there is nothing to do."""
    details = orders and Group(
        [order_table(orders, why=True)],
        "",
        "",
        "Details and reasons",
        any(one.shares for one in orders),
    )
    return [Paragraph(instruction(orders), "strong"), details]


def order_table(orders: Sequence[Order], why: bool = False) -> Block:
    def action(order: Order) -> Cell:
        is_plain = order.kind in ("market", "none")
        return Cell(order.action + ("" if is_plain else f" ({order.kind})"), strong=True)

    def if_any(field: str, form: Any) -> Any:
        return lambda order: figure_cell(order[field], form) if order[field] else Cell()

    columns = {
        "Order": action,
        "Ticker": shown("ticker"),
        "Shares": if_any("shares", shares),
        "Price": shown("price", price),
        "Then held": shown("position_after", shares),
        "Stop": if_any("stop_price", price),
        "Take profit": if_any("take_profit_price", price),
    } | ({"Why": shown("rule")} if why else {})
    used = {name: cell for name, cell in columns.items() if any(cell(one).text for one in orders)}
    return orders and table_of(orders, used, sortable=len(orders) > 5)


def forecast_document(forecast: Forecast) -> Document:
    data, orders = forecast.data, forecast.orders
    whose = "your holdings" if forecast.own_holdings else "the backtest's own account"
    rules = [f"{one.ticker}: {_sentence(one.rule)}" for one in orders] or [_sentence(forecast.rule)]
    footnote = "Shares and new stops are worked out at the last close. Scale them to the open."
    return Document(
        f"{forecast.strategy} on {subject(data.tickers)}: "
        f"orders for the open after {forecast.as_of}",
        [
            Fact(
                "Prices",
                f"{data.source}, {data.first} to {data.last}"
                + f", in {data.currency}" * bool(data.currency),
            ),
            Fact("For", f"{whose}, worth {number(forecast.equity)}"),
        ],
        [
            Paragraph(instruction(orders), "strong"),
            order_table(orders),
            *map(Paragraph, dict.fromkeys(rules)),
            orders and Paragraph(footnote, "aside"),
        ],
    )


def score_document(scores: Sequence[Any]) -> Document:
    def outcome(scored: Any) -> Cell:
        word = {True: "right", False: "wrong", None: "not known yet"}[scored.right]
        return Cell(word + " (made afterwards)" * (not scored.in_time))

    def group_of(scored: Any) -> tuple[str, bool]:
        return f"{scored.strategy} on {subject(scored.tickers)}", scored.in_time

    if not scores:
        advice = "The journal is empty. `backtests next --strategy S --ticker T` adds to it."
        return Document("", summary=[Paragraph(advice)])
    move = partial(percent, signed=True, digits=2)
    columns = {
        "Forecast": lambda scored: Cell(group_of(scored)[0]),
        "As of": shown("as_of"),
        "Exposure": shown("exposure", partial(percent, digits=0)),
        "Strategy": shown("strategy_return", move),
        "Market": shown("market_return", move),
        "Outcome": outcome,
    }
    latest = sorted(scores, key=lambda scored: scored.as_of)[-_SCORES_SHOWN:]
    lines = list(dict.fromkeys(scored.problem for scored in scores if scored.problem))
    known = sorted((scored for scored in scores if scored.right is not None), key=group_of)
    for (name, in_time), members in groupby(known, group_of):
        rows = [(one.right, one.strategy_return, one.market_return) for one in members]
        right, own, market = map(sum, zip(*rows, strict=True))
        lines.append(
            f"{name}: {right} of {len(rows)} right; {move(own)} against the market's {move(market)}"
            f"{'' if in_time else ' (made afterwards, so no forward test)'}."
        )
    footnote = "Returns run from the next open to the one after it, before costs and stops."
    blocks = [table_of(latest, columns), *map(Paragraph, lines), Paragraph(footnote, "aside")]
    return Document("", summary=blocks)


def runs_document(runs: Sequence[PastRun], folder: Path, last: int) -> Document:
    """Names and links start from `folder`. A terminal gets the `last` ones, in fewer columns."""

    def within(path: str | None) -> str:
        return Path(path).relative_to(folder).as_posix() if path else ""

    def known(field: str, form: Any) -> Any:
        return lambda run: Cell() if run[field] is None else figure_cell(run[field], form)

    brief = {
        "Folder": lambda run: Cell(within(run.folder), path=within(run.report)),
        "Verdict": lambda run: Cell(run.finding or "", verdict=run.verdict),
        "Return": known("total_return", gain),
        "p": known("p_value", p_value),
        "Parameters": lambda run: Cell(settings_text(run.params)),
    }
    more = {
        "Buy and hold": known("buy_and_hold_return", gain),
        "Sharpe": known("sharpe", number),
        "Kind": lambda run: Cell(
            run.kind + f" of {run.configurations:,}" * (run.configurations > 1)
        ),
        "Strategy": shown("strategy"),
        "Tickers": lambda run: Cell(subject(run.tickers)),
        "Window": lambda run: Cell(f"{run.start} to {run.end}" if run.start else ""),
    }
    if not runs:
        advice = "Try: backtests run --strategy bias_tree --ticker MSFT"
        return Document("", summary=[Paragraph(f"{folder} holds no such runs. {advice}")])
    count = counted(len(runs), "run")
    cut = f" The {last} newest are shown; see --last." * (len(runs) > last)
    return Document(
        "Past runs",
        summary=[
            table_of(runs[:last], brief),
            Paragraph(f"{count} in {folder}.{cut}"),
            Paragraph(f"To repeat a single run: backtests run --from {folder / 'FOLDER'}"),
        ],
        subtitle=f"{count}, newest first. The best of many looks good by luck alone.",
        page=lambda: [table_of(runs, brief | more, sortable=True, page_size=50)],
    )


def strategies_document(strategies: Sequence[Any]) -> Document:
    blocks: list[Block] = []
    for one in strategies:
        title = one.name + f" ({one.origin})" * (one.origin != "built in")
        fields = [Fact(f"  {each.name}={each.shown}", each.description) for each in one.parameters]
        blocks += [Paragraph(title, "heading"), Paragraph(one.problem or one.description)]
        blocks.append(Facts(fields) if fields else Paragraph(""))
    return Document("", summary=blocks)


def _sentence(text: str | None) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}." if text else ""
