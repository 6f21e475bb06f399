"""Sets each strategy in the journal, and each of its forecasts, against what happened."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.core.errors import no_exit
from backtests.core.progress import hushed
from backtests.core.records import Forecast, Number, Promise, Record
from backtests.core.settings import Settings
from backtests.core.text import stamp
from backtests.daily.following import Followed, keeps
from backtests.daily.forward import Status, curves_of, forward_test, promise_of, years_to_confirm
from backtests.daily.freshness import deadline
from backtests.daily.paper import Paper, holding
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Window
from backtests.running.origin import recorded_call
from backtests.running.preparation import market_for, pipeline_for, plugin_for, terms_for
from feeds.errors import InputError
from feeds.market import Market
from feeds.schedule import schedules
from signals.outputs import carry_forward
from signals.targets import REBALANCE, Targets
from strategies.core.trading.inputs import tape_of


class Forward(Record):
    """A strategy's paper account, after costs, from the close of `start` to that of `end`."""

    id: str
    label: str
    is_followed: bool
    status: Status = "needs_more_time"
    since: str | None = None  # when that became clear
    start: str | None = None
    end: str | None = None
    bars: int = 0
    in_time: bool = True  # if not, all its bars are older than its first forecast
    is_rerun: bool = True  # if not, the account held the weights that were recorded
    paper_return: Number = None
    market_return: Number = None
    expected_return: Number = None
    low_return: Number = None
    high_return: Number = None
    yearly_gain: Number = None  # beyond its part of the market's
    promised_gain: Number = None
    years_needed: Number = None  # in all, to confirm that gain
    problem: str | None = None
    curves: pd.DataFrame | None = Field(default=None, exclude=True)


class Scored(Record):
    """Returns run from the next open to the one after it, before costs. None if not known yet."""

    strategy: str
    tickers: list[str]
    as_of: str
    in_time: bool = True  # made before that open
    exposure: float
    strategy_return: Number = None
    market_return: Number = None
    right: bool | None = None  # held and gained, or stayed out of a fall
    problem: str | None = None
    forward: Forward


def score(
    followed: Followed, rivals: int, data: str | None, offline: bool, is_for_all: bool
) -> list[Scored]:
    """Prices come from where its forecasts' did, unless `data` names a newer file.

    That serves only if it names the tickers too, or `is_for_all` that are scored.
    """
    forward = Forward(id=followed.id, label=followed.label, is_followed=followed.is_followed)
    try:
        if data and not is_for_all and not _has_prices_for(followed.latest, data):
            data = None
        record = _TrackRecord(followed, data, offline)
        forward = record.forward(forward, rivals)
        outcomes = [record.outcome(entry) for entry in followed.forecasts]
    except InputError as error:
        forward = forward.updated(problem=str(error))
        outcomes = [{"problem": str(error)}] * len(followed.forecasts)
    return [
        Scored(
            strategy=entry.strategy,
            tickers=entry.data.tickers,
            as_of=entry.as_of,
            exposure=sum(entry.weights.values()),
            forward=forward,
            **outcome,
        )
        for entry, outcome in zip(followed.forecasts, outcomes, strict=True)
    ]


def _has_prices_for(entry: Forecast, data: str) -> bool:
    options = recorded_call(entry, "", None, {}, needs_files=False)[2]
    market = market_for(data, Settings.checked(options | {"ticker": None, "exclude": None}))
    return set(entry.data.tickers) <= set(market.tickers)


class _TrackRecord:
    def __init__(self, followed: Followed, data: str | None, offline: bool) -> None:
        self._entries, self._first = followed.forecasts, followed.forecasts[0]
        origin = self._first.origin
        options = recorded_call(self._first, "", None, {}, needs_files=False)[2]
        if data or not (origin.data or options.get("ticker")):
            options |= {"ticker": self._first.data.tickers, "exclude": None}
        self._settings = Settings.checked(options | {"offline": offline})
        self._market = market_for(data or origin.data, self._settings)
        self._schedule = schedules(self._market, self._settings.calendar)[0]

    def _is_in_time(self, entry: Forecast, row: int) -> bool:
        """Whether it was made before the open that follows this row."""
        made = pd.Timestamp(pd.Timestamp(entry.made_at).to_pydatetime().astimezone())
        index = self._market.index
        return made <= deadline(self._schedule.after(index[row]), index)

    def _row_of(self, entry: Forecast) -> int:
        if (row := self._market.index.searchsorted(pd.Timestamp(entry.as_of), "right") - 1) < 0:
            raise InputError(f"The prices begin after {entry.as_of}. Give --data that reaches it.")
        return int(row)

    def outcome(self, entry: Forecast) -> dict[str, Any]:
        market, row = self._market, self._row_of(entry)
        known: dict[str, Any] = {"in_time": self._is_in_time(entry, row)}
        if row + 2 >= len(market):
            return known
        tape = tape_of(market.head(row + 3), row + 1)
        opens = np.where(np.isnan(tape.open), tape.mark, tape.open)
        listed = opens[0] > 0
        returns = opens[1, listed] / opens[0, listed] - 1
        weights = self._weights(entry)[listed]
        gain, market_gain = float(weights @ returns), float(returns.mean())
        right = gain > 0 if weights.any() else market_gain <= 0
        return known | {"strategy_return": gain, "market_return": market_gain, "right": right}

    def _weights(self, entry: Forecast) -> np.ndarray:
        return np.array([entry.weights.get(ticker, 0.0) for ticker in self._market.tickers])

    def forward(self, blank: Forward, rivals: int) -> Forward:
        """It starts at the first open after the strategy was first recorded."""
        market, asked = self._market, self._row_of(self._first)
        day = pd.Timestamp(self._first.made_at).tz_localize(None) - pd.Timedelta(days=2)
        rows = range(max(asked, int(market.index.searchsorted(day)) - 1), len(market))
        row = next((row for row in rows if self._is_in_time(self._first, row)), None)
        in_time, row = row is not None, asked if row is None else row
        promise, bars = self._promise(row), len(market) - 1 - row
        found = blank.updated(
            start=stamp(market.index[row]),
            end=stamp(market.index[-1]),
            bars=bars,
            in_time=in_time,
            is_rerun=self._pipeline is not None,
            promised_gain=promise and promise.gain * promise.bars_per_year,
            years_needed=promise and years_to_confirm(promise, rivals),
        )
        if not bars:
            return found
        curves = curves_of(paper := self._paper(row))
        if promise:
            status, since, curves, gain = forward_test(paper, promise, rivals)
            found = found.updated(yearly_gain=gain)
            if since and (in_time or status == "broken"):
                found = found.updated(status=status, since=stamp(since))
        totals = {f"{name}_return": float(value - 1) for name, value in curves.iloc[-1].items()}
        return found.updated(curves=curves, **totals)

    @cached_property
    def _pipeline(self) -> Pipeline | None:
        """None if the strategy is no longer what it was, or was an object in Python."""
        origin = self._first.origin
        with suppress(Exception), hushed(), no_exit():  # a plugin's own file may raise anything
            plugin = plugin_for(origin.strategy, self._settings)
            is_same = plugin.source is None or plugin.source_sha256 == origin.source_sha256
            pipeline = pipeline_for(plugin, self._market, self._settings).fastest()
            if is_same and keeps(pipeline.plugin.record(), self._first.params):
                return pipeline
        return None

    def _promise(self, row: int) -> Promise | None:
        """As of the paper account's start. A forecast of format 1 holds none."""
        if self._pipeline and (self._first.promise is None or row != self._row_of(self._first)):
            with suppress(InputError), hushed():
                return promise_of(self._pipeline(self._market.head(row + 1)).account)
        return self._first.promise

    def _paper(self, row: int) -> Paper:
        market: Market = self._market
        if pipeline := self._pipeline:
            start = pipeline.start or pipeline.plugin.first_unseen_day
            with hushed(), no_exit():
                since = replace(pipeline, start=start and min(start, market.index[row]))
                return Paper.joining(since(market).account, row)
        values = np.full(market.close.shape, np.nan)
        for entry in self._entries:
            own = self._row_of(entry)
            if own <= row or self._is_in_time(entry, own) or not self._is_in_time(self._first, row):
                values[own] = self._weights(entry)
        values[: row + 1] = np.nan_to_num(carry_forward(values[: row + 1])[-1])
        targets = Targets(carry_forward(values), 1.0, parts={REBALANCE: 1.0 * ~np.isnan(values)})
        return Paper.of(holding(targets, Window(market, row, terms_for(self._settings))))
