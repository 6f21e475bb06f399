"""MMDR as a walk-forward model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from feeds.errors import InputError
from signals.indicators import past_return
from signals.model import Model
from signals.models.labels import beside_the_others, check_window, forward_return
from signals.models.mmdr import wording
from signals.models.mmdr.forecast import Bounds, RuleSet
from signals.models.mmdr.objects import DAYS, patterns_of, spaced, week_terms
from signals.models.mmdr.pairs import Pairs
from signals.models.mmdr.search import find_rules

# The features start with these two columns; the terms follow.
_PATTERN, _BAR, _TERMS = 0, 1, slice(2, None)
_ROTATIONS = 20


@dataclass(frozen=True)
class Regularities:
    """One fit: a set of rules for each pattern that had enough objects."""

    term_names: list[str]
    by_pattern: dict[int, RuleSet]
    training: tuple[pd.DataFrame, pd.Series]

    @property
    def count(self) -> int:
        return sum(len(rule_set.rules) for rule_set in self.by_pattern.values())


class MMDR(Model):
    """Rules that compare two weeks, after Kovalerchuk and Vityaev. Add your own `terms`.

    Example:
        from feeds import load_market
        from signals import MMDR
        targets = MMDR(max_depth=2).generate(load_market("MSFT", end="2002").bars())
    """

    train_bars: int | None = Field(1500, ge=2, description="the training window grows to this")
    horizon: int = Field(5, ge=1, description="bars ahead that the target's change spans")
    trend_bars: int = Field(
        20, ge=0, description="adds the changes over this many bars and half as many; 0 for none"
    )
    max_depth: int = Field(4, ge=1, le=6, description="most comparisons in a rule")
    max_parents: int | None = Field(
        15, ge=1, description="rules of each length that are specialised further; None for all"
    )
    significance: float = Field(
        0.05, ge=1e-12, le=0.5, description="one-sided level that every premise must pass"
    )
    min_probability: float = Field(0.55, ge=0.5, le=1, description="weaker rules are not used")
    min_objects: int = Field(30, ge=3, description="fewest distinct objects behind a rule")
    max_objects: int = Field(
        1000, ge=3, le=5000, description="the latest objects of a pattern that are paired"
    )
    confidence: float = Field(
        0.7, ge=0.5, le=1, description="quantile of the bounds that makes the interval"
    )
    agreement: float = Field(
        0.6, gt=0.5, le=1, description="share of the votes that a sign needs, or it declines"
    )

    label_lookback: ClassVar[int | None] = 0

    @model_validator(mode="after")
    def _can_find_rules(self) -> Self:
        if self.max_objects < self.min_objects:
            raise ValueError(f"max_objects must be at least min_objects ({self.min_objects}).")
        spread = self.min_objects * DAYS * math.ceil(self.horizon / DAYS)
        check_window(self, spread + self.horizon - self.min_labels, "min_objects or horizon")
        return self

    def most_rows(self) -> int | None:
        return min(DAYS * self.max_objects, self.max_rows or math.inf) if self.pooled else None  # type: ignore[return-value]

    def pool_labels(self, labels: pd.Series) -> pd.Series:
        return beside_the_others(labels)

    def terms(self, bars: pd.DataFrame) -> pd.DataFrame:
        """What rules may compare, one column each. Row t may use bars up to t."""
        spans = sorted({self.trend_bars // 2, self.trend_bars} - {0})
        trends = {f"{span}-bar change": past_return(bars.close, span) for span in spans}
        return week_terms(bars.close).assign(**trends)

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        terms = pd.DataFrame(self.terms(bars))
        numeric = all(map(pd.api.types.is_numeric_dtype, terms.dtypes))
        if not (numeric and terms.shape[1] and terms.index.equals(bars.index)):
            raise InputError(
                f"{type(self).__name__}.terms must return columns of numbers or bools, "
                "with the index of `bars`."
            )
        columns = [patterns_of(bars.index), np.arange(len(bars)), terms.to_numpy(float)]
        return pd.DataFrame(np.column_stack(columns), bars.index, ["pattern", "bar", *terms])

    def label(self, bars: pd.DataFrame) -> pd.Series:
        return forward_return(bars.close, self.horizon)

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Regularities:
        by_pattern = {}
        for pattern, terms, targets in self._objects(X, y, self.min_objects):
            rules = find_rules(
                terms,
                targets,
                max_depth=self.max_depth,
                significance=self.significance,
                min_objects=self.min_objects,
                min_probability=self.min_probability,
                max_parents=self.max_parents,
            )
            by_pattern[pattern] = RuleSet(terms, targets, rules)
        return Regularities(list(map(str, X.columns.tolist()[_TERMS])), by_pattern, (X, y))

    def decide(self, fitted: Regularities, X: pd.DataFrame) -> np.ndarray:
        return self._signs(self._bounds(fitted, X))

    def forecast(self, fitted: Regularities, X: pd.DataFrame) -> pd.DataFrame:
        """For each row: the interval, the votes, the sign, and why it declined if it did."""
        bounds = self._bounds(fitted, X)
        signs = self._signs(bounds)
        refusals = {
            "too few past weeks had these weekdays": ~X.iloc[:, _PATTERN].isin(fitted.by_pattern),
            "no rule fires": np.isinf(bounds.lower) & np.isinf(bounds.upper),
            "the bounds contradict each other": bounds.lower > bounds.upper,
            "the sign is unclear": signs == 0,
        }
        declined = np.select(list(refusals.values()), list(refusals), "")
        return pd.DataFrame(bounds._asdict() | {"sign": signs, "declined": declined}, X.index)

    def rules_by_chance(self, fitted: Regularities) -> np.ndarray:
        """How many rules the same search finds, 20 times over, with targets from the wrong dates.

        The targets are rotated, not shuffled, so neighbouring days still share most of theirs.
        """
        X, y = fitted.training
        shifts = (len(y) * np.linspace(0.2, 0.8, _ROTATIONS)).astype(int)
        fits = (self.fit(X, y.take(np.roll(np.arange(len(y)), shift))) for shift in shifts)
        return np.array([fit.count for fit in fits])

    def explain(self, fitted: Regularities) -> str:
        if not fitted.by_pattern:
            return f"No pattern had {self.min_objects} objects to compare. Train on more bars."
        chance = self.rules_by_chance(fitted)
        return wording.describe_fit(fitted.by_pattern, fitted.term_names, chance, self.horizon)

    def assess(self, fitted: Regularities, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
        """A row for the forecasts, then one for each rule.

        Afterwards, both objects of a pair are new: with one from training, chance rules hold up.
        """
        rows = [wording.forecast_row(self.forecast(fitted, X), y.to_numpy())]
        later = {pattern: Pairs(*objects) for pattern, *objects in self._objects(X, y, 2)}
        for pattern, rule_set in fitted.by_pattern.items():
            rows += (
                wording.rule_row(pattern, rule, fitted.term_names, later.get(pattern))
                for rule in rule_set.rules
            )
        return pd.DataFrame(rows, columns=wording.COLUMNS)

    def summarise(self, assessments: pd.DataFrame) -> str:
        return wording.summary(assessments)

    def reason(self, fitted: Regularities, row: pd.DataFrame) -> str:
        said = wording.describe_forecast(self.forecast(fitted, row).iloc[-1], self.horizon)
        pattern = int(row.to_numpy()[-1, _PATTERN])
        if not (rules := getattr(fitted.by_pattern.get(pattern), "rules", None)):
            return said
        surest = min(rules, key=lambda rule: rule.p_value)
        return (
            f"{said}. Its surest rule: {wording.in_plain_words(pattern, surest, fitted.term_names)}"
        )

    def _objects(
        self, X: pd.DataFrame, y: pd.Series, at_least: int
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each pattern with its objects' terms and targets, in rising order of target."""
        values, targets = X.to_numpy(), y.to_numpy(float)
        patterns, counts = np.unique(values[:, _PATTERN], return_counts=True)
        for pattern in patterns[counts >= at_least]:
            rows = np.flatnonzero(values[:, _PATTERN] == pattern)
            if X.index.is_unique:  # pooled rows are a sample, in which few overlap
                rows = rows[spaced(values[rows, _BAR], self.horizon)]
            rows = rows[-self.max_objects :]
            if len(rows) >= at_least:
                rows = rows[np.argsort(targets[rows], kind="stable")]
                yield int(pattern), values[rows, _TERMS], targets[rows]

    def _bounds(self, fitted: Regularities, X: pd.DataFrame) -> Bounds:
        values, bounds = X.to_numpy(), Bounds.open(len(X))
        for pattern, rule_set in fitted.by_pattern.items():
            rows = np.flatnonzero(values[:, _PATTERN] == pattern)
            bounds[:, rows] = rule_set.bounds(values[rows, _TERMS], self.confidence)
        return Bounds(*bounds)

    def _signs(self, bounds: Bounds) -> np.ndarray:
        """A lower bound above 0 votes for a rise, an upper bound below 0 for a fall.

        The interval itself nearly always spans 0, even where the rules are strong.
        """
        votes = np.maximum(bounds.for_rise + bounds.for_fall, 1)
        rise, fall = (side / votes >= self.agreement for side in (bounds.for_rise, bounds.for_fall))
        return np.where(bounds.lower <= bounds.upper, rise.astype(float) - fall, 0.0)
