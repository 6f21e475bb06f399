"""A result in words and table cells. The terminal and the pages both lay out these strings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from backtests.api.results import Result
from backtests.core.records import (
    BreakEven,
    Charges,
    Metrics,
    Purchases,
    RandomPurchase,
    RunRecord,
    Verdict,
)
from backtests.core.text import MISSING, counted, number, percent, stamp

VERDICT_LABELS: dict[Verdict, str] = {
    "edge": "Edge",
    "unproven": "Unproven",
    "eaten_by_costs": "Eaten by costs",
    "no_evidence": "No evidence",
    "too_few_trades": "Too few trades",
    "not_tested": "Not tested",
}
_TICKERS_NAMED = 5


class Fact(NamedTuple):
    label: str
    text: str
    meaning: str = ""


class Statistic(NamedTuple):
    label: str
    field: str
    shown: Callable[..., str]
    meaning: str
    random_field: str | None = None


class Row(NamedTuple):
    label: str
    meaning: str
    cells: list[str]


class Comparison(NamedTuple):
    columns: list[str]
    rows: list[Row]


def gain(value: float | None) -> str:
    return percent(value, signed=True)


def money(value: float | None) -> str:
    return number(value, 2 if value and abs(value) < 100 else 0)


def price(value: float) -> str:
    return number(value, 2 if value >= 10 else 5)


def shares(count: float) -> str:
    return number(count, 4).rstrip("0").rstrip(".")


def bps(value: float) -> str:
    return f"{number(value, 1).removesuffix('.0')} bps"


def format_of(column: pd.Series) -> Callable[[Any], str]:
    """For a table whose columns someone else chose, so that their types must decide."""
    if not pd.api.types.is_float_dtype(column):
        return stamp
    if (column.dropna() % 1 == 0).all():
        return "{:z,.0f}".format
    return ("{:z,.3f}" if column.abs().median() >= 0.05 else "{:z,.4f}").format


STATISTICS = (
    Statistic(
        "Total return", "total_return", gain, "Gain over the window, after costs.", "median_return"
    ),
    Statistic("Yearly return", "cagr", gain, "The same, as a compound rate.", "median_cagr"),
    Statistic("Sharpe ratio", "sharpe", number, "Return above cash, over risk.", "median_sharpe"),
    Statistic(
        "Max drawdown", "max_drawdown", percent, "The deepest fall from a peak.", "median_drawdown"
    ),
    Statistic("Volatility", "volatility", percent, "Yearly standard deviation."),
    Statistic("Final equity", "final_equity", money, "The account at the last close."),
    Statistic("Trades", "trades", "{:,}".format, "Positions, from entry to exit."),
    Statistic("Winning trades", "win_rate", percent, "The share that gained, after costs."),
    Statistic("Time in market", "exposure", percent, "The share of bars with a position."),
    Statistic("Costs paid", "costs_paid", money, "Commission, tax and slippage."),
)


def subject(tickers: list[str]) -> str:
    return ", ".join(tickers) if len(tickers) <= _TICKERS_NAMED else counted(len(tickers), "ticker")


def title(record: RunRecord) -> str:
    return f"{record.strategy} on {subject(record.data.tickers)}"


def setting(result: Result) -> list[Fact]:
    """What the figures rest on."""
    data, window = result.data, result.window
    shorts = bool((result.trades["side"] == "short").any())
    return [
        Fact("Prices", f"{data.source}, {data.first} to {data.last}, adjusted"),
        Fact("Window", f"{window.start} to {window.end}, {counted(window.bars, 'bar')}"),
        Fact("Costs", costs_text(result.costs, shorts)),
        Fact("Cash", cash_text(result.costs)),
    ]


def cash_text(costs: Charges) -> str:
    return f"{money(costs.cash)} at the start; cash rate {_rate(costs.cash_rate)}"


def costs_text(costs: Charges, shorts: bool = False) -> str:
    parts = [
        f"{costs.commission_bps:g} bps commission and {costs.slippage_bps:g} bps slippage each way"
    ]
    if costs.min_fee:
        parts.append(f"minimum fee {costs.min_fee:g}")
    if costs.sell_tax_bps:
        parts.append(f"{costs.sell_tax_bps:g} bps tax on sales")
    if shorts:
        parts.append(f"borrow rate {_rate(costs.borrow_rate)}")
    if costs.lot:
        parts.append(f"lots of {costs.lot:g}")
    return "; ".join(parts)


def comparison(record: RunRecord) -> Comparison:
    """The random column holds medians, and is blank where random runs keep no such figure."""

    def cell(metrics: Metrics, statistic: Statistic) -> str:
        return statistic.shown(metrics[statistic.field])

    columns, rows = ["Strategy", "Buy and hold", "Random purchase"], []
    if record.benchmark:
        columns.append(record.benchmark.name)
    for statistic in STATISTICS:
        field = statistic.random_field
        cells = [cell(record.metrics, statistic), cell(record.buy_and_hold, statistic)]
        cells.append(statistic.shown(record.random_purchase[field]) if field else "")
        if record.benchmark:
            cells.append(cell(record.benchmark.metrics, statistic))
        rows.append(Row(statistic.label, statistic.meaning, cells))
    return Comparison(columns, rows)


def baselines(record: RunRecord) -> list[Fact]:
    """The strategy's own trades against the same trades on random days."""
    facts = [_rank(record.random_purchase)] if record.metrics.trades else []
    return facts if record.purchases.accuracy is None else [*facts, _purchases(record.purchases)]


def evidence(record: RunRecord) -> list[Fact]:
    """What stands beside the verdict."""
    tuning = [Fact("Tuning", record.tuning.text)] if record.tuning else []
    return [*luck_evidence(record), *break_even(record), *tuning]


def luck_evidence(record: RunRecord) -> list[Fact]:
    luck, facts = record.luck, []
    if luck.p_value is not None:
        text = (
            f"p = {luck.p_value:.2g}: {luck.matches:,} of {counted(luck.reruns, 'rerun')} on "
            "mirrored markets did as well or better"
        )
        if luck.p_adjusted is not None:
            text += f"; p = {luck.p_adjusted:.2g} allowing for all that were compared"
        meaning = "p is how often luck alone does this well. An edge needs 0.05 or less."
        facts.append(Fact("Luck test", text, meaning))
    if record.intervals:
        meaning = "The range that fits these returns, from a block bootstrap."
        sharpe, gap = record.intervals.sharpe, record.intervals.gap
        ranges = []
        if None not in sharpe:
            ranges.append(f"Sharpe ratio {number(sharpe[0])} to {number(sharpe[1])}")
        if None not in gap:
            ranges.append(f"gap to buy-and-hold {gain(gap[0])} to {gain(gap[1])} a year")
        if ranges:
            facts.append(Fact("95% intervals", "; ".join(ranges), meaning))
    if line := record.alpha_beta:
        text = (
            f"alpha {gain(line.alpha)} a year (error {percent(line.alpha_error)}) and beta "
            f"{number(line.beta)} (error {number(line.beta_error)}) against buy-and-hold, after "
            "costs, with Newey-West errors; no part of the verdict"
        )
        meaning = "A regression. It allows for neither the training nor any search."
        facts.append(Fact("Alpha and beta", text, meaning))
    return facts


def break_even(record: RunRecord) -> list[Fact]:
    if record.break_even.paid_bps is None:
        return []
    meaning = "The one-way cost at which the result is gone. 100 bps is 1%."
    return [Fact("Break-even cost", _break_even(record.break_even), meaning)]


def notes(record: RunRecord) -> list[str]:
    return [*record.data.notes, *record.notes]


def _rank(random: RandomPurchase) -> Fact:
    if random.percentile is None:
        return Fact("Random purchase", "no rank, as its trades fit on no other days")
    return Fact(
        "Random purchase",
        f"it beat {percent(random.percentile)} of {random.runs:,} runs of its own trades on random "
        f"days; 9 in 10 of those returned {gain(random.low_return)} to {gain(random.high_return)} "
        "(their medians are in the table above)",
        "This rank is not a p-value: the luck test gives that.",
    )


def _purchases(bought: Purchases) -> Fact:
    rose = f"{percent(bought.accuracy)} rose (random days: {percent(bought.random_accuracy)})"
    own, chance = (percent(x, True, 2) for x in (bought.mean_return, bought.random_mean_return))
    text = f"{rose}; mean return before costs {own} (random days: {chance})"
    return Fact("Purchases", text, "Long trades, at their fills, beside random days held as long.")


def _break_even(costs: BreakEven) -> str:
    paid = f"it paid {bps(costs.paid_bps or 0.0)} each way"
    if costs.to_zero_bps is None and costs.to_buy_and_hold_bps is None:
        return f"it loses money and trails buy-and-hold even when trading is free; {paid}"
    profit = "loses money even when trading is free"
    if costs.to_zero_bps is not None:
        profit = f"makes money up to {bps(costs.to_zero_bps)}"
    lead = "trails buy-and-hold even when trading is free"
    if costs.to_buy_and_hold_bps is not None:
        lead = f"beats buy-and-hold up to {bps(costs.to_buy_and_hold_bps)}"
    return f"it {profit}, and {lead}; {paid}"


def _rate(rate: float | None) -> str:
    return MISSING if rate is None else f"{percent(rate, digits=2 if rate else 0)} a year"
