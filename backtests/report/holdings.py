"""A portfolio's weights, packed for its page."""

from typing import Any

import numpy as np
import pandas as pd

from backtests.core.text import printable
from backtests.running.measuring import RunData

_MOST_CELLS, _MOST_DATES = 250_000, 12_000
_PARTS = 10_000  # weights travel as whole basis points


def _step(result: RunData) -> int:
    held = int(np.count_nonzero(result.weights.to_numpy()))
    return max(-(-held // _MOST_CELLS), -(-len(result.weights) // _MOST_DATES))


def shown_weights(result: RunData) -> pd.DataFrame:
    return result.weights.iloc[:: -_step(result)].iloc[::-1]


def holdings_remark(result: RunData) -> str | None:
    step = _step(result)
    return f"The page holds one close in {step}; weights.csv has them all." if step > 1 else None


def spells_of(weights: pd.DataFrame) -> list[dict[str, Any]]:
    """The most held ticker first, each with the first row and the weights of every spell."""
    tickers = []
    for name in weights.abs().sum().loc[lambda held: held > 0].sort_values(ascending=False).index:
        parts = np.round(weights[name].to_numpy() * _PARTS).astype(np.int64)
        edges = np.flatnonzero(np.diff(parts != 0, prepend=False, append=False)).reshape(-1, 2)
        spells = [[first, parts[first:stop].tolist()] for first, stop in edges.tolist()]
        tickers.append({"ticker": printable(name), "spells": spells})
    return tickers
