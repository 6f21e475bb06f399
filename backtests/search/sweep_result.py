"""The result of a sweep: a run's, for the walk-forward choice, and the search behind it."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from pydantic import Field, SkipValidation

from backtests.api.results import Result
from backtests.search.grid import Grid
from backtests.search.records import SearchRecord
from backtests.store.folders import write_csv
from backtests.store.tries import Configuration, write_swept


class SweepResult(Result):
    """`params` are those of the latest pick. `table` has a row for each combination, best first."""

    kind: str = "sweep"
    search: SearchRecord
    table: pd.DataFrame = Field(exclude=True)
    grid: SkipValidation[Grid] = Field(exclude=True)
    swept: SkipValidation[Callable[[], set[Configuration]]] = Field(exclude=True)

    def write_files(self, folder: Path, report: bool | None = None) -> None:
        from backtests.report.search_pages import CHOICE_PAGE, sweep_page, write_heat_maps

        super().write_files(folder, report)
        write_csv(self.table, folder / "sweep.csv")
        write_swept(folder, self, self.swept())
        write_heat_maps(self, folder)
        if (page := folder / "report.html").exists():
            page.rename(folder / CHOICE_PAGE)
            page.write_text(sweep_page(self), "utf-8")

    def __str__(self) -> str:
        from backtests.report.search_terminal import sweep_text

        return sweep_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from backtests.report.search_pages import notebook_frame, sweep_page

        return notebook_frame(sweep_page(self, saved=False))
