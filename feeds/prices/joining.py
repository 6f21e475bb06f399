"""The prices of several files or sheets, as one source."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from feeds.errors import InputError
from feeds.prices.quotes import Prices, Quotes
from feeds.wording import counted

_MOST_FILE_NOTES = 10


def together(source: str, parts: list[Prices], is_one_file: bool = False) -> Prices:
    by_ticker: dict[str, list[Quotes]] = {}
    for quotes in (quotes for part in parts for quotes in part.quotes):
        by_ticker.setdefault(quotes.ticker.upper(), []).append(quotes)
    notes = [f"{Path(part.source).name}: {note}" for part in parts for note in part.notes]
    if len(notes) > _MOST_FILE_NOTES:
        notes[_MOST_FILE_NOTES:] = [f"And {counted(len(notes) - _MOST_FILE_NOTES, 'such note')}."]
    read = [part for part in parts if part.understood]
    understood = {"files": f"{len(read):,}, of which the first is {read[0].source}"} if read else {}
    understood |= read[0].understood if read else {}
    return Prices(
        source,
        [_joined(pieces, source, is_one_file) for pieces in by_ticker.values()],
        notes,
        understood,
    )


def _joined(pieces: list[Quotes], source: str, is_one_file: bool) -> Quotes:
    """One ticker's rows from several files, as in a folder with a file for each year."""
    first = pieces[0]
    if len(pieces) == 1 or not all(piece.values for piece in pieces):
        return min(pieces, key=len)
    is_rescaled = "adj_close" in first.values and not is_one_file
    if is_rescaled or any(p.values.keys() != first.values.keys() for p in pieces):
        raise InputError(
            f"{len(pieces)} files in {source} hold {first.ticker}, perhaps adjusted differently. "
            "Keep one, or join them."
        )
    stamps = np.concatenate([piece.stamps for piece in pieces])
    values = {role: np.concatenate([p.values[role] for p in pieces]) for role in first.values}
    lines = np.concatenate([piece.lines for piece in pieces if piece.lines is not None])
    for message in (text for piece in pieces for text in piece.faults.values()):
        raise InputError(message)
    shared = (name for name in first.others if all(name in piece.others for piece in pieces))
    others = {name: np.concatenate([piece.others[name] for piece in pieces]) for name in shared}
    joined = replace(first, stamps=stamps, values=values, lines=lines, others=others)
    return replace(joined, place=f"A file in {source}, line").take(
        np.argsort(stamps, kind="stable")
    )
