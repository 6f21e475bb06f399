"""A study as a document."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from backtests.core.document import (
    Banner,
    Block,
    Document,
    Fact,
    Notes,
    Paragraph,
    Picture,
    Section,
)
from backtests.core.text import number, percent, settings_text, stamp
from backtests.report import figures
from backtests.report.tables import frame_table
from backtests.studies.catalogue import STUDIES
from backtests.studies.result import StudyRecord, StudyTable
from backtests.studies.study import Study
from backtests.studies.wording import p_text
from strategies.core.plugins.parameters import walk_fields

_ROWS, _ROWS_ON_A_PAGE, _LONGEST_ON_A_PAGE = 12, 500, 600
_INITIALS = {name: name.upper() for name in ("mae", "rmse", "qlike")}


def study_document(result: StudyRecord) -> Document:
    first = next((one for one in result.findings.tables if one.shown and len(one.frame)), None)
    evidence = []
    if first:
        more = len(first.frame) - _ROWS
        evidence = [
            Paragraph(first.title, "heading"),
            _table(first, _ROWS, max(40, 100 - 8 * first.frame.shape[1])),
            more > 0 and Paragraph(f"{more:,} more in {first.name}.csv", "aside"),
        ]
    tone: Any = "edge" if result.found else "no_evidence"
    return Document(
        f"{result.study.capitalize()}: {STUDIES[result.study]}",
        [Fact("Data", str(result.data)), Fact("Settings", settings_text(result.params))],
        notes=result.data.notes,
        verdict=Banner(tone, result.headline, result.verdict, result.summary),
        evidence=evidence,
        subtitle=f"Beside this page: {', '.join(result.files.values())} and result.json.",
        page=lambda: list(_page(result)),
    )


def catalogue_document(study: Study | None) -> Document:
    """The studies, or the parameters of one."""
    if study is None:
        advice = Paragraph("`backtests mine STUDY --list` shows a study's parameters.")
        return Document("", [Fact(*entry) for entry in STUDIES.items()], [advice])
    facts = [
        Fact(settings_text({name: value}), about + (words and f" ({words})"))
        for name, value, about in walk_fields(study.defaults)
        if about  # a tuple's items have none
        for words in [", ".join(study.choices(name))]
    ]
    return Document(f"{study.name}: {STUDIES[study.name]}", facts)


def _page(result: StudyRecord) -> Iterator[Block]:
    yield Notes(result.data.notes)
    for title, draw, height in result.findings.pictures:
        with figures.style({"date.converter": "concise"}):
            draw(figure := figures.new_figure(11.5, height))
            image = figures.image(figure, title)
        yield from (Paragraph(title, "heading"), Picture(image))
    for one in result.findings.tables:
        if one.shown:
            table = _table(one, _ROWS_ON_A_PAGE, _LONGEST_ON_A_PAGE)
            menu = one.name.replace("_", " ").capitalize()
            yield Section(
                one.name, one.title, [table if table.rows else Paragraph("None.")], one.note, menu
            )


def _table(source: StudyTable, rows: int, longest: int) -> Any:
    head = source.frame.head(rows).rename(columns=_INITIALS)
    formats = {name: partial(_text, name in source.shares, str(name), longest) for name in head}
    cut = f"The first {rows} rows; {source.name}.csv has them all."
    return frame_table(
        head, formats, sortable=True, caption=cut if len(source.frame) > rows else None
    )


def _text(is_share: bool, column: str, longest: int, value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float):
        return text if len(text := stamp(value)) <= longest else f"{text[: longest - 3]}..."
    if is_share:
        return percent(value)
    if column == "p" or column.endswith("_p"):
        return p_text(value)
    return f"{value:.2g}" if abs(value) < 0.01 else number(value, 3 if abs(value) < 10 else 2)
