"""The search of `discover`, repeated walk-forward."""

from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from signals import features as library
from signals import indicators
from signals.mining.rules.conditions import Condition, stepped
from signals.mining.rules.screen import (
    MOST_DEPTH,
    Found,
    SteppedRows,
    feature_sets,
    rule_count,
    screen,
)
from signals.models.labels import ForwardModel
from signals.models.scorecard import HitCount, mean_return, pooled, score

# One of each kind, the most usual first. A search that cannot afford all the library takes these.
CORE_FEATURES = (
    "return_1", "return_5", "return_20", "volume_ratio_20", "volatility_20", "average_gap_200",
    "return_60", "rsi_2", "close_in_range", "night_1", "from_high_250", "momentum_250",
    "range_ratio_20", "volatility_ratio_120", "rsi_14", "average_gap_20", "return_3", "return_10",
    "day_1", "stochastic_20", "volatility_60", "volume_trend_120", "skew_60", "money_flow_20",
)  # fmt: skip
MOST_GAIN = 4.0  # in standard deviations, so that no rule rests on one wild bar
_VOLATILITY_BARS = 20


class MinedRules(NamedTuple):
    rules: list[Found]
    searched: int
    training: list[HitCount]


def in_words(rule: Found) -> str:
    bars = f"{rule.horizon} bar" + "s" * (rule.horizon > 1)
    when = " and ".join(map(str, rule.conditions))
    return f"{'Buy' if rule.side > 0 else 'Sell short'} for {bars} when {when}"


class RuleMiner(ForwardModel):
    """Searches every rule of a few conditions on the past, and trades the best of them.

    Example:
        from feeds import load_market
        from signals import RuleMiner
        targets = RuleMiner().generate(load_market("MSFT", end="2003").bars())
    """

    min_train_bars: int = Field(750, ge=2, description="bars before the first fit")
    train_bars: int | None = Field(None, ge=2, description="the training window grows to this")
    refit_bars: int = Field(250, ge=1, description="bars between fits")
    horizon: int = Field(5, ge=1, description="bars over which a rule's gain is measured")
    depth: int = Field(2, ge=1, le=MOST_DEPTH, description="most conditions in a rule")
    rules: int = Field(5, ge=1, le=100, description="the best rules, which vote")

    label_lookback: ClassVar[int | None] = _VOLATILITY_BARS

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        return library.of(bars, [*CORE_FEATURES, "weekday"])

    def label(self, bars: pd.DataFrame) -> pd.Series:
        """From the next open, in units of one bar's recent volatility."""
        opens, risk = bars["open"], indicators.volatility(bars["close"], _VOLATILITY_BARS)
        return (opens.shift(-1 - self.horizon) / opens.shift(-1) - 1) / risk.where(risk > 0)

    def fit(self, X: pd.DataFrame, y: pd.Series) -> MinedRules:
        gains, most = y.to_numpy(float), MOST_GAIN * self.horizon**0.5
        gains = np.clip(gains - np.median(gains), -most, most)
        every = np.ones(len(X), bool)
        parts = [one for n in X for one in stepped(str(n), X[n].to_numpy(float), every)]
        steps, conditions = [one.steps for one in parts], [one.conditions for one in parts]
        cells = SteppedRows(
            np.array(steps), conditions, (gains - gains.mean())[:, None], (self.horizon,)
        )
        sets = feature_sets(len(steps), self.depth, len(steps))
        # There are so many more long rules that their best score higher by luck alone.
        luck = {
            length: np.sqrt(
                2 * np.log(max(rule_count(cells, sets[(sets < len(steps)).sum(1) == length]), 2))
            )
            for length in range(1, self.depth + 1)
        }
        found = screen(cells, sets, self.rules)
        best = sorted(found, key=lambda rule: luck[len(rule.conditions)] - rule.score)[: self.rules]
        hits = [HitCount.of(rule.side * y.to_numpy()[_fires(rule, X)] > 0) for rule in best]
        return MinedRules(best, rule_count(cells, sets), hits)

    def decide(self, fitted: MinedRules, X: pd.DataFrame) -> np.ndarray:
        return np.sign(
            sum((rule.side * _fires(rule, X) for rule in fitted.rules), np.zeros(len(X)))
        )

    def explain(self, fitted: MinedRules) -> str:
        lines = (
            f"{in_words(rule)}: right in {hits} cases, t = {rule.score:.1f}"
            for rule, hits in zip(fitted.rules, fitted.training, strict=True)
        )
        return "\n".join([f"The best of {fitted.searched:,} rules vote.", *lines])

    def reason(self, fitted: MinedRules, row: pd.DataFrame) -> str:
        fired = [in_words(rule) for rule in fitted.rules if _fires(rule, row)[0]]
        return "; ".join(fired) or "no rule fires"

    def assess(self, fitted: MinedRules, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
        """A hit is a move the rule's way. Its mean return is in units of one bar's volatility."""
        return pd.DataFrame(
            score(
                in_words(rule),
                "buy" if rule.side > 0 else "sell",
                hits,
                rule.side * y.to_numpy()[_fires(rule, X)],
            )
            for rule, hits in zip(fitted.rules, fitted.training, strict=True)
        )

    def summarise(self, assessments: pd.DataFrame) -> str | None:
        if not (later := pooled(assessments, "later")).cases:
            return None
        return (
            f"On the bars that followed each fit, its rules were right in {later} cases, against "
            f"{pooled(assessments, 'training').rate:.0%} in training, and gained "
            f"{mean_return(assessments):+.2f} of one bar's volatility on average, before costs."
        )


def _fires(rule: Found, X: pd.DataFrame) -> np.ndarray:
    return np.logical_and.reduce(
        [_holds(one, X[one.feature].to_numpy()) for one in rule.conditions]
    )


def _holds(condition: Condition, values: np.ndarray) -> np.ndarray:
    compare = {"<=": np.less_equal, ">": np.greater, "==": np.equal}[condition.sign]
    return compare(values, condition.level)
