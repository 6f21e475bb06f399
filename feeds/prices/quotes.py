"""One ticker's prices as its source gives them, and the count of what is then mended."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from feeds.wording import counted, some, when

PRICES = ("open", "high", "low", "close")
HEAVY_TRADING = 3  # times the usual


def steps(values: np.ndarray, bases: np.ndarray | None = None) -> np.ndarray:
    """Each value over the last one (or over the last of `bases`), starting with 1."""
    ratios = np.empty(len(values))
    ratios[:1] = 1
    np.divide(values[1:], (values if bases is None else bases)[:-1], out=ratios[1:])
    return ratios


def product_after(ratios: np.ndarray) -> np.ndarray:
    """The product of the ratios after each bar."""
    if (ratios == 1).all():
        return ratios
    return np.append(np.cumprod(ratios[:0:-1])[::-1], 1.0)


def volume_multiple(volume: np.ndarray, row: int) -> float:
    usual = np.median(volume[max(0, row - 20) : row]) if row else 0
    return volume[row] / usual if usual > 0 else np.nan


def is_heavily_traded(volume: np.ndarray, row: int, move: float = 1.0) -> bool:
    """Whether both the shares and the money traded on a bar were far above the usual."""
    return bool(volume_multiple(volume, row) * min(move, 1) >= HEAVY_TRADING)


@dataclass(frozen=True, eq=False)
class Quotes:
    """Arrays of floats by role ("close", "adj_close", "split"...), in order of time."""

    ticker: str
    stamps: np.ndarray
    values: dict[str, np.ndarray]
    lines: np.ndarray | None = None  # None for a download, which the user cannot edit
    place: str = "line"  # what a line number is called: "MSFT.csv, line"
    events_applied: bool = False  # the vendor lists splits and dividends beside adjusted prices
    zone: str | None = None  # a file gives the role "offset" instead: seconds ahead of UTC
    currency: str | None = None
    kind: Literal["shares", "unsplit", "adjusted", "returns"] = "shares"
    faults: Mapping[int, str] = field(default_factory=dict)  # unusable lines, and what to say
    others: Mapping[str, np.ndarray] = field(default_factory=dict)  # figures that have no role

    @property
    def is_download(self) -> bool:
        return self.lines is None

    def __len__(self) -> int:
        return len(self.stamps)

    def take(self, rows: np.ndarray | slice) -> "Quotes":
        return replace(
            self,
            stamps=self.stamps[rows],
            values={role: column[rows] for role, column in self.values.items()},
            lines=None if self.lines is None else self.lines[rows],
            others={name: column[rows] for name, column in self.others.items()},
        )

    def having(self, **values: np.ndarray) -> "Quotes":
        return replace(self, values=self.values | values)

    def where(self, row: int) -> str:
        """How the user can find a row."""
        bar = f"{self.ticker}, {when(self.stamps[row])}"
        return bar if self.lines is None else f"{self.place} {self.lines[row]} ({bar})"


@dataclass
class Prices:
    """All that a source holds."""

    source: str
    quotes: list[Quotes]
    notes: list[str] = field(default_factory=list)
    understood: dict[str, str] = field(default_factory=dict)


class RepairLog:
    """Counts each kind of repair over all tickers, so that 500 tickers make one note."""

    def __init__(self, tickers: int) -> None:
        self._names_tickers = tickers > 1
        self._found: dict[tuple[str, str], list[tuple[int, str, str]]] = defaultdict(list)

    def add(self, sentence: str, quotes: Quotes, rows: np.ndarray, noun: str = "bar") -> None:
        """`sentence` has {} for the count of the rows that the mask marks."""
        if rows.any():
            stamps = quotes.stamps[rows]
            dates = when(stamps[0]) + (f" to {when(stamps[-1])}" if stamps[-1] > stamps[0] else "")
            self._found[sentence, noun].append((len(stamps), quotes.ticker, dates))

    def notes(self) -> list[str]:
        notes = []
        for (sentence, noun), found in self._found.items():
            if len(found) > 1:
                detail = some((f"{name} {n:,}" for n, name, _ in sorted(found, reverse=True)), 5)
            else:
                detail = ", ".join(found[0][1 if self._names_tickers else 2 :])  # type: ignore[arg-type]
            total = counted(sum(count for count, _, _ in found), noun)
            notes.append(f"{sentence.format(total)} ({detail}).")
        return notes
