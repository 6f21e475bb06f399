"""The orders for the next open, and the forward test of those who follow them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from backtests.core.document import (
    Block,
    Cell,
    Document,
    Fact,
    Facts,
    Group,
    Notes,
    Paragraph,
    Section,
)
from backtests.core.records import Forecast, Order
from backtests.core.text import counted, gain, number, percent, price, shares, subject
from backtests.daily.scoring import Forward, Scored
from backtests.report.charts import equity_picture
from backtests.report.tables import figure_cell, shown, table_of
from feeds.wording import some

_FULLY, _NO_GAIN = 0.95, 0.0005
_STATUS = {"keeping_up": "Keeping up", "broken": "Broken", "needs_more_time": "Needs more time"}


def instruction(orders: Sequence[Order]) -> str:
    """What to do, in one sentence."""
    sent = [order for order in orders if order.action != "hold"]
    if len(sent) == 1:
        [one] = sent
        how = {"market": "at the open", "close": "at the close"}.get(one.kind)
        how = how or f"with a {one.kind} order at {price(one.price)} {one.currency or ''}".strip()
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
        "In": lambda order: Cell(order.currency or ""),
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
    session = f"{pd.Timestamp(forecast.session).day_name()} {forecast.session}"
    outside = some((f"{shares(count)} {name}" for name, count in forecast.outside.items()), 100)
    return Document(
        f"{forecast.strategy} on {subject(data.tickers)}: orders for {session}"
        + f" at {forecast.exchange}" * bool(forecast.exchange),
        [
            Fact(
                "Prices",
                f"{data.source}, {data.first} to {data.last}"
                + f", in {data.currency}" * bool(data.currency),
            ),
            Fact("For", f"{whose}, worth {number(forecast.equity)}"),
            *[Fact("Left alone", f"{outside}, as no part of this strategy")] * bool(outside),
        ],
        [
            Paragraph(instruction(orders), "strong"),
            order_table(orders),
            *map(Paragraph, dict.fromkeys(rules)),
            any(one.shares for one in orders) and Paragraph(footnote, "aside"),
        ],
        [*data.notes, *forecast.notes],
    )


def score_document(records: Sequence[Sequence[Scored]]) -> Document:
    """Each record is one strategy's forecasts."""
    if not records:
        advice = "The journal has none to score. `backtests next --strategy S --ticker T` adds one."
        return Document("", summary=[Paragraph(advice)])
    followed = [one for one in records if one[0].forward.is_followed]
    others = [one for one in records if not one[0].forward.is_followed]
    left = f"No longer followed, or edited since: {len(others)}. The page has them."
    return Document(
        "Forward test",
        summary=[*(Facts(_facts(one)) for one in followed), others and Paragraph(left, "aside")],
        subtitle="Each strategy's paper account since it was first recorded, after costs. It is "
        "fair to look every day.",
        page=lambda: list(_page(followed, others)),
    )


def _facts(scores: Sequence[Scored]) -> list[Fact]:
    test = scores[0].forward
    facts = [Fact(test.id, test.label), Fact("  Verdict", _verdict(test))]
    if test.bars:
        predicted = f"{gain(test.expected_return)}, within {_range(test)}"
        facts += [
            Fact(
                "  Paper",
                f"{gain(test.paper_return)} after costs from {test.start} to {test.end}; "
                f"buy-and-hold {gain(test.market_return)}",
            ),
            *[Fact("  Predicted", predicted)] * (test.expected_return is not None),
        ]
    calls = []
    for in_time, words in ((True, ""), (False, ", made after their open")):
        if known := [
            one.right for one in scores if one.in_time == in_time and one.right is not None
        ]:
            calls.append(f"{sum(known)} of {len(known)} right{words}")
    return facts + [Fact("  Calls", "; ".join(calls))] * bool(calls)


def _range(test: Forward) -> str:
    return "" if test.low_return is None else f"{gain(test.low_return)} to {gain(test.high_return)}"


def _verdict(test: Forward) -> str:
    if test.problem:
        return f"Not scored. {test.problem}"
    promised = f"{gain(test.promised_gain)} a year"
    if test.status == "broken":
        said = f"On {test.since} it fell below the range that its backtest predicted."
    elif test.status == "keeping_up":
        said = (
            f"By {test.since} it had gained more beyond the market than luck explains. So far that "
            f"is {gain(test.yearly_gain)} a year, for the backtest's {promised}."
        )
    elif test.promised_gain is None:
        said = "Its backtest is too short, or cannot be repeated, so nothing was predicted."
    else:
        is_gain = test.promised_gain > _NO_GAIN
        hopeless = "a century would not confirm" if is_gain else "leaves no gain to confirm"
        is_above = test.bars and test.paper_return > test.high_return  # type: ignore[operator]
        said = f"It is {'above' if is_above else 'within'} its range. " * bool(test.bars) + (
            f"Its backtest gained {promised} beyond the market, which would take about "
            f"{_span(test.years_needed)} in all to confirm."
            if test.years_needed
            else f"Its backtest made {promised} beyond the market, which {hopeless}."
        )
    after = " It was recorded after its last bar, so this is no forward test." * (not test.in_time)
    held = " It could not be rerun as it was, so the recorded weights were held."
    return f"{_STATUS[test.status]}. {said}{after}{held * (not test.is_rerun)}"


def _span(years: float) -> str:
    return counted(round(years), "year") if years > 1.5 else counted(round(12 * years), "month")


def _page(followed: list[Sequence[Scored]], others: list[Sequence[Scored]]) -> Iterator[Block]:
    def known(field: str) -> Any:
        return lambda test: Cell() if test[field] is None else figure_cell(test[field], gain)

    columns = {
        "Strategy": lambda test: Cell(test.label + " (not followed)" * (not test.is_followed)),
        "Verdict": lambda test: Cell(
            "Not scored" if test.problem else _STATUS[test.status], strong=True
        ),
        "Since": lambda test: Cell(test.start or ""),
        "Paper": known("paper_return"),
        "Predicted range": lambda test: Cell(_range(test)),
        "Buy and hold": known("market_return"),
    }
    records = [*followed, *others]
    yield table_of([scores[0].forward for scores in records], columns)
    for scores in records:
        test, blocks = scores[0].forward, list[Block]([Facts(_facts(scores)[1:])])
        if (curves := test.curves) is not None:
            blocks.append(
                equity_picture(
                    {"Paper account": curves["paper"]},
                    curves["market"],
                    band=curves if "low" in curves else None,
                    band_name="Predicted range",
                    shown=lambda value: gain(value - 1),
                )
            )
        blocks.append(Group(_forecasts(scores), heading=counted(len(scores), "forecast")))
        stop = f"To stop following it: backtests next --unfollow {test.id}" * test.is_followed
        yield Section(f"id-{test.id}", test.label, blocks, stop or "It is no longer followed.")


def _forecasts(scores: Sequence[Scored]) -> list[Block]:
    def outcome(scored: Scored) -> Cell:
        word = {True: "right", False: "wrong", None: "not known yet"}[scored.right]
        return Cell(word + " (made after its open)" * (not scored.in_time))

    move = partial(percent, signed=True, digits=2)
    columns = {
        "As of": shown("as_of"),
        "Exposure": shown("exposure", partial(percent, digits=0)),
        "Strategy": shown("strategy_return", move),
        "Market": shown("market_return", move),
        "Outcome": outcome,
    }
    footnote = "These returns run from the next open to the one after it, before costs and stops."
    return [table_of(sorted(scores, key=lambda one: one.as_of)[::-1], columns), Notes([footnote])]


def _sentence(text: str | None) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}." if text else ""
