"""What a plugin knows besides its bars. A mirrored market cannot take that from it."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtests.engine.pipeline import Pipeline, Run
from backtests.engine.window import Window
from feeds.download import cache as price_cache
from feeds.market import Market
from feeds.tables.files import SUFFIXES
from feeds.tables.names import role_of
from strategies.core.plugins.plugin import Plugin
from strategies.core.plugins.reach import reachable

_SAME_CALENDAR = pd.Timedelta(days=10_227)  # 28 years
_LONG_TABLE = 300  # rows; a shorter one may be a filter's weights, unless the bars are as few
_STORES = (*SUFFIXES, ".json", ".npy", ".npz", ".pkl", ".pickle", ".joblib", ".feather", ".h5")
_SETTINGS_BYTES = 1000  # a smaller file can hold little but settings
_PREDICTING = ("predict", "predict_proba", "decision_function", "transform", "forward")

_ESTIMATOR = "a fitted estimator"

_watchers: list[list[str]] = []


class _Holding(NamedTuple):
    what: str
    thing: Any
    parts: list[Any]  # an estimator's attributes, which a new fit replaces


@dataclass(frozen=True)
class Unmirrored:
    """Each completes "It ...". No `known_from` can excuse `prices`."""

    prices: str | None = None
    other: str | None = None


def watched(pipeline: Pipeline, mirror: Market, real: Window) -> tuple[Run | None, Unmirrored]:
    """A run on a mirrored market, and what the plugin read or kept from before.

    An estimator or table that the run replaces is the plugin's own work, wherever it is kept.
    """
    long = min(_LONG_TABLE, len(real) // 2)
    before, run = _holdings(pipeline.plugin, long), None
    with _files_read() as files, suppress(Exception, SystemExit):
        run = pipeline(mirror, keep_walks=True)
    after = _holdings(pipeline.plugin, long)
    prices = [f"reads {path.name} by itself" for path in files if _is_price_file(path, real)]
    other = [f"reads {path.name} by itself" for path in files]
    for name, things in before.items():
        if _identities(things) == _identities(after[name]):
            for what, thing, _ in things:
                is_later = what == "prices" and thing.index.max().tz_localize(None) > real.index[0]
                cause = f"holds {what} from before the run (`{name}`)"
                (prices if is_later else other).append(cause)
    return run, Unmirrored(next(iter(prices), None), next(iter(other), None))


def redated(pipeline: Pipeline, window: Window) -> tuple[Pipeline, Market]:
    """The same run 28 years later, when every date falls on the same day of the week."""
    market, terms = window.market, pipeline.terms

    def later(table: Any) -> Any:
        return table.set_axis(table.index + _SAME_CALENDAR)

    extras = tuple(
        replace(extra, table=later(extra.table), known_at=extra.known_at + _SAME_CALENDAR)
        for extra in market.extras
    )
    if isinstance(terms.cash_rate, pd.Series):
        terms = replace(terms, cash_rate=later(terms.cash_rate))
    return (
        replace(pipeline, terms=terms, start=window.index[0] + _SAME_CALENDAR),
        replace(market, index=market.index + _SAME_CALENDAR, extras=extras),
    )


def _holdings(plugin: Plugin, long: int) -> dict[str, list[_Holding]]:
    found = defaultdict(list)
    for name, thing in reachable(plugin.strategy, plugin.signal, dict(plugin.params)):
        if what := _kind_of(thing, long):
            parts = getattr(thing, "__dict__", {}) if what == _ESTIMATOR else {}
            found[name or "params"].append(_Holding(what, thing, list(parts.values())))
    return found


def _identities(holdings: list[_Holding]) -> list[int]:
    return [id(part) for one in holdings for part in (one.thing, *one.parts)]


def _kind_of(thing: Any, long: int) -> str | None:
    if isinstance(thing, type | str | bytes):
        return None
    if isinstance(thing, Market):
        return "prices"
    if isinstance(thing, pd.DataFrame | pd.Series):
        if len(thing) < long:
            return None
        names = thing.columns if isinstance(thing, pd.DataFrame) else [thing.name]
        is_dated = isinstance(thing.index, pd.DatetimeIndex)
        if is_dated and {"close", "adj_close"} & {role_of(str(name)) for name in names}:
            return "prices"
        numbers = pd.DataFrame(thing).select_dtypes(["number", "bool"])
        return "a table of figures" if numbers.size else None
    if isinstance(thing, np.ndarray):
        is_long = thing.size >= long and thing.dtype.kind in "fiub"
        return "a table of figures" if is_long else None
    if isinstance(thing, Mapping | list | tuple):
        first = next(iter(thing.values() if isinstance(thing, Mapping) else thing), None)
        is_long = len(thing) >= long and isinstance(first, float | np.number)
        return "a table of figures" if is_long else None
    return _ESTIMATOR if _is_fitted(thing) else None


def _is_fitted(thing: Any) -> bool:
    """scikit-learn's kind can be asked. Other libraries' results predict, and cannot be fitted."""
    kind = type(thing)
    if not any(callable(getattr(kind, name, None)) for name in _PREDICTING):
        return hasattr(kind, "_wrap_methods")  # statsmodels' results pass the call on
    if hasattr(kind, "__sklearn_tags__"):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        with suppress(NotFittedError, TypeError):
            check_is_fitted(thing)
            return bool(thing.__sklearn_tags__().requires_fit)
        return False
    return not hasattr(kind, "fit") or any(
        name.endswith("_") for name in getattr(thing, "__dict__", ())
    )


@contextmanager
def _files_read() -> Iterator[list[Path]]:
    """The files of data that are opened inside the block, listed once it has ended."""
    _start_watching()
    opened, files = list[str](), list[Path]()
    _watchers.append(opened)
    try:
        yield files
    finally:
        _watchers.remove(opened)
    for path in map(Path, dict.fromkeys(opened)):
        with suppress(OSError):
            if path.suffix.lower() in _STORES and path.stat().st_size >= _SETTINGS_BYTES:
                files.append(path)


@cache
def _start_watching() -> None:
    """Python cannot remove the hook again, so it does nothing while nobody is watching."""

    def note(event: str, details: tuple[Any, ...]) -> None:
        if _watchers and event == "open" and not isinstance(details[0], int):
            is_written = details[2] & (os.O_WRONLY | os.O_RDWR)
            _watchers[-1] += [] if is_written else [os.fsdecode(details[0])]

    sys.addaudithook(note)


def _is_price_file(path: Path, window: Window) -> bool:
    places = {path.resolve(), *path.resolve().parents}
    return bool(places & {Path(window.market.source).resolve(), price_cache.folder().resolve()})
