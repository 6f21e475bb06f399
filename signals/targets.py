"""Runs any kind of signal over a market."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.market import Market
from signals.arrays import Arrays, ArraySignal
from signals.base import Signal, UniverseSignal
from signals.model import Model, Walk, walk_forward
from signals.outputs import as_targets, carry_forward, check_range

AnySignal = Signal | UniverseSignal


@dataclass(frozen=True)
class Targets:
    """`values` is dates x tickers: NaN in warm-up, and the target in force after it."""

    values: np.ndarray
    share: float  # the part of the portfolio that a target of 1 stands for
    walks: dict[str, Walk] = field(default_factory=dict)


def compute_targets(signal: AnySignal, market: Market, keep_walks: bool = False) -> Targets:
    """With `keep_walks`, a model's fits are kept for the look-ahead guard and the report."""
    if isinstance(signal, UniverseSignal):
        return Targets(carry_forward(_universe_weights(signal, market)), share=1.0)
    parts = (ticker_part(signal, market, keep_walks, ticker) for ticker in market.tickers)
    return joined_targets(market, parts)


def ticker_part(signal: Signal, market: Market, keep_walk: bool, ticker: str) -> np.ndarray | Walk:
    """One ticker's share of the work: its targets on its own bars, or the walk that has them."""
    bars = market.bars(ticker)
    if bars.empty:
        return np.empty(0)
    if keep_walk and isinstance(signal, Model) and type(signal).generate is Model.generate:
        return walk_forward(signal, bars)
    return ticker_targets(signal, bars)


def joined_targets(market: Market, parts: Iterable[np.ndarray | Walk]) -> Targets:
    values, walks = np.full(market.close.shape, np.nan), {}
    for column, part in enumerate(parts):
        if isinstance(part, Walk):
            walks[market.tickers[column]], part = part, part.targets.to_numpy()
        values[slice(None) if len(part) == len(market) else market.has_bar[:, column], column] = (
            part
        )
    return Targets(carry_forward(values), 1 / len(market.tickers), walks)


def ticker_targets(signal: Signal, bars: pd.DataFrame) -> np.ndarray:
    """One ticker's checked targets, with later NaN filled by the previous target."""
    if isinstance(signal := signal.fresh(), ArraySignal) and signal.is_only_arrays():
        output = signal.targets(Arrays(bars))
    else:
        output = signal.generate(bars.copy(deep=False))
    return as_targets(output, bars.index, f"{type(signal).__name__}.generate")


def _universe_weights(signal: UniverseSignal, market: Market) -> np.ndarray:
    what = f"{type(signal).__name__}.generate"
    output = signal.fresh().generate(market.panel())
    if isinstance(output, np.ndarray) and output.shape == market.close.shape:
        output = pd.DataFrame(output, market.index, list(market.tickers))
    if not (
        isinstance(output, pd.DataFrame)
        and output.index.is_unique
        and output.index.isin(market.index).all()
        and output.columns.isin(market.tickers).all()
    ):
        raise InputError(f"{what} must return a DataFrame with the dates and tickers of the panel.")
    aligned = output.reindex(index=market.index, columns=list(market.tickers))
    weights = np.ascontiguousarray(aligned.to_numpy(float, na_value=np.nan))
    check_range(weights, market.index, what)
    return weights
