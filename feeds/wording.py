"""Pieces of notes and messages."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from feeds.errors import counted as counted


def some(names: Iterable[str], most: int = 12) -> str:
    """The first few names, and how many more there are."""
    names = [name[:40] for name in names]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()


def when(stamp: pd.Timestamp | np.datetime64) -> str:
    """The date, with the time of day if it has one."""
    return str(pd.Timestamp(stamp)).removesuffix(":00").removesuffix(" 00:00")
