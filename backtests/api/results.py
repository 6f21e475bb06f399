"""How every result is saved and shown."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from backtests.core.document import Document, Paragraph
from backtests.core.records import Record
from backtests.report import charts, html, terminal
from backtests.report.comparison import comparison_document
from backtests.report.discovery import discovery_document
from backtests.report.heat_maps import heat_map_files
from backtests.report.rules import rules_markdown
from backtests.report.run_page import run_document
from backtests.report.study import study_document
from backtests.report.sweep import CHOICE_PAGE, choice_document, sweep_document
from backtests.running.measuring import RunData
from backtests.search.comparing import ComparisonData
from backtests.search.discovery.records import DiscoveryRecord
from backtests.search.sweeping import SweepData
from backtests.store import tries
from backtests.store.folders import PAGE_FILE, RESULT_FILE, json_text, write_folder
from backtests.studies.result import StudyRecord
from backtests.workers import Workers

Files = Iterator[tuple[str, Any]]  # names, each with its text, bytes or table


class Shown(Record):
    """`print` gives the terminal's text, and a notebook shows the page."""

    @classmethod
    def of(cls, data: Record) -> Self:
        return cls.model_construct(**dict(data))

    def document(self) -> Document:
        raise NotImplementedError

    def other_files(self, report: bool) -> Files:
        raise NotImplementedError

    def to_json(self) -> str:
        """The text of result.json."""
        return json_text(self)

    def to_html(self) -> str:
        """The text of report.html."""
        return html.page(self.document())

    def save(
        self, folder: str | os.PathLike[str] | None = None, report: bool | None = None
    ) -> Path:
        """Write `folder`, or a new one under ./runs, whole or not at all. Returns its path.

        `report` says whether to write pages. By default a quick run gets none.
        """
        report = getattr(self, "verdict", None) != "not_tested" if report is None else report
        return write_folder(folder, self.all_files(report), self.names())

    def all_files(self, report: bool, parent: Paragraph | None = None) -> Files:
        yield RESULT_FILE, self.to_json() + "\n"
        yield from self.other_files(report)
        if report:
            yield PAGE_FILE, html.page(replace(self.document(), parent=parent))

    def names(self) -> list[str]:
        """For a new folder."""
        raise NotImplementedError

    def __str__(self) -> str:
        return terminal.plain_text(self.document())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html.framed(self.document())


class Result(Shown, RunData):
    """A run: the keys of result.json as attributes, and its other files as tables.

    Those are `equity`, `trades`, `signals` and `weights`.

    Example:
        from backtests import backtest
        result = backtest("sma_cross", "MSFT", quick=True)
        print(result.metrics.sharpe, result.trades.head())
        result.save("my_run")
    """

    def document(self) -> Document:
        return run_document(self)

    def other_files(self, report: bool) -> Files:
        yield "signals.csv", self.signals.reset_index()
        equity = self.equity[both := ["strategy", "buy_and_hold"]]
        if self.costs.contribute:
            equity = equity.join(self.growth[both].add_suffix("_time_weighted"))
        yield "equity.csv", equity.reset_index()
        yield "weights.csv", self.weights.reset_index()
        yield "trades.csv", self.trades
        if self.explanations:
            yield "rules.md", rules_markdown(self)

    def names(self) -> list[str]:
        return [*[self.kind] * (self.kind != "run"), self.strategy, *_subject(self.data.tickers)]

    def _repr_html_(self) -> str:
        return html.fragment(self.document(), charts.glance(self))


class SweepResult(Result, SweepData):
    """The walk-forward choice as a `Result`, with `search`, and `table` of all the combinations."""

    kind: str = "sweep"

    def document(self) -> Document:
        return sweep_document(self)

    def other_files(self, report: bool) -> Files:
        yield from super().other_files(report)
        yield "sweep.csv", self.table
        yield tries.swept_file(self, self.swept())
        with suppress(Exception):  # the page says what went wrong
            yield from heat_map_files(self)
        if report:
            yield CHOICE_PAGE, html.page(choice_document(self))

    _repr_html_ = Shown._repr_html_


class Comparison(Shown, ComparisonData):
    """`results[strategy, ticker]` is the `Result` of each cell that ran."""

    @classmethod
    def of(cls, data: Any) -> Self:
        results = {key: Result.of(one) for key, one in data.results.items()}
        return super().of(data.updated(results=results))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each cell."""
        return pd.DataFrame(cell.row() for cell in self.cells)

    def document(self) -> Document:
        return comparison_document(self)

    def other_files(self, report: bool) -> Files:
        yield "compare.csv", self.table
        cells = [cell for cell in self.cells if cell.folder]
        runs = [self.results[cell.strategy, cell.ticker] for cell in cells]
        made = Workers(self.jobs).map(partial(_files_of, report), runs, slow=report)
        for cell, files in zip(cells, made, strict=True):
            yield from ((f"{cell.folder}/{name}", content) for name, content in files)

    def names(self) -> list[str]:
        return ["compare", *self.tickers[:3]]


def _files_of(report: bool, result: Result) -> list[tuple[str, Any]]:
    return list(result.all_files(report, Paragraph("The comparison", path=f"../{PAGE_FILE}")))


class Discovery(Shown, DiscoveryRecord):
    """The keys of a discovery's result.json as attributes."""

    def document(self) -> Document:
        return discovery_document(self)

    def other_files(self, report: bool) -> Files:
        yield from self.sources.items()

    def names(self) -> list[str]:
        return ["discover", *_subject(self.data.tickers)]


def _subject(tickers: list[str]) -> list[str]:
    return tickers if len(tickers) <= 3 else [f"{len(tickers)}-tickers"]


class StudyResult(Shown, StudyRecord):
    """The keys of a study's result.json as attributes, and each CSV file in `tables`.

    Example:
        from backtests import mine
        result = mine("points", "MSFT", count=10)
        print(result.found, result.headline, result.tables["points"])
    """

    def document(self) -> Document:
        return study_document(self)

    def other_files(self, report: bool) -> Files:
        return ((self.files[name], frame) for name, frame in self.tables.items())

    def names(self) -> list[str]:
        return ["mine", self.study]
