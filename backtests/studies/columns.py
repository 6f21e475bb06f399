"""Small operations on the studies' tables."""

from typing import Literal

import pandas as pd

Periodicity = Literal["bar", "day", "week", "month"]


def last_of_each(prices: pd.DataFrame, period: Periodicity) -> pd.DataFrame:
    """Each column's last value in each period, under the period's last date."""
    if period == "bar":
        return prices
    periods = prices.index.to_period(period[0].upper())
    return prices.groupby(periods).last().set_axis(prices.index[~periods.duplicated("last")])
