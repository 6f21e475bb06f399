"""A study's report.html, which is also what a notebook shows."""

from html import escape

import pandas as pd
from markupsafe import Markup

from backtests.report import figures, pages
from backtests.studies.catalogue import STUDIES
from backtests.studies.result import Picture, StudyResult, Table
from backtests.studies.wording import setting

_MOST_ROWS = 500
_LONGEST_CELL = 600
_WIDTH = 11.5


def study_page(result: StudyResult) -> str:
    findings = result.findings
    with figures.style({"date.converter": "concise"}):
        pictures = [(picture.title, _image(picture)) for picture in findings.pictures]
    return pages.render(
        "study.html",
        result=result,
        question=STUDIES[result.study],
        pictures=pictures,
        tables=[(table, _rows(table)) for table in findings.tables if table.shown],
        settings=" ".join(setting(name, value) for name, value in result.params.items()),
    )


def study_fragment(result: StudyResult) -> str:
    """A frame keeps the page's styles and the notebook's apart."""
    return (
        f'<iframe title="{escape(result.study)}" sandbox="allow-scripts" '
        f'style="width: 100%; height: 720px; border: 0" srcdoc="{escape(study_page(result))}">'
        "</iframe>"
    )


def _image(picture: Picture) -> Markup:
    figure = figures.new_figure(_WIDTH, picture.height)
    picture.draw(figure)
    return figures.image(figure, picture.title)


def _rows(table: Table) -> pages.Table:
    texts = table.cells(_MOST_ROWS, _LONGEST_CELL)
    rows = [
        [
            pages.Cell(text, value) if numeric and not pd.isna(value) else text
            for text, value, numeric in zip(shown, values, table.numeric, strict=True)
        ]
        for shown, values in zip(texts.to_numpy(), table.frame.to_numpy(object), strict=False)
    ]
    return pages.Table(list(texts.columns), rows)
