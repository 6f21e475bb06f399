"""Prints a benchmark's rows as the docs show them."""

from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]


def show(rows: Iterable[Row]) -> None:
    """Each row appears as soon as it is known."""
    for number, row in enumerate(rows):
        if number == 0:
            print(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
