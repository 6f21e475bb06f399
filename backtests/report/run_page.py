"""A run as a document, with the sections of its page."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from backtests.core.document import (
    Banner,
    Block,
    Cell,
    Chart,
    Document,
    Fact,
    Facts,
    Group,
    Notes,
    Paragraph,
    ReportTable,
    Section,
)  # fmt: skip
from backtests.core.records import Stretch
from backtests.core.text import bps, counted, gain, money, number, percent, price, shares, whole
from backtests.report import charts, rules, run
from backtests.report.daily import order_blocks
from backtests.report.holdings import holdings_remark
from backtests.report.ranking import ranking_facts, ranking_section
from backtests.report.tables import figure_cell, frame_table, shown, table_of
from backtests.report.tear_sheet_tables import tear_sheet_section
from backtests.running.measuring import RunData

_LATEST_TRADES, _EXTREME_TRADES = 1500, 250
_HELD_UP_CELLS = 24_000


def run_document(result: RunData) -> Document:
    return Document(
        run.title(result),
        run.setting(result),
        summary=[
            run.side_by_side(result),
            Facts([*run.baselines(result), *run.profits(result), *ranking_facts(result)]),
        ],
        notes=[*result.data.notes, *result.notes],
        verdict=Banner(result.verdict, result.verdict_text),
        evidence=[Facts(run.evidence(result))],
        subtitle=result.description,
        headline=[
            Fact("Total return", gain(result.metrics.total_return)),
            Fact("Buy and hold", gain(result.buy_and_hold.total_return)),
            Fact("Max drawdown", percent(result.metrics.max_drawdown)),
        ],
        page=lambda: [block for section in _SECTIONS for block in section(result)],
        chart_data=partial(charts.chart_data, result),
    )


def _overview(result: RunData) -> Iterator[Block]:
    caption, rank = "Equity after costs.", result.random_purchase.percentile
    if result.costs.contribute:
        caption = (
            "What the starting cash grew to, after costs and without later deposits or withdrawals."
        )
    if rank is not None:
        caption += (
            " The band holds 9 in 10 random purchases: the strategy's own trades, made on random "
            f"days. It beat {percent(rank)} of them. The dashed line and the table give their "
            "medians."
        )
    what = "Equity of the strategy and of buy-and-hold, over the band of random purchases"
    parts = [Chart("equity", what, caption), Group([run.side_by_side(result)], id="figures")]
    yield Group(parts, "overview wide" if result.benchmark else "overview")
    tuning = [result.tuning.text] if result.tuning and result.tuning.configurations > 1 else []
    yield Notes([*tuning, *result.data.notes, *result.notes])


def _luck(result: RunData) -> Iterator[Block]:
    scores: Block = Chart(
        "luck",
        "The scores of the reruns, and the real one",
        "The score is the gain in standard errors, with calm bars counting for more than wild "
        "ones. Reruns to the right of the line did as well by luck. The test stops early once ten "
        "have.",
    )
    if result.verdict == "not_tested":
        scores = Paragraph("The test was skipped. Run again without --quick.")
    elif all(score is None for score in result.luck.rerun_statistics):
        scores = Paragraph("There was too little trading to test.")
    lead = (
        "The luck test runs everything again, training included, on mirrored markets: each bar is "
        "flipped up or down at random, so there is nothing to find. Skill shows as a gain that few "
        "of those reruns match."
    )
    facts, baselines = Facts([*run.luck_evidence(result), *_gains(result)]), run.baselines(result)
    random = baselines and Group(
        [Paragraph("Against buying at random", "heading"), Facts(baselines)]
    )
    yield Section(
        "luck", "Skill or luck", [Group([scores, facts], "columns"), random], lead, "Luck"
    )


def _gains(result: RunData) -> list[Fact]:
    luck, is_portfolio = result.luck, len(result.data.tickers) > 1
    lines = [
        ("Gain", gain(luck.gain), "Before costs, beyond its exposure and the average rerun."),
        *[
            ("Selection", gain(luck.selection_gain), "From which tickers it held."),
            ("Timing", gain(luck.timing_gain), "From when it was more or less in the market."),
        ] * is_portfolio,
        ("Latest third", gain(luck.latest_third_gain), "The gain lately. A faded edge shows here."),
        ("Costs", percent(luck.cost_drag), "Trading and borrowing. An edge must exceed them."),
        ("Detectable edge", percent(luck.detectable_gain), "What this data shows 4 times in 5."),
    ]  # fmt: skip
    return [Fact(name, f"{rate} a year", why) for name, rate, why in lines if luck.p_value]


def _prices(result: RunData) -> Iterator[Block]:
    lead = (
        "Adjusted closes, shaded while a trade is held. Point at a trade, or step through them, to "
        "read why it was made. Drag across the chart to zoom."
    )
    remarks = [Paragraph(remark, "aside") for remark in charts.price_remarks(result)]
    chart = Chart("price", "The price, with the trades marked on it")
    yield Section("price", "Price and trades", [chart, *remarks], lead, "Price")
    chart = Chart("drawdown", "Drawdown of the strategy and of buy-and-hold")
    lead = "How far each account stood below its highest value so far."
    yield Section("drawdown", "Drawdown", [chart], lead)


def _holdings(result: RunData) -> Iterator[Block]:
    if len(result.data.tickers) > 1 and result.metrics.trades:
        lead = (
            "The part of the account in each ticker at the close, with shorts below zero. Point at "
            "the chart, or choose a date, to list what was held."
        )
        what = "The weights of the holdings over time"
        yield Section(
            "holdings", "Holdings", [Chart("holdings", what, holdings_remark(result))], lead
        )


def _periods(result: RunData) -> Iterator[Block]:
    def gap(one: Stretch) -> Cell:
        known = one.strategy is not None and one.buy_and_hold is not None
        return figure_cell(one["strategy"] - one["buy_and_hold"] if known else None, gain)

    def columns(heading: str) -> dict[str, Any]:
        label = {heading: lambda one: Cell(one.label.capitalize()), "Bars": shown("bars", whole)}
        return label | {
            "Strategy": shown("strategy", gain),
            "Buy and hold": shown("buy_and_hold", gain),
        }

    years = table_of(result.by_year, columns("Year") | {"Gap": gap}, sortable=True, page_size=30)
    bears = (
        "A bear market runs from a peak of buy-and-hold to a trough 20% or more below it, known in "
        "hindsight. Each row compounds all such stretches."
    )
    regimes = table_of(result.by_regime, columns("Regime"), caption=bears)
    blocks = [Group([years, Group([Chart("years", "Return in each year"), regimes])], "columns")]
    if len(result.data.tickers) > 1:
        each = {
            "Ticker": shown("ticker"),
            "Trades": shown("trades", whole),
            "Profit": shown("pnl", money),
        }
        profits = table_of(result.by_ticker, each, sortable=True, page_size=15)
        blocks.append(
            Group([Paragraph("Profit by ticker", "heading"), profits], "narrow", "tickers")
        )
    lead = (
        "Total returns after costs. A result that rests on one year, or on one kind of market, is "
        "fragile."
    )
    yield Section("periods", "Years and regimes", blocks, lead, "Years")


def _costs(result: RunData) -> Iterator[Block]:
    def cost(point: Any) -> Cell:
        is_paid = point.cost_bps == round(result.break_even["paid_bps"], 1)
        return Cell(bps(point.cost_bps) + " (paid)" * is_paid, strong=is_paid)

    if curve := result.break_even.curve:
        returns = {
            "Total return": shown("total_return", gain),
            "Yearly return": shown("cagr", gain),
        }
        table = table_of(curve, {"Cost each way": cost} | returns)
        chart = Chart("costs", "Total return against the cost of trading")
        both = Group([chart, Group([Facts(run.break_even(result)), table])], "columns")
        lead = "The same trades at other costs: commission, tax and slippage together."
        yield Section("costs", "Cost sensitivity", [both], lead, "Costs")


def _mined_rules(result: RunData) -> Iterator[Block]:
    parts, count = list[Block](), len(result.explanations)
    for one in result.explanations:
        lines = str(one.rules or "").splitlines()
        blocks: list[Block] = [Paragraph(rules.introduction(result, one))]
        if now := rules.matter_now(one):
            blocks += [Paragraph("What matters now", "heading"), Notes(now, "rules")]
        if lines:
            heading = f"All of the latest fit, in {counted(len(lines), 'line')}"
            blocks.append(Group([Notes(lines, "rules")], heading=heading))
        if (fits := one.held_up) is not None:
            most = max(1, _HELD_UP_CELLS // count // fits.shape[1])
            cut = f"The latest {most:,} of {counted(len(fits), 'row')}; rules.md holds them all."
            caption = cut if len(fits) > most else None
            table = frame_table(fits.tail(most), sortable=True, page_size=15, caption=caption)
            more = (text := rules.further_record(one)) and Paragraph(text)
            blocks.append(Group([more, table], heading="Each fit, on the bars that followed it"))
        parts += [Group(blocks, "inset", "", one.ticker, not parts)] if count > 1 else blocks
    if parts:
        yield Section("rules", "Mined rules", parts, rules.unexplained(result), "Rules")


def _trades(result: RunData) -> Iterator[Block]:
    lead = (
        "Prices are adjusted and include slippage; profit and return are after all costs. Best and "
        "worst are the furthest that the price went for and against a trade. Choose a heading to "
        "sort, or a row to see it on the price chart. A date in the filter finds the trades "
        "that were open then."
    )
    if result.metrics.trades:
        yield Section("trades", "Trades", [trade_table(result)], lead)
    else:
        yield Section("trades", "Trades", [], "The strategy never traded.")
    lead = (
        f"For the open after {result.window.end}, in this backtest's own account. Shares are "
        "estimated at the last close, in prices as quoted."
    )
    yield Section("next", "Next order", order_blocks(result.next_orders), lead)


def trade_table(result: RunData) -> ReportTable:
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
    trades = trades[[*first, *trades.columns.drop(first)]].rename(
        columns={"pnl": "profit", "best_excursion": "best", "worst_excursion": "worst"}
    )
    trades = trades if trades.stop_price.notna().any() else trades.drop(columns="stop_price")
    formats = {
        "entry_price": price,
        "exit_price": price,
        "stop_price": price,
        "best": gain,
        "worst": gain,
        "shares": number if (trades.shares >= 1).all() else shares,
        "profit": partial(number, digits=2),
        "return": partial(percent, signed=True, digits=2),
        "exit_reason": lambda reason: (
            "still open" if reason == "open" else reason.replace("_", " ")
        ),
    }
    formats["entry_reason"] = charts.shortened
    return frame_table(trades, formats, sortable=True, caption=caption)


def _repeat(result: RunData) -> Iterator[Block]:
    facts = [
        Fact(group.capitalize(), text)
        for group, values in result.params.items()
        if (text := ", ".join(_settings(values)))
    ]
    facts += [
        Fact("Run", f"seed {result.seed}, {result.engine} engine"),
        Fact("Data", f"{counted(result.data.bars, 'bar')}, SHA-256 {result.data.sha256}"),
        Fact("Versions", ", ".join(map(" ".join, result.versions.items()))),
    ]
    blocks = [run.command(result.origin), Facts(facts)]
    yield Section("repeat", "Repeat this run", blocks, menu="Repeat")


def _settings(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _settings(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}={value}"


_SECTIONS = (
    _overview, _luck, ranking_section, _prices, _holdings, _periods, _costs, _mined_rules,
    _trades, tear_sheet_section, _repeat,
)  # fmt: skip
