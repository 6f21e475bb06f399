"""The two-layer bias decision tree, after Wang and Chan (2006)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from pydantic import Field

from signals import indicators
from signals.models.labels import (
    ForwardModel,
    bar_numbers,
    forward_return,
    purged_folds,
    purged_split,
)
from signals.models.scorecard import HitCount, mean_return, percent, pooled, score, score_leaves
from signals.models.trees import STAY_OUT, BinnedFeatures, Tree

_FIRST_LAYER = f"layer 1's chance{indicators.PERCENT}"
_BUYS, _ANY_BAR = "both layers pass", "any bar"
_NO_CASES = HitCount(0, 0)
_LEAF_SHARE = 0.25  # returns are so noisy that smaller leaves are mostly chance
_TUNING_GRID = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)
_TUNING_SHARE = 0.3
_TUNING_BUYS = 30


class LayerClassifier(Protocol):
    def probability(self, X: np.ndarray) -> np.ndarray:
        """Each row's posterior chance of the favourable class."""


# Fits a node on the chosen rows of one training set.
LayerLearner = Callable[[np.ndarray], LayerClassifier]


@dataclass(frozen=True, eq=False)
class GaussianNode:
    """Bayes' rule with a normal density for each class, on standardised features."""

    names: tuple[str, ...]
    centre: np.ndarray
    scale: np.ndarray
    prior: float
    densities: Any  # None if a class had too few rows to estimate one; the prior then stands

    @classmethod
    def fit(
        cls, X: np.ndarray, y: np.ndarray, names: Sequence[str], shrinkage: float
    ) -> "GaussianNode":
        from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

        centre, scale, hits = X.mean(axis=0), X.std(axis=0), int(y.sum())
        scale[scale < 1e-9] = np.inf  # a feature that never varied says nothing
        densities = None
        if min(hits, len(y) - hits) > X.shape[1]:
            densities = QuadraticDiscriminantAnalysis(reg_param=shrinkage, tol=0.0)
            densities.fit((X - centre) / scale, y)
        return cls(tuple(names), centre, scale, (hits + 1) / (len(y) + 2), densities)

    def probability(self, X: np.ndarray) -> np.ndarray:
        if self.densities is None or not len(X):
            return np.full(len(X), self.prior)
        return self.densities.predict_proba((X - self.centre) / self.scale)[:, 1]

    def describe(self, yes: str) -> list[str]:
        """The class means of the features that differ most between the classes."""
        if self.densities is None:
            return [f"Too few cases of one class to tell them apart: {yes} {self.prior:.0%}."]
        lines = []
        means = self.densities.means_
        for column in np.argsort(-np.abs(means[1] - means[0]), kind="stable")[:4]:
            if np.isfinite(scale := self.scale[column]):
                name, unit = indicators.name_and_unit(self.names[column])
                low, high = self.centre[column] + scale * means[:, column]
                lines.append(
                    f"{name} averaged {high:.3g}{unit} where it {yes}, "
                    f"and {low:.3g}{unit} where it did not"
                )
        return lines


@dataclass(frozen=True, eq=False)
class BiasFit:
    """Two nodes in series. A layer is None where the window gave it nothing to learn from."""

    up: LayerClassifier | None
    buy: LayerClassifier | None
    up_threshold: float
    buy_threshold: float
    min_gain: float
    bought: HitCount = _NO_CASES  # training bars that both layers pass, and how many then rose
    overall: HitCount = _NO_CASES

    def chances(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's posterior in layer 1 and in layer 2."""
        nothing = np.zeros(len(X))
        up = nothing if self.up is None else self.up.probability(X)
        return up, nothing if self.buy is None else self.buy.probability(_with_chance(X, up))

    def buys(self, X: np.ndarray) -> np.ndarray:
        up, buy = self.chances(X)
        return (up >= self.up_threshold) & (buy >= self.buy_threshold) & (self.up is not None)


class BiasTree(ForwardModel):
    """Layer 1 picks the bars likely to rise; layer 2 keeps those likely to rise by enough.

    The bias is in the thresholds: a layer says yes only when its posterior reaches one, which
    above 0.5 trades missed rises for fewer bad purchases.

    Example:
        from feeds import load_market
        from signals import BiasTree
        targets = BiasTree(up_threshold=0.6).generate(load_market("MSFT", end="2002").bars())
    """

    train_bars: int | None = Field(2500, ge=2, description="the training window grows to this")
    max_rows: int | None = Field(
        60_000, ge=20, description="a pooled fit samples this many at most"
    )
    horizon: int = Field(5, ge=1, description="bars over which a rise is measured")
    min_gain: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="return that layer 2 asks for; by default a quarter of a standard deviation",
    )
    up_threshold: float | None = Field(
        None, ge=0, le=1, description="chance of a rise to pass layer 1; by default any bar's"
    )
    buy_threshold: float | None = Field(
        None, ge=0, le=1, description="chance of min_gain to pass layer 2; by default any bar's"
    )
    tune: bool = Field(False, description="choose both thresholds on the window's latest bars")
    node: Literal["tree", "gaussian"] = Field("tree", description="the classifier in each layer")
    max_depth: int = Field(2, ge=1, le=30, description="most conditions in a tree's rule")
    min_leaf: int | None = Field(
        None, ge=1, description="fewest bars behind a tree's rule; by default a quarter of all"
    )
    shrinkage: float = Field(0.3, gt=0, le=1, description="a Gaussian node's regularisation")
    folds: int = Field(3, ge=2, le=20, description="purged folds that pick layer 2's training bars")

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        close = bars["close"]
        fractions = [indicators.average_gap(close, window) for window in (5, 10, 20, 60)]
        fractions += [indicators.past_return(close, window) for window in (5, 20)]
        return indicators.table(
            *map(indicators.in_percent, fractions),
            indicators.rsi(close, 14),
            indicators.stochastic(bars, 9),
            indicators.volume_ratio(bars["volume"], 20),
        )

    def label(self, bars: pd.DataFrame) -> pd.Series:
        return forward_return(bars["close"], self.horizon)

    def learner(self, X: np.ndarray, y: np.ndarray, names: Sequence[str]) -> LayerLearner:
        """A function that fits a node on chosen rows. Override it to use another classifier."""
        if self.node == "gaussian":
            return lambda rows: GaussianNode.fit(X[rows], y[rows], names, self.shrinkage)
        grid = BinnedFeatures.of(X, names)
        return lambda rows: grid.grow(
            y,
            rows,
            max_depth=self.max_depth,
            min_leaf=self.min_leaf or max(self.min_labels, round(_LEAF_SHARE * len(y[rows]))),
            criterion="gini",
            seed=self.seed,
        )

    def fit(self, X: pd.DataFrame, y: pd.Series) -> BiasFit:
        values, returns, names = X.to_numpy(float), y.to_numpy(float), X.columns.tolist()
        thresholds: tuple[float | None, float | None] = self.up_threshold, self.buy_threshold
        bars = bar_numbers(X.index)
        if self.tune:
            thresholds = self._tuned_thresholds(values, returns, bars, names) or thresholds
        fitted = self._fit_layers(values, returns, bars, names, *thresholds)
        rose = returns > 0
        return replace(
            fitted, bought=HitCount.of(rose[fitted.buys(values)]), overall=HitCount.of(rose)
        )

    def decide(self, fitted: BiasFit, X: pd.DataFrame) -> np.ndarray:
        return fitted.buys(X.to_numpy(float))

    def explain(self, fitted: BiasFit) -> str:
        if fitted.up is None:
            return "Prices only rose, or never rose, in the training window: nothing to learn."
        lines = [
            f"Layer 1: is the close higher {self.horizon} bars later? "
            f"Pass at a chance of {fitted.up_threshold:.0%} or more.",
            *_describe(fitted.up, fitted.up_threshold, "pass", "rose"),
            f"Layer 2, for bars that pass: is it more than {percent(fitted.min_gain)} higher? "
            f"Buy at a chance of {fitted.buy_threshold:.0%} or more.",
        ]
        if fitted.buy is None:
            lines.append("Layer 1 passed too few bars out of fold for layer 2 to learn from.")
        else:
            lines += _describe(fitted.buy, fitted.buy_threshold, "buy", "gained that much")
        return "\n".join(lines)

    def reason(self, fitted: BiasFit, row: pd.DataFrame) -> str:
        if fitted.up is None:
            return self.explain(fitted)
        values = row.to_numpy(float)
        up, _ = fitted.chances(values)
        first = "Layer 1: " + _reason(fitted.up, values, fitted.up_threshold, "pass", "rose")
        if up[0] < fitted.up_threshold:
            return first
        if fitted.buy is None:
            return f"{first}. Layer 2 had too few bars to learn from."
        outcome = f"gained over {percent(fitted.min_gain)}"
        second = _reason(fitted.buy, _with_chance(values, up), fitted.buy_threshold, "buy", outcome)
        return f"{first}. Layer 2: {second}"

    def assess(self, fitted: BiasFit, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
        """A hit is a rise, except in layer 2's rules, where it is a gain above `min_gain`."""
        values, returns = X.to_numpy(float), y.to_numpy(float)
        rows = [
            score(_BUYS, "buy", fitted.bought, returns[fitted.buys(values)]),
            score(_ANY_BAR, "baseline", fitted.overall, returns),
        ]
        if isinstance(fitted.up, Tree):
            leaves = score_leaves(fitted.up, fitted.up_threshold, "pass", values, returns, 0.0)
            rows += [row | {"says": f"layer 1: {row['says']}"} for row in leaves]
        if isinstance(fitted.buy, Tree):
            up, _ = fitted.chances(values)
            passed = up >= fitted.up_threshold
            later = _with_chance(values, up)[passed], returns[passed], fitted.min_gain
            leaves = score_leaves(fitted.buy, fitted.buy_threshold, "buy", *later)
            rows += [row | {"says": f"layer 2: {row['says']}"} for row in leaves]
        return pd.DataFrame(rows)

    def summarise(self, assessments: pd.DataFrame) -> str:
        buys, bars = (assessments[assessments["rule"] == rule] for rule in (_BUYS, _ANY_BAR))
        if not pooled(buys, "later").cases:
            return "The two layers passed none of the bars that followed their fits."
        return (
            f"On the bars that followed each fit, the close was higher {self.horizon} bars later "
            f"after {pooled(buys, 'later')} buy signals ({pooled(buys, 'training').rate:.0%} in "
            f"training), and after {pooled(bars, 'later')} bars in all. The mean return was "
            f"{mean_return(buys):+.2%} after a buy signal and {mean_return(bars):+.2%} after any "
            "bar, before costs. Neighbouring bars share most of their outcome, so these counts "
            "overstate the evidence."
        )

    def _fit_layers(
        self,
        X: np.ndarray,
        returns: np.ndarray,
        bars: np.ndarray,
        names: list[str],
        up_threshold: float | None,
        buy_threshold: float | None,
    ) -> BiasFit:
        min_gain = float(returns.std() / 4) if self.min_gain is None else self.min_gain
        rose = returns > 0
        if up_threshold is None:
            up_threshold = float(rose.mean())
        if buy_threshold is None:
            buy_threshold = float((returns > min_gain).mean())
        if rose.all() or not rose.any():
            return BiasFit(None, None, up_threshold, buy_threshold, min_gain)
        learn_up = self.learner(X, rose, names)
        # Layer 2 must meet layer 1's real mistakes, which in-sample posteriors would hide.
        out_of_fold = np.full(len(X), np.nan)
        for training, held_out in purged_folds(bars, self.folds, self.horizon):
            if len(training) >= self.min_labels:
                out_of_fold[held_out] = learn_up(training).probability(X[held_out])
        passed = out_of_fold >= up_threshold
        buy = None
        if passed.sum() >= self.min_labels:
            inputs, gained = _with_chance(X, out_of_fold)[passed], returns[passed] > min_gain
            buy = self.learner(inputs, gained, [*names, _FIRST_LAYER])(np.arange(len(gained)))
        return BiasFit(learn_up(np.arange(len(X))), buy, up_threshold, buy_threshold, min_gain)

    def _tuned_thresholds(
        self, X: np.ndarray, returns: np.ndarray, bars: np.ndarray, names: list[str]
    ) -> tuple[float, float] | None:
        """The pair with the best purchase accuracy on the latest rows, if any buys enough."""
        end, split = purged_split(bars, _TUNING_SHARE, self.horizon)
        if end < self.min_labels:
            return None
        lowest = _TUNING_GRID[0]
        up, buy = self._fit_layers(
            X[:end], returns[:end], bars[:end], names, lowest, lowest
        ).chances(X[split:])
        rose = returns[split:] > 0
        accuracy = {
            (first, second): rose[bought].mean()
            for first, second in product(_TUNING_GRID, repeat=2)
            if (bought := (up >= first) & (buy >= second)).sum() >= _TUNING_BUYS
        }
        return max(accuracy, key=accuracy.__getitem__, default=None)


def _with_chance(X: np.ndarray, chance: np.ndarray) -> np.ndarray:
    return np.column_stack([X, 100 * chance])


def _describe(node: LayerClassifier, threshold: float, yes: str, outcome: str) -> list[str]:
    if isinstance(node, Tree):
        return list(node.sentences(threshold, yes, outcome).values())
    return node.describe(outcome) if isinstance(node, GaussianNode) else []


def _reason(
    node: LayerClassifier, row: np.ndarray, threshold: float, yes: str, outcome: str
) -> str:
    if isinstance(node, Tree):
        return node.sentences(threshold, yes, outcome)[node.leaves_of(row)[0]]
    chance = node.probability(row)[0]
    says = yes if chance >= threshold else STAY_OUT
    return f"a chance of {chance:.0%} where {threshold:.0%} is needed -> {says}"
