"""Renders a `Document` as one offline page, or for a notebook. Users' text stays text."""

import re
from functools import cache
from html import escape, unescape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from backtests.core.document import Document, Notes, Picture
from backtests.core.records import VERDICT_LABELS
from backtests.core.terms import new_terms
from backtests.core.text import printable

_FOLDER = Path(__file__).parent
_TAG = re.compile("<[^>]*>")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def page(document: Document, links: bool = True) -> str:
    """Only a page that is saved has files beside it to link to."""
    try:
        blocks, charts = document.page(), document.chart_data and document.chart_data()
    except Exception as error:  # the result is worth saving without its pictures
        apology = f"The rest of this page could not be drawn: {type(error).__name__}: {error}"
        blocks, charts = (
            [*document.summary, *document.evidence, Notes([*document.notes, apology])],
            None,
        )
    known: set[str] = set()

    def terms_in(part: str) -> dict[str, str]:
        return new_terms(unescape(_TAG.sub(" ", part)), known)

    parts = {"blocks": blocks, "charts": charts, "links": links, "terms_in": terms_in}
    return _environment().get_template("page.html").render(document=document, **parts)


def framed(document: Document) -> str:
    """The page in a frame, which keeps its styles away from a notebook's."""
    frame = '<iframe title="{}" sandbox="allow-scripts" style="{}" srcdoc="{}"></iframe>'
    size = "width: 100%; height: 720px; border: 0"
    return str(Markup(frame).format(document.title, size, page(document, links=False)))


def fragment(document: Document, pictures: list[Picture]) -> str:
    """What a terminal shows, with no script, and no style that reaches beyond its own box."""
    return _environment().get_template("notebook.html").render(document=document, pictures=pictures)


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        asset=lambda name: Markup((_FOLDER / "static" / name).read_text("utf-8")),
        VERDICT_LABELS=VERDICT_LABELS,
    )
    environment.filters.update(
        kind=lambda block: type(block).__name__,
        # A browser would break a date at its hyphens.
        whole_dates=lambda text: Markup(_DATE.sub(r"<time>\g<0></time>", escape(_as_text(text)))),
        # Quoting the colon too means that no path can be taken for a URL with a scheme.
        link=quote,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
