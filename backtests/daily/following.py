"""The journal's forecasts, by the strategy that made them."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from backtests.core.records import Forecast
from backtests.core.settings import SignalSettings
from backtests.core.text import subject
from feeds.errors import InputError
from feeds.options import parse_names

_TELLING = ({*SignalSettings.model_fields} - {"end", "offline", "params"}) | {
    "sizer", "also_interval", "seed",
}  # fmt: skip


@dataclass(frozen=True)
class Followed:
    """One source with one set of parameters, on one set of prices and terms."""

    id: str
    forecasts: list[Forecast]  # the one that counts for each date, in the order of making
    latest: Forecast
    account: Forecast  # the latest that started from holdings, if any did
    is_followed: bool  # until it is stopped, or its file is edited

    @property
    def label(self) -> str:
        given = ", ".join(self.latest.origin.options.get("params", ()))
        name = self.latest.strategy + f" ({given})" * bool(given)
        return f"{name} on {subject(self.latest.data.tickers)}"


def strategies_in(entries: Iterable[Forecast]) -> list[Followed]:
    groups: dict[str, list[Forecast]] = {}
    by_call: dict[str, list[str]] = {}
    newest: dict[str, str] = {}  # for each command that was typed
    for entry in entries:
        keys = by_call.setdefault(call := _digest(_call(entry)), [])
        key = next((key for key in keys if is_same(groups[key][0], entry)), "")
        if not key:
            keys.append(key := _digest(call, entry.params, entry.origin.source_sha256))
        groups.setdefault(key, []).append(entry)
        if entry.is_followed:
            typed = entry.origin.options.get("params", [])
            # To repeat a forecast of format 1, its default of that time is spelled out.
            older = _digest(call, [one for one in typed if one != "trading.allow_short=false"])
            if older in newest and groups[newest[older]][0].format == 1:
                del newest[older]
            newest[_digest(call, typed)] = key
    return [
        _followed(key, own, key in newest.values() or own[-1].origin.strategy is None)
        for key, own in groups.items()
        if any(entry.is_followed for entry in own)
    ]


def _followed(key: str, entries: list[Forecast], is_current: bool) -> Followed:
    made = [entry for entry in entries if entry.is_followed]
    counting: dict[str, Forecast] = {}
    for entry in made:
        if entry.as_of not in counting or counting[entry.as_of].is_early:
            counting[entry.as_of] = entry
    since_stopped = takewhile(lambda entry: entry.is_followed, entries[::-1])
    account = next((entry for entry in since_stopped if entry.own_holdings), latest := entries[-1])
    return Followed(
        key, list(counting.values()), latest, account, is_current and latest.is_followed
    )


def is_same(first: Forecast, later: Forecast) -> bool:
    """A new release may rewrite a built-in's file, and add parameters."""
    is_installed = first.origin.strategy == first.strategy
    is_edited = not is_installed and first.origin.source_sha256 != later.origin.source_sha256
    return _call(first) == _call(later) and not is_edited and keeps(later.params, first.params)


def keeps(now: dict[str, Any], then: dict[str, Any]) -> bool:
    """Whether every parameter that there was has the value that it had."""
    return all(now.get(part, {}) | then[part] == now.get(part) for part in then)


def require_own_account(made: Forecast, earlier: Iterable[Forecast]) -> None:
    """Two strategies cannot both spend one account's cash, or both steer one position."""

    def buys(one: Forecast) -> bool:
        return any(order.action in ("buy", "short") for order in one.orders)

    def tickers(one: Forecast) -> set[str]:
        return {order.ticker for order in one.orders}

    for other in (one for one in earlier if one.holdings_file == made.holdings_file):
        if made.holdings_file and (tickers(made) & tickers(other) or (buys(made) and buys(other))):
            raise InputError(
                f"{other.strategy} on {subject(other.data.tickers)} uses the same cash or shares "
                f"of {made.holdings_file}. Give each a file with its own part, or --unfollow one."
            )


def require_fills_known(made: Forecast, last: Forecast) -> None:
    """Holdings from before the `last` orders would have them placed a second time."""
    if not made.holdings_file or made.holdings_file != last.holdings_file:
        return
    is_live = "end" not in made.origin.options | last.origin.options
    is_due = is_live and last.session and last.as_of < made.as_of
    has_orders = any(order.shares and order.kind == "market" for order in last.orders)
    saved = pd.Timestamp(Path(made.holdings_file).stat().st_mtime, unit="s", tz="UTC")
    if is_due and has_orders and saved < pd.Timestamp(last.made_at):
        raise InputError(
            f"{made.holdings_file} has not changed since the orders for {last.session}, so it "
            "lacks their fills. Export it anew; or save it again, if you placed none."
        )


def named(strategies: list[Followed], name: str) -> Followed:
    """Of those that are followed: by its id, or by its strategy's name if that tells which."""
    followed = [one for one in strategies if one.is_followed]
    matches = [one for one in followed if name in (one.id, one.latest.strategy)]
    if len(matches) == 1:
        return matches[0]
    listed = "; ".join(f"{one.id} is {one.label}" for one in matches or followed) or "there is none"
    cause = "More than one" if matches else "No"
    raise InputError(f"{cause} followed strategy is named {name[:40]!r}. Give its id: {listed}.")


def _call(entry: Forecast) -> Any:
    origin = entry.origin
    options = {name: value for name, value in origin.options.items() if name in _TELLING}
    tickers = sorted(map(str.upper, parse_names(options.pop("ticker", None))))
    prices = [origin.data, tickers] if origin.data or tickers else entry.data.tickers
    return [entry.strategy, origin.strategy, prices, options]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]
