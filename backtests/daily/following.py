"""The journal's forecasts, by the strategy that made them."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from backtests.core.records import Forecast
from backtests.core.settings import SignalSettings
from backtests.core.text import subject
from feeds.errors import InputError

_TELLING = ({*SignalSettings.model_fields} - {"end", "offline", "params"}) | {
    "sizer", "also_interval", "seed",
}  # fmt: skip


@dataclass(frozen=True)
class Followed:
    """One source with one set of parameters, on one set of prices and terms."""

    id: str
    forecasts: list[Forecast]  # the first for each date, in the order in which they were made
    latest: Forecast
    is_followed: bool  # until it is stopped, or its file is edited

    @property
    def label(self) -> str:
        given = ", ".join(self.latest.origin.options.get("params", ()))
        name = self.latest.strategy + f" ({given})" * bool(given)
        return f"{name} on {subject(self.latest.data.tickers)}"


def strategies_in(entries: Iterable[Forecast]) -> list[Followed]:
    groups: dict[str, list[Forecast]] = {}
    newest: dict[str, str] = {}
    for entry in entries:
        key = _digest(_call(entry), entry.params, entry.origin.source_sha256)
        groups.setdefault(key, []).append(entry)
        if entry.is_followed:
            newest[_digest(_call(entry), entry.origin.options.get("params"))] = key
    found = []
    for key, own in groups.items():
        firsts = {entry.as_of: entry for entry in own[::-1] if entry.is_followed}
        made = [entry for entry in own if firsts.get(entry.as_of) is entry]
        is_current = key in newest.values() or own[-1].origin.strategy is None
        found += [Followed(key, made, own[-1], is_current and own[-1].is_followed)] * bool(made)
    return found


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
    prices = origin.data or options.get("ticker") or entry.data.tickers
    return [entry.strategy, origin.strategy, prices, options]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]
