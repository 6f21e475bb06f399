"""Turns a signal's targets and its `Trading` into the events and numbers that the rules follow."""

from typing import Any, NamedTuple

import numpy as np

from feeds.errors import InputError
from feeds.frequency import usual_bars_per_year
from feeds.intervals import DAY as ONE_DAY
from feeds.intervals import Interval
from feeds.market import Market
from feeds.sessions import period_starts, session_ends
from signals.compiled import compiled
from signals.targets import ENTRY_PRICE, EXIT, PRIORITY, REBALANCE, SHORT_EXIT, Targets
from strategies.core.trading.book import (
    CLOSE,
    DAY,
    EVERY_TICKER,
    NIGHT,
    OPEN,
    Changes,
    Overlay,
    Rules,
)
from strategies.core.trading.inputs import (
    LEAST_VOLATILITY_BARS,
    average_true_range,
    holdable,
    trailing_volatility,
    writable,
)
from strategies.core.trading.settings import Trading

NO_CHANGES = Changes(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
_FOR_EVER = 10**12  # bars; many more would overflow
_ROUNDING = 1e-9


class Untradable(InputError):
    """These bars lack what the trading rules need."""


class Playbook(NamedTuple):
    """All that an account follows."""

    changes: Changes = NO_CHANGES
    rules: Rules = Rules()
    overlay: Overlay | None = None

    @classmethod
    def of(
        cls, targets: Targets, trading: Trading, market: Market, start: int, cash: float
    ) -> "Playbook":
        changes = changes_of(targets, trading, market, start)
        return cls(changes, rules_of(trading, cash), overlay_of(targets, trading, market, start))


def rules_of(trading: Trading, cash: float) -> Rules:
    hold_bars = min(trading.hold_bars or 0, _FOR_EVER)
    return Rules(hold_bars, trading.leverage, 0.0 if trading.compound else float(cash))


def overlay_of(targets: Targets, trading: Trading, market: Market, start: int) -> Overlay | None:
    fields: dict[str, Any] = {
        name: getattr(trading, name)
        for name in ("stop_loss", "take_profit", "trailing_stop", "stop_atr", "trailing_atr")
        if getattr(trading, name)
    }
    if trading.max_bars:
        fields["max_bars"] = min(trading.max_bars, _FOR_EVER)
    if trading.uses_atr:
        fields["atr"] = writable(market.derived(average_true_range, trading.atr_bars)[start:])
    if trading.risk_per_trade:
        fields["risk"] = trading.risk_per_trade
    if trading.target_volatility or trading.portfolio_volatility:
        fields |= _by_volatility(trading, market, start)
    if trading.max_positions:
        fields["slots"] = trading.max_positions
        if not targets.are_entries:
            fields["priority"] = np.abs(writable(targets.values[start:]))
    if trading.basket:
        fields["basket"] = True
    if targets.are_entries:
        fields |= _of_entries(targets, trading, start)
    fields |= timing_of(trading, market, start)
    return Overlay(**fields) if fields else None


def timing_of(trading: Trading, market: Market, start: int) -> dict[str, Any]:
    """The fields of an `Overlay` that say at what times of day it trades."""
    fields: dict[str, Any] = {"acts_at": CLOSE} if trading.fill == "close" else {}
    if trading.session is None:
        return fields
    bar, said = Interval.of(market.index), f"session={trading.session}"
    if bar.length > ONE_DAY:
        raise Untradable(f"{said} needs daily or intraday bars, but these are {bar}. Leave it out.")
    if not bar.is_intraday and trading.session == "day" and fields:
        raise Untradable(f"{said} sells at the close at which fill=close buys. Leave out one.")
    opened = (market.true_open & market.has_bar).sum(axis=0) >= market.has_bar.sum(axis=0) / 2
    if not (bar.is_intraday or opened.all()):
        raise Untradable(
            f"{said} needs opening prices, and most bars of {market.tickers[opened.argmin()]} "
            "have none of their own. Use prices that have opens, or leave it out."
        )
    return {
        "acts_at": CLOSE if fields or trading.session == "night" else OPEN,
        "session": DAY if trading.session == "day" else NIGHT,
        "session_ends": np.array(market.derived(session_ends)[start:], order="C"),
    }


def _by_volatility(trading: Trading, market: Market, start: int) -> dict[str, Any]:
    root = usual_bars_per_year(market.index[:1000]) ** 0.5
    yearly, aim = market.derived(trailing_volatility)[start:] * root, trading.target_volatility
    fields = {"scale": writable(aim / np.maximum(yearly, aim) if aim else 0 * yearly + 1)}
    if trading.portfolio_volatility:
        returns = market.by_ticker(lambda close: close.pct_change(), market.close)
        volatility = trading.portfolio_volatility / root
        fields |= {"volatility": volatility, "returns": writable(np.nan_to_num(returns))}
    return fields


def _of_entries(targets: Targets, trading: Trading, start: int) -> dict[str, Any]:
    parts = {name: table[start:] for name, table in targets.parts.items()}
    fields: dict[str, Any] = {"on_entries": True}
    if parts.keys() & {EXIT, SHORT_EXIT}:
        long = parts[EXIT] if EXIT in parts else 0 * parts[SHORT_EXIT]
        fields["exits"] = np.stack([long > 0, parts.get(SHORT_EXIT, long) > 0], axis=2)
    if PRIORITY in parts:
        fields["priority"] = writable(parts[PRIORITY])
    if ENTRY_PRICE in parts:
        for rule in ("fill=close", "session=night", "basket=True"):
            name, value = rule.split("=")
            if str(getattr(trading, name)) == value:
                raise InputError(
                    f"entry_price enters one ticker inside a bar, which {rule.lower()} rules out. "
                    "Leave out one of them."
                )
        fields["entry_price"] = writable(parts[ENTRY_PRICE])
    return fields


def first_target(targets: Targets, trading: Trading, row: int = 0) -> int | None:
    """The first row from `row` on that has a target which can be sized."""
    values, first = targets.values, row
    if np.isnan(values[row, 0]):
        missing = np.isnan(values[row:]).ravel()
        if missing[cell := int(missing.argmin())]:
            return None
        first += cell // values.shape[1]
    if trading.target_volatility or trading.portfolio_volatility:
        first = max(first, LEAST_VOLATILITY_BARS)
    return max(first, trading.atr_bars - 1) if trading.uses_atr else first


def changes_of(targets: Targets, trading: Trading, market: Market, start: int) -> Changes:
    """The changes of target from row `start` on. The account starts flat."""
    values, unit = _asked(targets, trading, market)
    if _may_overflow(targets, trading, values, unit):
        excess = gross_weight(values[start:], unit, trading) / trading.leverage
        values, rows = values[start:] / np.maximum(excess, 1.0)[:, None], slice(None)
    else:
        rows = slice(start, None)
    lowest = -np.inf if trading.allow_short else 0.0
    *events, largest = _events(writable(values[rows]), unit, lowest, targets.are_entries)
    if largest > 1 + _ROUNDING or values is not targets.values:
        _check_range(targets, trading, market)
    if len(rebalances := _rebalances(targets, trading, market, start)):
        places = events[0].searchsorted(rebalances, side="right")
        added: Any = rebalances, EVERY_TICKER, 0.0
        events = [np.insert(one, places, more) for one, more in zip(events, added, strict=True)]
    return Changes(*events)


def scaled_down(targets: Targets, trading: Trading, market: Market, start: int) -> np.ndarray:
    """The gross weights of the dates on which the targets ask for more than the leverage."""
    values, unit = _asked(targets, trading, market)
    if trading.portfolio_volatility or not _may_overflow(targets, trading, values, unit):
        return np.empty(0)
    gross = gross_weight(values[start:], unit, trading)
    return gross[gross > trading.leverage]


def is_rebalanced(targets: Targets, trading: Trading, start: int) -> bool:
    """Whether something keeps the weights from drifting. A trade that was entered is meant to."""
    if trading.rebalance or trading.rebalance_bars or trading.portfolio_volatility:
        return True
    is_dated = REBALANCE in targets.parts and (targets.parts[REBALANCE][start + 1 :, 0] > 0).any()
    return bool(is_dated or targets.are_entries or trading.session)


def _asked(targets: Targets, trading: Trading, market: Market) -> tuple[np.ndarray, float]:
    """The targets, and the part of the account that a target of 1 stands for."""
    values, share = targets.values, targets.share
    is_weights = REBALANCE in targets.parts  # in the whole portfolio, not each ticker's own
    if market.members is not None:
        values = np.where(market.members, values, 0.0)
    if targets.are_entries and trading.session == "day" and Interval.of(market.index).is_intraday:
        values = np.where(market.derived(session_ends), 0.0, values)  # its session is over
    if trading.risk_per_trade and not trading.basket:
        most = trading.leverage * min(trading.size, 1)  # if the stop is so near as to set no limit
        return values, most / (1 if is_weights else trading.max_positions or 1)
    if trading.max_positions and is_weights:
        most = 1 / trading.max_positions
        return np.clip(values, -most, most), trading.size
    if trading.max_positions:
        return values, trading.size / trading.max_positions
    if share < 1 and market.has_outsiders:
        # The members of the day share the account, so a joiner's part comes from the others.
        return values / np.maximum(holdable(market).sum(axis=1, keepdims=True), 1), trading.size
    return values, share * trading.size


def _may_overflow(targets: Targets, trading: Trading, values: np.ndarray, unit: float) -> bool:
    """With slots, entries or risk, only the account knows how much will be held."""
    if targets.are_entries or trading.max_positions or trading.risk_per_trade:
        return False
    return unit * values.shape[1] * max(trading.leverage, 1) > trading.leverage + _ROUNDING


def gross_weight(values: np.ndarray, unit: float, trading: Trading) -> np.ndarray:
    """What each date's targets ask for. Rounding counts as exactly the leverage."""
    held = np.abs(values) if trading.allow_short else np.maximum(values, 0)
    gross = np.nansum(held, axis=1) * unit
    return np.where(np.abs(gross - trading.leverage) < _ROUNDING, trading.leverage, gross)


def _check_range(targets: Targets, trading: Trading, market: Market) -> None:
    most = max(trading.leverage, 1)
    if (is_over := np.abs(targets.values) > most + _ROUNDING).any():
        row, column = np.argwhere(is_over)[0]
        date = str(market.index[row]).removesuffix(" 00:00:00")
        raise InputError(
            f"The signal gave {targets.values[row, column]:g} for {market.tickers[column]} on "
            f"{date}, but a target is a weight from -{most:g} to {most:g}. Scale it, or use "
            f"`.clip(-{most:g}, {most:g})`; to borrow, raise leverage, as in --param leverage=2."
        )


def _rebalances(targets: Targets, trading: Trading, market: Market, start: int) -> np.ndarray:
    """The bars at whose close a return to the targets is ordered."""
    bars = NO_CHANGES.bar
    if trading.rebalance_bars:
        bars = np.arange(0, len(market) - start, min(trading.rebalance_bars, _FOR_EVER))
    elif trading.rebalance or trading.portfolio_volatility:
        bars = period_starts(market.index[start:], trading.rebalance or "month") - 1
    if REBALANCE in targets.parts:
        bars = np.union1d(bars, np.flatnonzero(targets.parts[REBALANCE][start:, 0] > 0))
    return bars


@compiled
def _events(
    values: np.ndarray, unit: float, lowest: float, are_entries: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Also the largest value, whichever its sign."""
    # Pages that are never written cost nothing, so room for the most is cheaper than counting.
    bars, tickers = np.empty(values.size, np.int64), np.empty(values.size, np.int64)
    weights, previous = np.empty(values.size), np.zeros(values.shape[1])
    count, width, cells, largest = 0, values.shape[1], values.ravel(), 0.0
    for cell in range(len(cells)):
        value = cells[cell]
        if cell >= width and value == cells[cell - width] and not (are_entries and value):
            continue
        bar, ticker = divmod(cell, width)
        largest = abs(value) if abs(value) > largest else largest
        value = lowest if value < lowest else value
        if value != previous[ticker] and not np.isnan(value):
            bars[count], tickers[count], weights[count] = bar, ticker, value * unit
            previous[ticker] = 0.0 if are_entries else value
            count += 1
    return bars[:count], tickers[:count], weights[:count], largest
