"""A comparison as a document."""

from collections import Counter
from collections.abc import Iterator

from backtests.core.document import Banner, Block, Cell, Document, Fact, Facts, ReportTable, Section
from backtests.core.records import Metrics
from backtests.core.text import counted, p_value, subject
from backtests.report import run
from backtests.report.charts import equity_picture
from backtests.report.tables import figure_cell
from backtests.search.comparing import ComparisonData
from backtests.search.records import CellRecord

_CHARTS_SHOWN = 12
_FIGURES = {"Yearly": "cagr", "Sharpe": "sharpe", "Drawdown": "max_drawdown", "Trades": "trades"}
_MEANINGS = {
    "Random": "The share of runs of its own trades on random days that it beat. Not a p-value.",
    "p": "How often luck alone does this well.",
    "Holm p": "The same, allowing for all that were compared. An edge needs 0.05 or less.",
}


def comparison_document(comparison: ComparisonData) -> Document:
    names, table, notes = comparison.strategies, _table(comparison), Facts(_notes(comparison))
    rivals = " and ".join(names) if len(names) < 3 else f"{len(names)} strategies"
    spans: dict[str, dict[str, None]] = {}
    for (_, ticker), one in comparison.results.items():
        text = f"{one.window.start} to {one.window.end}; prices: {one.data.source}"
        spans.setdefault(text, {})[ticker] = None
    windows = [Fact(subject(list(tickers)), text) for text, tickers in spans.items()]
    own = [
        Fact(f"{name} on {ticker}", "; ".join(fact.text for fact in run.terms(one.costs)))
        for (name, ticker), one in comparison.results.items()
        if one.own_terms
    ]
    shared = run.terms(comparison.costs) * (len(own) < len(comparison.results))
    return Document(
        f"{rivals} on {subject(comparison.tickers)}",
        [*windows, *shared, *own],
        summary=[table],
        verdict=Banner(comparison.verdict, comparison.verdict_text),
        evidence=[notes],
        subtitle="On each ticker, all strategies share one window"
        + (", but some set their own terms." if own else " and the same costs."),
        page=lambda: [
            Section(
                "results", "Results", [table, notes], "After costs. Names link to their reports."
            ),
            Section("equity", "Equity", [*_pictures(comparison), run.command(comparison.origin)]),
        ],
    )


def _pictures(comparison: ComparisonData) -> Iterator[Block]:
    for ticker in comparison.tickers[:_CHARTS_SHOWN]:
        if runs := {name: one for (name, own), one in comparison.results.items() if own == ticker}:
            curves = {name: result.growth["strategy"] for name, result in runs.items()}
            held = next(iter(runs.values())).growth["buy_and_hold"]
            yield equity_picture(curves, held, title=ticker)


def _table(comparison: ComparisonData) -> ReportTable:
    """Each ticker's strategies, and then its buy-and-hold."""
    tested = comparison.verdict != "not_tested"
    headings = [
        "Ticker",
        "Strategy",
        *["Verdict"] * tested,
        *_FIGURES,
        "Random",
        *["p", "Holm p"] * tested,
    ]

    def figures(metrics: Metrics) -> list[Cell]:
        return [figure_cell(metrics[key], run.FIGURES[key].shown) for key in _FIGURES.values()]

    def row(cell: CellRecord) -> list[Cell]:
        if not (cell.metrics and cell.luck and cell.random_purchase):
            blank = [Cell()] * (len(headings) - 3)
            return [Cell(cell.strategy), Cell("failed", strong=True), *blank]
        name = Cell(cell.strategy, path=f"{cell.folder}/report.html")
        rank = figure_cell(cell.random_purchase.percentile, "{:.0%}".format)
        luck = [figure_cell(cell.luck[key], p_value) for key in ("p_value", "p_adjusted")]
        return [
            name,
            *[Cell(verdict=cell.verdict)] * tested,
            *figures(cell.metrics),
            rank,
            *luck * tested,
        ]

    rows = []
    for ticker in comparison.tickers:
        cells = [cell for cell in comparison.cells if cell.ticker == ticker]
        rows += [[Cell(ticker), *row(cell)] for cell in cells]
        if held := next((cell.buy_and_hold for cell in cells if cell.buy_and_hold), None):
            first = [Cell(ticker), Cell("(buy and hold)"), *[Cell()] * tested, *figures(held)]
            rows.append(first + [Cell()] * (len(headings) - len(first)))
    meanings = {name: text for name, text in _MEANINGS.items() if name in headings}
    return ReportTable(headings, rows, meanings, sortable=True, page_size=60)


def _notes(comparison: ComparisonData) -> list[Fact]:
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
