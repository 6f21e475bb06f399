"""What a study found. The terminal, the JSON, the CSV files and the page all show this."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.core import text
from backtests.core.records import Record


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


class StudyTable(NamedTuple):
    name: str
    title: str
    frame: pd.DataFrame
    shares: tuple[str, ...]  # columns that people read as percent
    note: str
    shown: bool  # if not, it is only a CSV file


@dataclass
class Findings:
    """A study fills this in, in the order in which people should read it."""

    found: bool
    headline: str
    summary: list[str] = field(default_factory=list)
    measures: dict[str, Any] = field(default_factory=dict)
    tables: list[StudyTable] = field(default_factory=list)
    pictures: list[tuple[str, Callable[[Any], None], float]] = field(default_factory=list)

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
        self.tables.append(
            StudyTable(name, title, frame.reset_index(drop=True), shares, note, shown)
        )

    def picture(self, title: str, draw: Callable[[Any], None], height: float = 3.6) -> None:
        """`draw` gets a matplotlib figure that is `height` inches tall."""
        self.pictures.append((title, draw, height))


class StudyRecord(Record):
    """A study's result.json. `found` says whether there is more structure than noise would show."""

    format: int = 1
    kind: str = "study"
    study: str
    params: dict[str, Any]
    seed: int
    data: StudyData
    found: bool
    headline: str
    summary: list[str]
    measures: dict[str, Any]
    files: dict[str, str] = Field(serialization_alias="tables")
    findings: Any = Field(exclude=True)

    @property
    def verdict(self) -> str:
        return "Structure found" if self.found else "No evidence"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {table.name: table.frame for table in self.findings.tables}
