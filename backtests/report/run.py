"""A run's figures in words and table cells, for every kind of document that holds a run."""

from typing import NamedTuple

from backtests.core.document import Cell, Fact, Paragraph, ReportTable
from backtests.core.records import (
    BreakEven,
    Charges,
    Origin,
    Purchases,
    RandomBaseline,
    RunRecord,
)  # fmt: skip
from backtests.core.text import MISSING, bps, counted, gain, money, number, percent, subject, whole
from backtests.engine.window import MARGIN_SPREAD
from backtests.evidence.random_purchase import RUNS
from backtests.report.tables import Format
from backtests.running.measuring import RunData

_BEST_AND_WORST = 5
_OF_DEPOSITS = ("contributed", "money_weighted_return")


class Measure(NamedTuple):
    label: str
    shown: Format
    meaning: str = ""  # those without one are for a sweep's objective alone
    median: str | None = None  # its name among the random purchases' figures


FIGURES = {
    "total_return": Measure("Total return", gain, "Gain over the window, after costs.", "return"),
    "cagr": Measure("Yearly return", gain, "The same, as a compound rate.", "cagr"),
    "sharpe": Measure("Sharpe ratio", number, "Return above cash, over risk.", "sharpe"),
    "max_drawdown": Measure("Max drawdown", percent, "The deepest fall from a peak.", "drawdown"),
    "volatility": Measure("Volatility", percent, "Yearly standard deviation."),
    "final_equity": Measure("Final equity", money, "The account at the last close."),
    "contributed": Measure("Paid in", money, "Deposits less withdrawals, after the start."),
    "money_weighted_return": Measure(
        "Money-weighted", gain, "The yearly return on all the money, for as long as it was in."
    ),
    "trades": Measure("Trades", whole, "Positions, from entry to exit."),
    "win_rate": Measure("Winning trades", percent, "The share that gained, after costs."),
    "exposure": Measure("Time in market", percent, "The share of bars with a position."),
    "costs_paid": Measure("Costs paid", money, "Commission, tax and slippage."),
    "sortino": Measure("Sortino ratio", number),
    "calmar": Measure("Calmar ratio", number),
}


def title(record: RunRecord) -> str:
    return f"{record.strategy} on {subject(record.data.tickers)}"


def setting(result: RunData) -> list[Fact]:
    """What the figures rest on."""
    data, window = result.data, result.window
    is_levered = result.params["trading"].get("leverage", 1) > 1
    return [
        Fact("Prices", f"{data.source}, {data.first} to {data.last}, {result.market.description}"),
        Fact("Window", f"{window.start} to {window.end}, {counted(window.bars, 'bar')}"),
        *terms(result.costs, bool((result.trades["side"] == "short").any()), is_levered),
        *[Fact("Its own", f"{'; '.join(result.own_terms)}; the baselines have the same, as above")]
        * bool(result.own_terms),
        *[Fact("Its script", "; ".join(result.from_script))] * bool(result.from_script),
        *[Fact("Weights", "; ".join(result.sizing))] * bool(result.sizing),
    ]


def terms(costs: Charges, shorts: bool = False, is_levered: bool = False) -> list[Fact]:
    margin = costs.cash_rate + MARGIN_SPREAD if costs.margin_rate is None else costs.margin_rate
    cash = f"{money(costs.cash)} at the start; cash rate {_rate(costs.cash_rate)}"
    if costs.contribute:
        amount, period = costs.contribute.split("/")
        way = "taken out" if float(amount) < 0 else "paid in"
        cash += f"; {money(abs(float(amount)))} {way} each {period}, so returns are time-weighted"
    parts = [
        f"{costs.commission_bps:g} bps commission and {costs.slippage_bps:g} bps slippage each way",
        costs.min_fee and f"minimum fee {costs.min_fee:g}",
        costs.sell_tax_bps and f"{costs.sell_tax_bps:g} bps tax on sales",
        shorts and f"borrow rate {_rate(costs.borrow_rate)}",
        costs.lot and f"lots of {costs.lot:g}",
        is_levered and f"margin rate {_rate(margin)}",
        costs.impact and f"impact of {costs.impact:g} x volatility x the root of the volume share",
        costs.max_volume_share
        and f"at most {costs.max_volume_share * 100:g}% of the usual volume a bar",
    ]
    return [
        Fact("Costs", "; ".join(str(part) for part in parts if part)),
        Fact("Cash", cash),
    ]


def side_by_side(record: RunRecord, own: str = "Strategy") -> ReportTable:
    """The random column holds medians, and is blank where random runs keep no such figure."""
    benchmarks, rows = [record.benchmark] if record.benchmark else [], []
    for name, (label, shown, meaning, median) in FIGURES.items():
        if meaning and (record.costs.contribute or name not in _OF_DEPOSITS):
            accounts = (record.metrics, record.buy_and_hold, *(one.metrics for one in benchmarks))
            texts = [shown(metrics[name]) for metrics in accounts]
            texts.insert(2, shown(record.random_purchase[f"median_{median}"]) if median else "")
            figures = [Cell(text, 0.0, strong=not at) for at, text in enumerate(texts)]
            rows.append([Cell(label, meaning=meaning), *figures])
    others = ["Buy and hold", "Random purchase", *(one.name for one in benchmarks)]
    return ReportTable(["", own, *others], rows)


def profits(record: RunRecord) -> list[Fact]:
    traded = [one for one in record.by_ticker if one.trades and len(record.by_ticker) > 1]
    parts = [f"{one.ticker} {'+' * (one.pnl > 0)}{money(one.pnl)}" for one in traded]
    if (hidden := len(parts) - 2 * _BEST_AND_WORST) > 1:
        parts[_BEST_AND_WORST:-_BEST_AND_WORST] = [f"({counted(hidden, 'other')})"]
    return [Fact("Profit by ticker", ", ".join(parts))] if parts else []


def command(origin: Origin) -> Paragraph:
    if origin.command:
        return Paragraph(origin.command, "command")
    return Paragraph("It was made in Python, from objects that no command can name.")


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
        if luck.failures:
            text += f"; {luck.failures} of those failed, and count against it: {luck.first_failure}"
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
    if fit := record.factors:
        betas = (f"{one.factor} {number(one.beta)} (t {number(one.t, 1)})" for one in fit.loadings)
        text = (
            f"alpha {gain(fit.alpha)} a year (t {number(fit.alpha_t, 1)}) beyond "
            f"{', '.join(betas)}, "
            f"which explain {percent(fit.r_squared, digits=0)} of its variance over "
            f"{fit.periods:,} periods"
        )
        facts.append(Fact("Factors", text, "What is left after known sources of return."))
    return facts


def break_even(record: RunRecord) -> list[Fact]:
    if record.break_even.paid_bps is None:
        return []
    meaning = "The one-way cost at which the result is gone. 100 bps is 1%."
    return [Fact("Break-even cost", _break_even(record.break_even), meaning), _capacity(record)]


def _capacity(record: RunRecord) -> Fact:
    size, share = record.capacity.account_size, record.capacity.largest_volume_share
    meaning = (
        "An order moves the price by about its volatility times the root of its share of volume."
    )
    if share is None:
        return Fact("Capacity", "not known, as the prices have no volume", meaning)
    text = "it has no gain above cash for market impact to take"
    if size is not None:
        about = money(float(f"{size:.2g}"))
        text = f"market impact would take half of its gain on an account of about {about}"
    largest = f"{float(f'{share * 100:.2g}'):,f}".rstrip("0").rstrip(".")
    return Fact(
        "Capacity", f"{text}; its largest order was {largest}% of that bar's volume", meaning
    )


def _rank(random: RandomBaseline) -> Fact:
    if random.percentile is None:
        return Fact("Random purchase", "no rank, as its trades fit on no other days")
    rank = percent(random.percentile)
    if random.runs < RUNS:
        share = (random.percentile * random.runs + 2) / (random.runs + 4)  # Agresti and Coull
        rank += f" (give or take {200 * (share * (1 - share) / random.runs) ** 0.5:.0f} points)"
    return Fact(
        "Random purchase",
        f"it beat {rank} of {random.runs:,} runs of its own trades on random days; 9 in 10 of "
        f"those returned {gain(random.low_return)} to {gain(random.high_return)} "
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
