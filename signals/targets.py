"""What a signal gives on a market."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feeds.market import Market
from signals.outputs import carry_forward

Spread = Callable[[Callable[[Any], Any], Any], Iterable[Any]]  # `map`, or one that uses workers


# What may come with the targets, each as dates x tickers.
REBALANCE, SCORE, EXIT, SHORT_EXIT, PRIORITY, ENTRY_PRICE = (
    "rebalancing", "score", "exit", "exit of a short", "priority", "entry price",
)  # fmt: skip


@dataclass(frozen=True)
class Targets:
    """`values` is dates x tickers: NaN in warm-up, and the target in force after it."""

    values: np.ndarray
    share: float  # the part of the portfolio that a target of 1 stands for
    walks: dict[str, Any] = field(
        default_factory=dict
    )  # a model's `Walk` for each ticker, or for all
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    are_entries: bool = False  # a value is then good for one bar, and 0 is no order

    @classmethod
    def joined(cls, market: Market, columns: Iterable[np.ndarray], **more: Any) -> "Targets":
        """From each ticker's targets on its own bars."""
        values = np.full(market.close.shape, np.nan)
        for column, part in enumerate(columns):
            rows = slice(None) if len(part) == len(market) else market.has_bar[:, column]
            values[rows, column] = part
        return cls(carry_forward(values), 1 / len(market.tickers), **more)

    def tables(self) -> dict[str, np.ndarray]:
        """All that was decided, by its name in words."""
        return {"entry" if self.are_entries else "target": self.values, **self.parts}

    def one_bar_on(self) -> "Targets":
        rows = np.r_[: len(self.values), -1]
        parts = {name: table[rows] for name, table in self.parts.items()}
        return replace(self, values=self.values[rows], parts=parts)
