"""A sweep as a document."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from backtests.core.document import (
    Block,
    Cell,
    Document,
    Fact,
    Facts,
    Group,
    Notes,
    Paragraph,
    ReportTable,
    Section,
)  # fmt: skip
from backtests.core.settings import Objective
from backtests.core.text import counted, gain, number, percent, settings_text, value_text
from backtests.report import run
from backtests.report.charts import equity_picture
from backtests.report.heat_maps import heat_map_pictures
from backtests.report.run import FIGURES
from backtests.report.run_page import run_document
from backtests.report.tables import figure_cell, shown, table_of
from backtests.search.records import Combination, SearchRecord
from backtests.search.sweeping import SweepData
from backtests.store.folders import PAGE_FILE

CHOICE_PAGE = "choice.html"
_ROWS, _ROWS_ON_A_PAGE = 5, 200
_SCORED = (*get_args(Objective), "trades")


def sweep_document(result: SweepData) -> Document:
    choice, search = run_document(result), result.search
    return replace(
        choice,
        title=f"Sweep of {choice.title}",
        summary=[
            Facts(search_facts(search)),
            Paragraph(f"The best in hindsight, by {objective_name(search)}", "heading"),
            _combinations(result, _ROWS),
            Paragraph(f"The walk-forward choice, from {result.window.start}", "heading"),
            *choice.summary,
        ],
        evidence=[*choice.evidence, Facts(overfitting_facts(search))],
        subtitle="The verdict is on the choice that could have been made at the time, not on the "
        "best in hindsight.",
        page=lambda: list(_page(result, choice)),
        chart_data=None,
    )


def choice_document(result: SweepData) -> Document:
    choice = run_document(result)
    return replace(
        choice,
        title=f"Walk-forward choice of {choice.title}",
        subtitle="At each date it traded the combination that had done best until then.",
        parent=Paragraph("The sweep", path=PAGE_FILE),
    )


def _page(result: SweepData, choice: Document) -> Iterator[Block]:
    search, equity = result.search, result.growth
    holdout = search.holdout.window.start if search.holdout else None
    chart = equity_picture({"Walk-forward choice": equity.strategy}, equity.buy_and_hold, holdout)
    link = Paragraph("The full report on this choice, with trades and tear sheet", path=CHOICE_PAGE)
    window = f"From {result.window.start}, when the first pick was made, to {result.window.end}."
    table = replace(run.side_by_side(result, "Choice"), caption=window)
    both = Group([table, Group([*choice.evidence, link])], "columns")
    blocks: list[Block] = [Facts(search_facts(search)), chart, both, Notes(choice.notes)]
    yield Section("choice", "The walk-forward choice", blocks, menu="Choice")
    if facts := overfitting_facts(search):
        question = "Can the best in hindsight be trusted?"
        yield Section("overfitting", question, [Facts(facts)], menu="Overfitting")
    lead = (
        "A broad plateau is more likely to last than a lone peak. Blank cells were not tried, or "
        "never traded."
    )
    yield Section("maps", "Heat maps", heat_map_pictures(result), lead)
    lead = "Each switch, what the pick had scored, and what the account made until the next."
    yield Section("picks", "Picks", [_picks(search)], lead)
    every = Paragraph(f"All {counted(search.combinations, 'combination')}", path="sweep.csv")
    blocks = [_combinations(result, _ROWS_ON_A_PAGE), every, run.command(result.origin)]
    lead = (
        f"The best by {objective_name(search)}, from {search.window.start} to {search.window.end}."
    )
    yield Section("combinations", "Combinations", blocks, lead)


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
        f"holds {settings_text(search.picks[-1].params)}"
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
        f"{settings_text(one.params)} made {gain(one.metrics.total_return)} with a Sharpe ratio of "
        f"{number(one.metrics.sharpe)} (buy-and-hold from {one.window.start} to {one.window.end}: "
        f"{gain(one.buy_and_hold.total_return)}, "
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
        odds = "p < 0.001" if search.spa_p_value < 0.001 else f"p = {search.spa_p_value:.2g}"
        text = f"{odds} for the claim that some combination's mean return beats buy-and-hold's"
        meaning = "The claim needs 0.05 or less. A higher total from lower risk does not count."
        facts.append(Fact("Hansen's SPA", text, meaning))
    return facts


def _combinations(result: SweepData, count: int) -> ReportTable:
    top = result.table.head(count)
    rows = [
        [
            figure_cell(value, FIGURES[name].shown) if name in _SCORED else _value_cell(value)
            for name, value in row.items()
        ]
        for row in top.to_dict("records")
    ]
    headings = [FIGURES[name].label if name in _SCORED else name for name in top.columns]
    return ReportTable(headings, rows, sortable=True, page_size=15)


def _picks(search: SearchRecord) -> ReportTable:
    def value_of(name: str) -> Any:
        return lambda pick: _value_cell(pick.params[name])

    objective = FIGURES[search.objective]
    columns = {"Picked on": shown("date")} | {name: value_of(name) for name in search.axes}
    columns[f"{objective.label} until then"] = shown("objective", objective.shown)
    made = {
        "Then made": shown("total_return", gain),
        "Buy and hold then": shown("buy_and_hold", gain),
    }
    return table_of(search.picks, columns | made, page_size=15)


def _value_cell(value: Any) -> Cell:
    return Cell(value_text(value), value if type(value) in (int, float) else None)
