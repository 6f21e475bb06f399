"""An outside series, joined to bars as of the time when each value was known."""

from dataclasses import dataclass, replace

import pandas as pd

OWN_COLUMNS = ""  # the name of the extra that holds a price file's other columns


@dataclass(frozen=True)
class Extra:
    """`table` keeps its own dates. Row i may be used on bars stamped `known_at[i]` or later."""

    name: str
    table: pd.DataFrame
    known_at: pd.DatetimeIndex
    is_price: bool = False  # prices have the columns of bars, and the luck test mirrors them

    @property
    def is_by_ticker(self) -> bool:
        """The table's columns are then pairs of a figure and a ticker."""
        return self.table.columns.nlevels > 1

    def on(self, index: pd.DatetimeIndex) -> pd.DataFrame:
        """The latest known values at each stamp, in columns named `NAME.column`."""
        known = self.table.set_axis(self.known_at)
        if self.name != OWN_COLUMNS:  # which stay as they are in the file
            known = known.ffill().rename(columns=lambda column: f"{self.name}.{column}", level=0)
        return known[~known.index.duplicated(keep="last")].reindex(index, method="ffill")

    def until(self, last: pd.Timestamp) -> "Extra":
        """Only what was known at `last`."""
        count = self.known_at.searchsorted(last, side="right")
        return replace(self, table=self.table.iloc[:count], known_at=self.known_at[:count])
