"""The features of a panel, or of one ticker's bars."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError, did_you_mean
from feeds.market import BAR_COLUMNS, Panel
from feeds.packing import OwnBars
from signals.features.catalogue import CATALOGUE
from signals.features.formulas import PriceArrays
from signals.features.others import Own, other_feature, own_features
from signals.outputs import carry_forward

_CACHED_CELLS, _LEAST_TICKERS = 20_000, 16  # work goes by slices of tickers that fit a core's cache


def of(prices: Any, names: Iterable[str] | None = None, own: Own | None = None) -> Any:
    """The features with these `names`, or all of them, of a panel's `prices` or one ticker's bars.

    A panel gives a mapping of name to dates x tickers, each made when it is asked for. Bars give a
    DataFrame with a column for each name. A value is NaN until its whole window has been seen.

    A name may also be `weekday`, `month`, `day_of_month` or `hour`; an extra's `NAME.column`, alone
    or as in `NAME.column:change_20` or `:return_20`; or a column of your `own` function of bars.

    Example:
        from feeds import load_market
        from signals import features
        market = load_market(["IBM", "MSFT"])
        print(features.of(market.panel())["rsi_14"])
        print(features.of(market.bars(), ["return_5", "volatility_20"]))
    """
    names = list(CATALOGUE) if names is None else [names] if isinstance(names, str) else list(names)
    panel = prices
    if not isinstance(prices, Panel):
        tables = [prices[[name]].set_axis([""], axis=1) for name in BAR_COLUMNS]
        panel = Panel(*tables, prices.drop(columns=list(BAR_COLUMNS)), tables[0].notna())  # type: ignore[call-arg]
    found = FeatureTables(panel, names, own_features(own, panel) if own else {})
    return (
        found if panel is prices else pd.DataFrame(found.stacked()[..., 0].T, prices.index, names)
    )


def describe(name: str) -> str:
    """The feature with this `name`, in plain words.

    Example:
        from signals import features
        print({name: features.describe(name) for name in features.NAMES})
    """
    if name not in CATALOGUE:
        hint = did_you_mean(name, CATALOGUE) or " `signals.features.NAMES` lists them."
        raise InputError(f"There is no feature '{name}'.{hint}")
    return CATALOGUE[name].description


class FeatureTables(Mapping[str, pd.DataFrame]):
    """None is kept, as all of them together would fill the memory on a large panel."""

    def __init__(self, panel: Panel, names: list[str], own: Mapping[str, pd.DataFrame]) -> None:
        self._panel, self._names, self._others = panel, names, dict(own)
        for name in set(names) - CATALOGUE.keys() - own.keys():
            if (table := other_feature(name, panel)) is None and "." in name:
                raise InputError(
                    f"The feature '{name}' is of an outside series that this run lacks. Add "
                    f"--extra {name.partition('.')[0]}=FILE."
                )
            if table is None:
                describe(name)
            self._others[name] = table

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __or__(self, more: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        return {**self, **more}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._names:
            describe(name)
            raise KeyError(name)
        close = self._panel.close
        return pd.DataFrame(self._compute([name])[0], close.index, close.columns, copy=False)

    def is_like(self, panel: Panel) -> bool:
        own, other = self._panel.close, panel.close
        return own.index.equals(other.index) and own.columns.equals(other.columns)

    def stacked(self, rows: np.ndarray | slice = slice(None), kind: Any = float) -> np.ndarray:
        """Features x these rows x tickers."""
        return self._compute(self._names, rows, kind)

    def _compute(
        self, names: list[str], rows: np.ndarray | slice = slice(None), kind: Any = float
    ) -> np.ndarray:
        index, width = self._panel.close.index, self._panel.close.shape[1]
        out = np.empty((len(names), len(index[rows]), width), kind)
        known = {at: CATALOGUE[name] for at, name in enumerate(names) if name not in self._others}
        for number in set(range(len(names))) - known.keys():
            out[number] = self._others[names[number]].to_numpy(float)[rows]
        step = max(_LEAST_TICKERS, _CACHED_CELLS // max(len(index), 1))
        for first in range(0, width if known else 0, step):
            tables = [
                np.ascontiguousarray(table[:, first : first + step]) for table in self._tables
            ]
            own = OwnBars(~np.isnan(tables[3]))
            level = own.packed(self._market_level[:, None] + 0 * tables[3])
            market = np.diff(level, axis=0, prepend=np.nan)
            prices = PriceArrays(*map(own.packed, tables), np.expm1(market))
            unpacked = own.unpacking(rows)
            for number, feature in known.items():
                values = feature.formula(prices, feature.bars)
                out[number, :, first : first + step] = unpacked(values)
        return out

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        return [getattr(self._panel, name).to_numpy(float) for name in BAR_COLUMNS]

    @cached_property
    def _market_level(self) -> np.ndarray:
        """The logarithm of an equal-weight index of those that were members the bar before."""
        close = self._tables[3]
        returns = close[1:] / carry_forward(close)[:-1] - 1
        counted = ~np.isnan(returns) & self._panel.members.to_numpy(bool)[:-1]
        moves = np.sum(returns, axis=1, where=counted) / np.maximum(counted.sum(axis=1), 1)
        return np.r_[0.0, np.log1p(moves).cumsum()][: len(close)]
