"""What a study found. The terminal, the JSON, the CSV files and the page all show this."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from backtests.core import text
from backtests.core.records import Record
from backtests.store import folders as storage
from backtests.studies.wording import p_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE_FILE = "report.html"
_INITIALS = {name: name.upper() for name in ("mae", "rmse", "qlike")}


class StudyData(Record):
    """The rows and series that were studied, after all that `notes` says was left out."""

    source: str
    series: list[str]
    rows: int
    first: str | None
    last: str | None
    sha256: str
    notes: list[str]

    def __str__(self) -> str:
        dates = f", {self.first} to {self.last}" if self.first else ""
        return (
            f"{self.source}: {len(self.series):,} series, {text.counted(self.rows, 'row')}{dates}"
        )


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    frame: pd.DataFrame
    shares: tuple[str, ...]  # columns that people read as percent
    note: str
    shown: bool  # if not, it is only a CSV file

    def cells(self, rows: int, longest: int) -> pd.DataFrame:
        """The first rows as text of at most this length, under readable headings."""
        head = self.frame.head(rows)
        columns = [
            [_cut(self._cell(name, value), longest) for value in values]
            for name, values in head.items()
        ]
        headings = [_INITIALS.get(name) or str(name).replace("_", " ") for name in head.columns]
        return pd.DataFrame(zip(*columns, strict=True), columns=headings)

    @property
    def numeric(self) -> list[bool]:
        return [kind.kind in "iuf" for kind in self.frame.dtypes]

    def _cell(self, column: str, value: Any) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if isinstance(value, int | np.integer):
            return f"{value:,}"
        if not isinstance(value, float):
            return text.printable(text.stamp(value))
        if column in self.shares:
            return text.percent(value)
        if column == "p" or column.endswith("_p"):
            return p_text(value)
        size = abs(value)
        return f"{value:.2g}" if size < 0.01 else text.number(value, 3 if size < 10 else 2)


def _cut(cell: str, longest: int) -> str:
    return cell if len(cell) <= longest else f"{cell[: longest - 3]}..."


@dataclass(frozen=True)
class Picture:
    title: str
    draw: Callable[["Figure"], None]
    height: float  # inches


@dataclass
class Findings:
    """A study fills this in, in the order in which people should read it."""

    found: bool
    headline: str
    summary: list[str] = field(default_factory=list)
    measures: dict[str, Any] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)

    def say(self, sentence: str, **measures: Any) -> None:
        """Add a sentence, and the figures in it for result.json."""
        self.summary.append(sentence)
        self.measures |= {
            k: v.item() if isinstance(v, np.generic) else v for k, v in measures.items()
        }

    def table(
        self,
        name: str,
        title: str,
        frame: pd.DataFrame,
        shares: tuple[str, ...] = (),
        note: str = "",
        shown: bool = True,
    ) -> None:
        self.tables.append(Table(name, title, frame.reset_index(drop=True), shares, note, shown))

    def picture(self, title: str, draw: Callable[["Figure"], None], height: float = 3.6) -> None:
        self.pictures.append(Picture(title, draw, height))


@dataclass(frozen=True, repr=False)
class StudyResult:
    """Has result.json's keys as attributes, and each CSV file as a DataFrame in `tables`."""

    study: str
    params: dict[str, Any]
    seed: int
    data: StudyData
    findings: Findings
    format: int = 1
    kind: str = "study"

    @property
    def found(self) -> bool:
        """Whether there is more structure than noise would show, at the 5% level."""
        return bool(self.findings.found)

    @property
    def verdict(self) -> str:
        return "Structure found" if self.found else "No evidence"

    @property
    def headline(self) -> str:
        return self.findings.headline

    @property
    def summary(self) -> list[str]:
        return self.findings.summary

    @property
    def measures(self) -> dict[str, Any]:
        return self.findings.measures

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {table.name: table.frame for table in self.findings.tables}

    def to_json(self) -> str:
        return storage.json_text(self._content())

    def to_html(self) -> str:
        from backtests.studies.page import study_page

        return study_page(self)

    def save(self, folder: str | Path, *, page: bool = True) -> Path:
        """Write result.json, a CSV file for each table and report.html, whole or not at all."""
        with storage.output_folder(Path(folder)) as draft:
            storage.write_json(self._content(), draft / storage.RESULT_FILE)
            for name, frame in self.tables.items():
                storage.write_csv(frame, draft / f"{name}.csv")
            if page:
                (draft / PAGE_FILE).write_text(self.to_html(), "utf-8")
        return Path(folder)

    def __repr__(self) -> str:
        lines = [f"{self.study}: {self.data}", *self.data.notes, self.headline, *self.summary]
        return text.printable("\n".join([*lines, f"Tables: {', '.join(self.tables)}"]))

    def _repr_html_(self) -> str:
        from backtests.studies.page import study_fragment

        return study_fragment(self)

    def _content(self) -> dict[str, Any]:
        keys = ("format", "kind", "study", "params", "seed", "data", "found", "headline", "summary")
        files = {name: f"{name}.csv" for name in self.tables}
        return {key: getattr(self, key) for key in keys} | {
            "measures": self.measures,
            "tables": files,
        }
