"""The result of a comparison: a table of cells, and the whole run behind each."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field, SkipValidation

from backtests.api.results import Result
from backtests.search.records import CellRecord, ComparisonRecord
from backtests.store.folders import RESULT_FILE, json_text, output_folder, write_csv, write_json
from backtests.workers import Workers

_FIGURES = ("total_return", "cagr", "sharpe", "max_drawdown", "trades")


class Comparison(ComparisonRecord):
    """`results[strategy, ticker]` is the `Result` of each cell that ran."""

    results: SkipValidation[dict[tuple[str, str], Result]] = Field(exclude=True)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each cell."""
        return pd.DataFrame(map(_row, self.cells))

    def to_json(self) -> str:
        return json_text(self)

    def save(
        self, folder: str | os.PathLike[str], report: bool | None = None, jobs: int | None = None
    ) -> Path:
        """Write the table, the page and each cell's run folder, whole or not at all."""
        report = self.verdict != "not_tested" if report is None else report
        with output_folder(Path(folder)) as draft:
            write_json(self, draft / RESULT_FILE)
            write_csv(self.table, draft / "compare.csv")
            runs = [
                (self.results[cell.strategy, cell.ticker], draft / cell.folder)
                for cell in self.cells
                if cell.folder
            ]
            list(Workers(jobs).map(partial(_write_run, report), runs, slow=report))
            if report:
                from backtests.report.search_pages import compare_page

                (draft / "report.html").write_text(compare_page(self), "utf-8")
        return Path(folder)

    def __str__(self) -> str:
        from backtests.report.search_terminal import comparison_text

        return comparison_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from backtests.report.search_pages import compare_page, notebook_frame

        return notebook_frame(compare_page(self, saved=False))


def _write_run(report: bool, run: tuple[Result, Path]) -> None:
    result, folder = run
    folder.mkdir(parents=True, exist_ok=True)
    result.write_files(folder, report)


def _row(cell: CellRecord) -> dict[str, Any]:
    def field(record: Any, name: str) -> Any:
        return None if record is None else record[name]

    return {
        "strategy": cell.strategy,
        "ticker": cell.ticker,
        **{name: field(cell.window, name) for name in ("start", "end")},
        **{name: field(cell.metrics, name) for name in _FIGURES},
        "buy_and_hold_return": field(cell.buy_and_hold, "total_return"),
        "random_percentile": field(cell.random_purchase, "percentile"),
        **{name: field(cell.luck, name) for name in ("p_value", "p_adjusted")},
        "verdict": cell.verdict,
        "error": cell.error,
    }
