"""Attribute-oriented induction: each attribute becomes a few levels, after Sun and Li (2008)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from signals.mining.information import entropy_cuts, information_gain

MISSING = "missing"


@dataclass(frozen=True)
class Attribute:
    """A column as learned from training rows: a ratio with `cuts`, or one of some `categories`."""

    name: str
    gain_bits: float
    cuts: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    median: float | None = None  # of a ratio

    def levels(self, table: pd.DataFrame) -> np.ndarray:
        """Each row's level, numbered as in `level_names`. The last one is for a missing value."""
        values = table[self.name]
        if self.median is None:
            known = pd.Index(self.categories).get_indexer(values)
            return np.where(known < 0, len(self.categories), known)
        return np.where(values.isna(), len(self.cuts) + 1, np.searchsorted(self.cuts, values))

    @property
    def level_names(self) -> list[str]:
        if self.median is None:
            return [*self.categories, MISSING]
        if not self.cuts:
            return ["known", MISSING]
        between = (f"{a:g} to {b:g}" for a, b in zip(self.cuts, self.cuts[1:], strict=False))
        return [f"up to {self.cuts[0]:g}", *between, f"over {self.cuts[-1]:g}", MISSING]


def generalise(
    table: pd.DataFrame, most_values: int, parents: Mapping[str, str]
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Replace a text column's values by their parents until few remain, or else remove it.

    Returns the table, the columns that were generalised and those that were removed.
    """
    table, generalised, removed = table.copy(), [], []
    for name in table.columns.difference(table.select_dtypes("number").columns, sort=False):
        values = table[name].astype("str")
        many = values.nunique() > most_values
        for _ in range(len(parents)):
            climbed = values.map(parents).fillna(values).astype("str")
            if values.nunique() <= most_values or climbed.equals(values):
                break
            values = climbed
        table[name] = values
        if values.nunique() > most_values:
            removed.append(name)
        elif many:
            generalised.append(name)
    return table.drop(columns=removed), generalised, removed


def learn_attributes(table: pd.DataFrame, classes: np.ndarray) -> list[Attribute]:
    """Discretise every column, and list them by falling information gain."""
    attributes = []
    for name, values in table.items():
        if pd.api.types.is_numeric_dtype(values):
            numbers = values.to_numpy(float)
            cuts = {_short(cut, numbers) for cut in entropy_cuts(numbers, classes)}
            median = float(np.nan_to_num(values.dropna().median()))
            shape: dict = {"cuts": tuple(sorted(cuts)), "median": median}
        else:
            shape = {"categories": tuple(sorted(values.dropna().unique()))}
        levels = Attribute(name, 0.0, **shape).levels(table)
        attributes.append(Attribute(name, information_gain(levels, classes), **shape))
    return sorted(attributes, key=lambda attribute: -attribute.gain_bits)


def generalised_relation(
    table: pd.DataFrame, classes: np.ndarray, attributes: list[Attribute]
) -> pd.DataFrame:
    """The rows that have become equal, merged, with their count and share of class 1."""
    keys = [
        pd.Series(np.array(each.level_names)[each.levels(table)], name=each.name)
        for each in attributes
    ]
    merged = pd.Series(classes).groupby(keys).agg(rows="size", positive_share="mean")
    return merged.sort_values("rows", ascending=False).reset_index(allow_duplicates=True)


def _short(cut: float, numbers: np.ndarray) -> float:
    """The shortest number that splits the rows as `cut` does, so that a rule prints it exactly."""
    below = np.count_nonzero(numbers <= cut)
    rounded = (float(f"{cut:.{digits}g}") for digits in range(1, 18))
    return next(short for short in rounded if np.count_nonzero(numbers <= short) == below)
