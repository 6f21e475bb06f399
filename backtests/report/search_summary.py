"""A sweep, a comparison and past runs in words and cells, for the terminal and the pages alike."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backtests.core.text import counted, number, percent
from backtests.report.pages import Cell, Table, figure_cell
from backtests.report.summary import Fact, cash_text, costs_text, gain, subject
from backtests.search.records import CellRecord, Combination, ComparisonRecord, SearchRecord

if TYPE_CHECKING:
    from backtests.search.sweep_result import SweepResult
    from backtests.store.runs import PastRun

FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "total_return": ("Total return", gain),
    "cagr": ("Yearly return", gain),
    "sharpe": ("Sharpe ratio", number),
    "sortino": ("Sortino ratio", number),
    "calmar": ("Calmar ratio", number),
    "max_drawdown": ("Max drawdown", percent),
    "trades": ("Trades", "{:,}".format),
}
_COMPARISON_MEANINGS = {
    "Random": "The share of runs of its own trades on random days that it beat. Not a p-value.",
    "p": "How often luck alone does this well.",
    "Holm p": "The same, allowing for all that were compared. An edge needs 0.05 or less.",
}


def value_text(value: Any) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def params_text(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in params.items())


def objective_name(search: SearchRecord) -> str:
    name = FIGURES[search.objective][0]
    return name if name.endswith("ratio") else name.lower()


def search_facts(search: SearchRecord) -> list[Fact]:
    tried = f"{counted(search.combinations, 'combination')} of {', '.join(search.axes)}"
    sampled = search.combinations + search.ruled_out + search.invalid < search.grid_size
    draws = " of the draws" if sampled else ""
    if sampled:
        tried += f", drawn from {search.grid_size:,}"
    if search.ruled_out:
        tried += f"; {search.where} ruled out {search.ruled_out:,}{draws}"
    if search.invalid:
        tried += f"; {search.invalid:,}{draws} not valid"
    picking = (
        f"every {search.stretch_bars:,} bars, the best {objective_name(search)} so far; it "
        f"switched {counted(len(search.picks) - 1, 'time')}, and since {search.picks[-1].date} "
        f"holds {params_text(search.picks[-1].params)}"
    )
    facts = [
        Fact("Searched", f"{tried}; {search.window.start} to {search.window.end}"),
        Fact("Choice", picking, "Each pick uses only the bars before it. Switches pay costs."),
        Fact(
            "In hindsight", _outcome(search.best), "Nobody could have known this one at the start."
        ),
    ]
    if search.holdout:
        text = f"after {search.holdout.window.start}, {_outcome(search.holdout)}"
        facts.append(Fact("Holdout", text, "The search never saw these bars."))
    return facts


def _outcome(one: Combination) -> str:
    return (
        f"{params_text(one.params)} made {gain(one.metrics.total_return)} with a Sharpe ratio of "
        f"{number(one.metrics.sharpe)} (buy-and-hold: {gain(one.buy_and_hold.total_return)}, "
        f"{number(one.buy_and_hold.sharpe)})"
    )


def overfitting_facts(search: SearchRecord) -> list[Fact]:
    facts = []
    if search.deflated_sharpe is not None:
        text = f"{percent(search.deflated_sharpe)} sure that the best in hindsight truly beats cash"
        meaning = "It allows for the number tried. Merely holding a rising market can pass it."
        facts.append(Fact("Deflated Sharpe", f"{text}; look for 95%", meaning))
    if search.overfitting_probability is not None:
        text = (
            f"{percent(search.overfitting_probability)}: how often the winner on half of the bars "
            "is in the worse half on the rest"
        )
        facts.append(
            Fact("Overfitting", text, "Around 50%, picking by past results is a coin toss.")
        )
    if search.spa_p_value is not None:
        shown = "p < 0.001" if search.spa_p_value < 0.001 else f"p = {search.spa_p_value:.2g}"
        text = f"{shown} for the claim that some combination's mean return beats buy-and-hold's"
        meaning = "The claim needs 0.05 or less. A higher total from lower risk does not count."
        facts.append(Fact("Hansen's SPA", text, meaning))
    return facts


def top_combinations(result: "SweepResult", count: int) -> Table:
    top = result.table.head(count)
    columns = [
        [
            figure_cell(value, FIGURES[name][1]) if name in FIGURES else _value_cell(value)
            for value in top[name].tolist()
        ]
        for name in top.columns
    ]
    headings = [FIGURES[name][0] if name in FIGURES else name for name in top.columns]
    return Table(headings, list(zip(*columns, strict=True)))


def picks(search: SearchRecord) -> Table:
    name, shown = FIGURES[search.objective]
    rows = [
        [
            Cell(pick.date),
            *map(_value_cell, pick.params.values()),
            figure_cell(pick.objective, shown),
            figure_cell(pick.total_return, gain),
            figure_cell(pick.buy_and_hold, gain),
        ]
        for pick in search.picks
    ]
    return Table(
        ["Picked on", *search.axes, f"{name} until then", "Then made", "Buy and hold"], rows
    )


def _value_cell(value: Any) -> Cell:
    return Cell(value_text(value), value if type(value) in (int, float) else None)


def comparison_title(comparison: ComparisonRecord) -> str:
    names = comparison.strategies
    rivals = " and ".join(names) if len(names) < 3 else f"{len(names)} strategies"
    return f"{rivals} on {subject(comparison.tickers)}"


def comparison_setting(comparison: ComparisonRecord) -> list[Fact]:
    spans: dict[str, dict[str, None]] = {}
    for cell in comparison.cells:
        if cell.data and cell.window:
            text = f"{cell.window.start} to {cell.window.end}; prices: {cell.data.source}"
            spans.setdefault(text, {})[cell.ticker] = None
    costs = comparison.costs
    windows = [Fact(subject(list(tickers)), text) for text, tickers in spans.items()]
    return [*windows, Fact("Costs", costs_text(costs)), Fact("Cash", cash_text(costs))]


def comparison_table(comparison: ComparisonRecord, links: bool = False) -> Table:
    """Each ticker's strategies, and then its buy-and-hold."""
    fields, tested = (
        ("cagr", "sharpe", "max_drawdown", "trades"),
        comparison.verdict != "not_tested",
    )
    headings = ["Ticker", "Strategy", "Yearly", "Sharpe", "Drawdown", "Trades", "Random"]
    headings += ["p", "Holm p", "Verdict"] * tested

    def figures(metrics: Any) -> list[Cell]:
        return [figure_cell(metrics[field], FIGURES[field][1]) for field in fields]

    def row(cell: CellRecord) -> list[Cell]:
        if not (cell.luck and cell.random_purchase):
            return [
                Cell(cell.strategy),
                *[Cell()] * (len(headings) - 3),
                Cell("failed", strong=True),
            ]
        name = Cell(cell.strategy, path=f"{cell.folder}/report.html" if links else None)
        rank = figure_cell(cell.random_purchase.percentile, "{:.0%}".format)
        luck = [figure_cell(cell.luck[key], "{:.2g}".format) for key in ("p_value", "p_adjusted")]
        return [name, *figures(cell.metrics), rank, *[*luck, Cell(verdict=cell.verdict)] * tested]

    rows = []
    for ticker in comparison.tickers:
        cells = [cell for cell in comparison.cells if cell.ticker == ticker]
        rows += [[Cell(ticker), *row(cell)] for cell in cells]
        if held := next((cell.buy_and_hold for cell in cells if cell.buy_and_hold), None):
            rows.append(
                [
                    Cell(ticker),
                    Cell("(buy and hold)"),
                    *figures(held),
                    *[Cell()] * (len(headings) - 6),
                ]
            )
    meanings = {name: text for name, text in _COMPARISON_MEANINGS.items() if name in headings}
    return Table(headings, rows, meanings)


def comparison_notes(comparison: ComparisonRecord) -> list[Fact]:
    failed: dict[str, list[str]] = {}
    noted: dict[str, dict[str, None]] = {}
    ran = Counter(cell.ticker for cell in comparison.cells if not cell.error)
    for cell in comparison.cells:
        if cell.error:
            failed.setdefault(cell.error, []).append(f"{cell.strategy} on {cell.ticker}")
        notes = list(cell.data.notes) if cell.data else []
        if cell.tuning and (others := cell.tuning.configurations - ran[cell.ticker]) > 0:
            notes.append(
                f"Also tried on this data: {counted(others, 'other configuration')}. Holm's p "
                "leaves them out, and each run's own report allows for them."
            )
        for note in notes:
            noted.setdefault(note, {})[cell.ticker] = None
    return [
        *(Fact("Failed", f"{', '.join(names)}: {error}") for error, names in failed.items()),
        *(
            Fact("Unproven", f"{cell.strategy} on {cell.ticker}. {cell.verdict_text}")
            for cell in comparison.cells
            if cell.verdict == "unproven"
        ),
        *(Fact(subject(list(tickers)), note) for note, tickers in noted.items()),
    ]


def past_runs(runs: Sequence["PastRun"], folder: Path) -> Table:
    """Names and links start from `folder`."""

    def within(path: str) -> str:
        return Path(path).relative_to(folder).as_posix()

    figures: dict[str, tuple[str, Callable[[Any], str]]] = {
        "Return": ("total_return", gain),
        "Buy and hold": ("buy_and_hold_return", gain),
        "Sharpe": ("sharpe", number),
        "p": ("p_value", "{:.2g}".format),
    }
    rows = [
        [
            Cell(within(run.folder), path=run.report and within(run.report)),
            Cell(verdict=run.verdict),
            *(
                Cell() if run[key] is None else figure_cell(run[key], shown)
                for key, shown in figures.values()
            ),
            Cell(run.kind if run.kind == "run" else f"{run.kind} of {run.configurations:,}"),
            Cell(params_text(run.params)),
            Cell(run.strategy),
            Cell(subject(run.tickers)),
            Cell(f"{run.start} to {run.end}"),
        ]
        for run in runs
    ]
    details = ["Kind", "Parameters", "Strategy", "Tickers", "Window"]
    return Table(["Folder", "Verdict", *figures, *details], rows)
