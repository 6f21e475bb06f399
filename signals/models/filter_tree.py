"""A filter rule whose buying points a decision tree screens, after Wu, Lin and Lin (2006)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from signals import indicators
from signals.models.filter_rule import Filter
from signals.models.filter_variables import outside_variables, price_variables, usable_cases
from signals.models.labels import ForwardModel
from signals.models.scorecard import HitCount, mean_return, percent, pooled, score, score_leaves
from signals.models.trees import BinnedFeatures, Tree

# The features start with these columns, which steer the model and are hidden from the tree.
_STEERING = ("filter is long", "buying point", "training point", "outside variables")
_LONG, _BUYING_POINT, _TRAINING_POINT, _OUTSIDE = range(len(_STEERING))
_POOLED_SCALES = (0.25, 0.5, 1.5, 2.0)
_MOST_LEAVES = 10
_DOUBT = 1.645  # standard errors by which a leaf must miss break-even to overrule the filter
_TAKEN, _ALL = "buying points taken", "all buying points"


@dataclass(frozen=True, eq=False)
class Screen:
    """A tree over some of the feature columns, and the chance at which its leaves say buy."""

    tree: Tree
    columns: np.ndarray
    threshold: float


@dataclass(frozen=True, eq=False)
class FilterFit:
    screen: Screen | None  # None where the window gave the tree nothing to learn from
    filter_size: float
    outside_variables: bool
    taken: HitCount  # the traded filter's buying points in training, and how many were effective
    offered: HitCount


class FilterTree(Filter, ForwardModel):
    """Takes a buying point of the filter rule only if a tree expects the trade to gain.

    The filter runs on whatever the tree says, so every trade is one of `FilterRule`'s. The tree
    sees the outside series `bars["NAME.column"]` if there are any, and else prices alone.

    Example:
        from feeds import load_market
        from signals import FilterTree
        targets = FilterTree(threshold=0.5).generate(load_market("MSFT", end="2002").bars())
    """

    train_bars: int | None = Field(2500, ge=2, description="the training window grows to this")
    min_gain: float = Field(
        0.001, gt=-1, description="return before costs that makes a buying point effective"
    )
    threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description="chance of that to take a point; by default just under break-even",
    )
    max_rows: int | None = Field(None, ge=20, description="a pooled fit samples this many at most")
    pool: bool = Field(False, description="also learn from smaller and larger filters' points")
    with_prices: bool = Field(False, description="keep the price variables beside outside series")
    growth_days: int = Field(
        365,
        ge=1,
        le=36500,
        description="calendar days over which an outside series' growth is taken",
    )
    max_depth: int = Field(4, ge=1, le=30, description="most conditions in a rule")
    min_leaf: int = Field(8, ge=1, description="fewest training trades behind a rule")
    confidence: float = Field(0.25, gt=0, le=0.5, description="C4.5's factor; lower prunes more")

    label_fields: ClassVar[tuple[str, ...]] = ("window", "min_hold_bars")

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        average, sizes = self.average(bars), self.sizes(bars.index)
        held = self.positions(average, sizes)
        training = buying = _entries(held)
        for scale in _POOLED_SCALES if self.pool else ():
            training = training | _entries(self.positions(average, scale * sizes))
        outside = outside_variables(bars, self.growth_days)
        prices = price_variables(bars) if self.with_prices or not outside else []
        steering = (
            pd.Series(values, bars.index, name=name)
            for name, values in zip(_STEERING, (held, buying, training, len(outside)), strict=True)
        )
        return indicators.table(*steering, *outside, *prices)

    def label(self, bars: pd.DataFrame) -> pd.Series:
        """What a purchase on each bar returns when the filter sells it, from open to open."""
        opens = np.append(bars["open"].to_numpy(), [np.nan, np.nan])
        sales = self.sales(self.average(bars), self.sizes(bars.index))
        return pd.Series(opens[sales + 1] / opens[1:-1] - 1, bars.index)

    def fit(self, X: pd.DataFrame, y: pd.Series) -> FilterFit:
        values, returns = X.to_numpy(float), y.to_numpy(float)
        screen = self._fit_screen(values, returns, X.columns.tolist())
        effective, offered = returns > self.min_gain, values[:, _BUYING_POINT] == 1
        counts = HitCount.of(effective[_taken(screen, values)]), HitCount.of(effective[offered])
        size = float(np.median(self.sizes(X.index.unique()[-20:])))
        return FilterFit(screen, size, bool(values[0, _OUTSIDE]), *counts)

    def decide(self, fitted: FilterFit, X: pd.DataFrame) -> np.ndarray:
        values = X.to_numpy(float)
        mid_trade = (values[:, _LONG] == 1) & (values[:, _BUYING_POINT] == 0)
        return np.where(mid_trade, np.nan, _taken(fitted.screen, values))

    def explain(self, fitted: FilterFit) -> str:
        lines = [
            f"The filter proposes a purchase when the {self.window}-bar average is "
            f"{percent(fitted.filter_size)} above its low, and sells when it is as far below its "
            f"high, after {self.min_hold_bars} bars or more."
        ]
        if not fitted.outside_variables:
            lines.append(
                "The tree sees price-only variables. The paper's are outside series, such as "
                "index futures and money supply: give them with --extra."
            )
        elif self.with_prices:
            lines.append("The tree sees the outside series and price variables.")
        else:
            lines.append("The tree sees the outside series alone, as in the paper.")
        if fitted.screen is None:
            lines.append(
                "Every point is taken: the window had too few trades with known variables, or "
                "only one outcome."
            )
        else:
            lines.append(f"A point is taken at a chance of {fitted.screen.threshold:.0%} or more.")
            lines += self._sentences(fitted.screen).values()
        return "\n".join(lines)

    def reason(self, fitted: FilterFit, row: pd.DataFrame) -> str:
        values = row.to_numpy(float)
        if not values[0, _LONG]:
            return "The filter rule is out of the market."
        if not values[0, _BUYING_POINT]:
            return "The filter rule is long, so the decision made at its buying point stands."
        if fitted.screen is None:
            return "A buying point of the filter rule, but the tree had too little to learn from."
        leaf = fitted.screen.tree.leaves_of(values[:, fitted.screen.columns])[0]
        return f"A buying point of the filter rule: {self._sentences(fitted.screen)[leaf]}"

    def assess(self, fitted: FilterFit, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
        """A hit is an effective trade. Rules count pooled points too; the totals do not."""
        values, returns = X.to_numpy(float), y.to_numpy(float)
        offered, taken = values[:, _BUYING_POINT] == 1, _taken(fitted.screen, values)
        rows = [
            score(_TAKEN, "buy", fitted.taken, returns[taken], self.min_gain),
            score(_ALL, "baseline", fitted.offered, returns[offered], self.min_gain),
        ]
        if (screen := fitted.screen) is not None:
            points = values[:, _TRAINING_POINT] == 1
            later = values[points][:, screen.columns], returns[points], self.min_gain
            rows += score_leaves(screen.tree, screen.threshold, "buy", *later)
        return pd.DataFrame(rows)

    def summarise(self, assessments: pd.DataFrame) -> str:
        taken, offered = (assessments[assessments["rule"] == rule] for rule in (_TAKEN, _ALL))
        chosen, everything = pooled(taken, "later"), pooled(offered, "later")
        opening = (
            f"On the bars that followed each fit, the tree took {chosen.cases:,} of the filter's "
            f"{everything.cases:,} completed trades."
        )
        if not chosen.cases:
            return opening
        return (
            f"{opening} Of those taken, {chosen.rate:.0%} gained over {percent(self.min_gain)} "
            f"({pooled(taken, 'training').rate:.0%} in training), against {everything.rate:.0%} "
            f"of all. Their mean return was {mean_return(taken):+.2%}, against "
            f"{mean_return(offered):+.2%}, before costs."
        )

    def _fit_screen(self, X: np.ndarray, returns: np.ndarray, names: list[str]) -> Screen | None:
        own, first = X[:, _BUYING_POINT].sum(), len(_STEERING)
        points = np.flatnonzero(X[:, _TRAINING_POINT])
        rows, columns = usable_cases(X[points, first:], names[first:])
        points, columns = points[rows], columns + first
        excess = returns[points] - self.min_gain
        effective = excess > 0
        if len(points) < 2 * self.min_leaf or not len(columns) or len(set(effective)) == 1:
            return None
        grid = BinnedFeatures.of(X[np.ix_(points, columns)], [names[column] for column in columns])
        least = max(self.min_leaf, len(points) // _MOST_LEAVES)
        tree = grid.grow(effective, max_depth=self.max_depth, min_leaf=least, seed=self.seed)
        # A filter loses often and wins large, so asking for even odds would refuse good trades.
        gain, loss = excess[effective].mean(), -excess[~effective].mean()
        even = loss / (gain + loss) if self.threshold is None else self.threshold
        doubt = _DOUBT * (even * (1 - even) / max(own, 1)) ** 0.5 * (self.threshold is None)
        threshold = max(even - doubt, 0.0)
        return Screen(
            tree.pruned(self.confidence, np.clip(even, 0.01, 0.99)), columns, float(threshold)
        )

    def _sentences(self, screen: Screen) -> dict[int, str]:
        return screen.tree.sentences(
            screen.threshold, "buy", f"gained over {percent(self.min_gain)}"
        )


def _taken(screen: Screen | None, features: np.ndarray) -> np.ndarray:
    """The rows that are buying points and pass the screen."""
    if screen is None:
        return features[:, _BUYING_POINT] == 1
    chances = screen.tree.probability(features[:, screen.columns])
    return (features[:, _BUYING_POINT] == 1) & (chances >= screen.threshold)


def _entries(held: np.ndarray) -> np.ndarray:
    return np.diff(held, prepend=0.0) == 1
