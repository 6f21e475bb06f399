"""Features from outside the library: the calendar, outside series, and a user's own."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from feeds.errors import InputError
from feeds.market import Panel
from signals.outputs import as_numbers, held_on_bars

CALENDAR = {"weekday": "day_of_week", "month": "month", "day_of_month": "day", "hour": "hour"}
Own = Callable[[pd.DataFrame], Any]

_DERIVED = re.compile(r"(.+):(return|change)_(\d+)")


def other_feature(name: str, panel: Panel) -> pd.DataFrame | None:
    """A fact of the calendar; or `NAME.column` of an extra, which may end in `:change_20`."""
    column, how, bars = found.groups() if (found := _DERIVED.fullmatch(name)) else (name, "", 0)
    if name in CALENDAR:
        values = pd.Series(getattr(panel.close.index, CALENDAR[name]), panel.close.index)
    elif column in panel.extras:
        values = panel.extras[column]
    else:
        return None
    if how:
        values = values.diff(int(bars)) if how == "change" else values.pct_change(int(bars))
    return (0 * panel.close).add(values, axis=0)


def describe_other(name: str) -> tuple[str, bool]:
    """In words, and whether it is a fraction."""
    if found := _DERIVED.fullmatch(name):
        return f"{found[3]}-bar {found[2]} of {found[1]}", found[2] == "return"
    return name.replace("_", " ") if name in CALENDAR else name, False


def own_features(own: Own, panel: Panel) -> dict[str, pd.DataFrame]:
    """`own(bars)` for each ticker, as dates x tickers."""
    columns: dict[str, dict[str, pd.Series]] = {}
    for ticker in panel.close.columns[panel.close.notna().any()]:
        for name, values in own_columns(own, panel.bars(ticker)).items():
            columns.setdefault(str(name), {})[ticker] = values
    return {name: pd.DataFrame(each).reindex_like(panel.close) for name, each in columns.items()}


def own_columns(own: Own, bars: pd.DataFrame) -> pd.DataFrame:
    given = own(bars.copy())
    given = given.to_frame(given.name or "own") if isinstance(given, pd.Series) else given
    if not (hasattr(given, "items") and len(given.keys())):
        raise InputError(
            "features(bars) must return a DataFrame or a dict, with a column for each feature."
        )
    columns = {}
    for name, values in given.items():
        what = f"The feature '{name}'"
        columns[str(name)] = as_numbers(held_on_bars(values, bars.index, what), bars.index, what)
    return pd.DataFrame(columns, bars.index)
