"""What a run, a sweep, a comparison, a study or a list of orders becomes before it is shown.

Everything in it is plain text, which each renderer keeps as text.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from backtests.core.records import Verdict


class Fact(NamedTuple):
    label: str
    text: str
    meaning: str = ""  # shown on pages only


class Facts(NamedTuple):
    items: Sequence[Fact]


class Notes(NamedTuple):
    lines: Sequence[str]
    style: Literal["notes", "rules"] = "notes"


class Paragraph(NamedTuple):
    text: str
    style: Literal["plain", "heading", "strong", "aside", "command"] = "plain"
    path: str | None = None  # a file beside the page, to which it links


class Cell(NamedTuple):
    """`value` is what it sorts by. `path` links to a file; a `verdict` shows as a badge."""

    text: str = ""
    value: float | None = None
    path: str | None = None
    verdict: Verdict | None = None
    strong: bool = False
    meaning: str | None = None  # it then heads its row


@dataclass(frozen=True)
class ReportTable:
    """An empty row divides two groups. `meanings` explains headings, in a line each."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    meanings: Mapping[str, str] | None = None
    caption: str | None = None
    sortable: bool = False
    page_size: int = 25  # a longer one gets pages and a filter

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it is set to the right: it is if a cell has a `value`."""
        columns = range(len(self.headings))
        return [any(row[at].value is not None for row in self.rows if row) for at in columns]


class Picture(NamedTuple):
    image: str  # from `report.figures.image`
    caption: str | None = None


class Chart(NamedTuple):
    """Drawn in the browser, from the document's `chart_data`."""

    name: str
    description: str
    caption: str | None = None


class Group(NamedTuple):
    """`style` is a class in page.css, such as `columns`. One with a heading folds away."""

    blocks: Sequence["Block"]
    style: str = ""
    id: str = ""
    heading: str = ""
    is_open: bool = False


class Section(NamedTuple):
    id: str
    heading: str
    blocks: Sequence["Block"]
    lead: str | None = None
    menu: str | None = None


# What is None or False is left out, so that `condition and block` can stand in a list.
Block = Any


class Banner(NamedTuple):
    verdict: Verdict
    text: str
    label: str | None = None  # in place of the verdict's own
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Document:
    """A terminal shows `summary`, `notes`, `verdict` and `evidence`. A page has `page` instead."""

    title: str
    facts: Sequence[Fact] = ()
    summary: Sequence[Block] = ()
    notes: Sequence[str] = ()
    verdict: Banner | None = None
    evidence: Sequence[Block] = ()
    subtitle: str = ""
    headline: Sequence[Fact] = ()  # beside the verdict on a phone, where the tables come far down
    parent: Paragraph | None = None  # a link to the page that this one belongs to
    page: Callable[[], Sequence[Block]] = tuple  # called only for a page, as it may take seconds
    chart_data: Callable[[], Any] | None = None
