"""Small operations on the studies' tables."""

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from feeds.errors import InputError, did_you_mean
from feeds.wording import some

Periodicity = Literal["bar", "day", "week", "month"]


def last_of_each(prices: pd.DataFrame, period: Periodicity) -> pd.DataFrame:
    """Each column's last value in each period, under the period's last date."""
    if period == "bar":
        return prices
    periods = prices.index.to_period(period[0].upper())
    return prices.groupby(periods).last().set_axis(prices.index[~periods.duplicated("last")])


def find_column(
    table: pd.DataFrame, given: str | None, usual: Sequence[str] = (), option: str = ""
) -> Any:
    """The column that `option` names, in any case; or else the first usual one, or None."""
    names = {str(name).casefold(): name for name in table.columns}
    if given is None:
        return next((names[name] for name in usual if name in names), None)
    if given.casefold() not in names:
        hint = did_you_mean(given, table.columns) or f" There are: {some(table.columns)}."
        raise InputError(f"{option}: there is no column '{given}'.{hint}")
    return names[given.casefold()]
