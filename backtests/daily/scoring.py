"""The daily forward test: each forecast is set against what happened."""

import json

import numpy as np
import pandas as pd

from backtests.core.records import Forecast, Number, Record
from backtests.running.preparation import market_for
from feeds.errors import InputError
from feeds.market import Market
from feeds.settings import DataOptions
from strategies.core.trading.inputs import tape_of


class Scored(Record):
    """Returns run from the next open to the one after it, before costs. None if not known yet."""

    strategy: str
    tickers: list[str]
    as_of: str
    in_time: bool  # made before the outcome could be known, and not afterwards with --end
    exposure: float
    strategy_return: Number = None
    market_return: Number = None
    right: bool | None = None  # held and gained, or stayed out of a fall
    problem: str | None = None


def score(
    forecasts: list[Forecast], data: str | None = None, offline: bool = False
) -> list[Scored]:
    """Prices come from where each forecast's did, unless `data` names a newer file."""
    markets: dict[str, Market | InputError] = {}
    scores = []
    for entry in forecasts:
        reading = DataOptions.model_fields.keys() - {"start", "end", "extra", "members", "labels"}
        options = {name: entry.origin.options.get(name) for name in sorted(reading)}
        options["offline"] = offline
        source = data or entry.origin.data
        if data or not (source or options["ticker"]):
            options |= {"ticker": entry.data.tickers, "exclude": None}
        if (key := json.dumps([source, options])) not in markets:
            try:
                markets[key] = market_for(source, DataOptions.checked(options))
            except InputError as error:
                markets[key] = error
        scores.append(_score_one(entry, markets[key]))
    return scores


def _score_one(entry: Forecast, market: Market | InputError) -> Scored:
    as_of, made_at = pd.Timestamp(entry.as_of), pd.Timestamp(entry.made_at)
    scored = Scored(
        strategy=entry.strategy,
        tickers=entry.data.tickers,
        as_of=entry.as_of,
        in_time=True,
        exposure=sum(entry.weights.values()),
    )
    if isinstance(market, InputError):
        return scored.updated(problem=str(market))
    row = int(market.index.searchsorted(as_of, side="right"))
    if row + 1 >= len(market):
        return scored
    tape = tape_of(market.head(row + 2), row)
    opens = np.where(np.isnan(tape.open), tape.mark, tape.open)
    listed = opens[0] > 0
    returns = opens[1, listed] / opens[0, listed] - 1
    weights = np.array([entry.weights.get(ticker, 0.0) for ticker in market.tickers])[listed]
    gain, market_gain = float(weights @ returns), float(returns.mean())
    return scored.updated(
        in_time=made_at < market.index[row + 1],
        strategy_return=gain,
        market_return=market_gain,
        right=gain > 0 if weights.any() else market_gain <= 0,
    )
