"""A discovery's result.json."""

from typing import Any

from pydantic import Field

from backtests.core.records import (
    FORMAT,
    Charges,
    Data,
    Doubt,
    Metrics,
    Number,
    Origin,
    Period,
    RandomBaseline,
    Record,
    Verdict,
)


class Holdout(Record):
    """The rule's file, traded once on the bars that the search never saw."""

    window: Period
    metrics: Metrics
    buy_and_hold: Metrics
    random_purchase: RandomBaseline


class MinedRule(Record):
    text: str
    features: list[str]
    side: str
    horizon: int
    p_adjusted: float  # how often a mirror's best rule led by as much
    verdict: Verdict
    doubts: list[Doubt]
    score: float  # a t-statistic, after costs
    lead: float  # over the usual best score of its length
    trades: int
    mean_gain: float  # of a trade in the search, after costs and beyond the market's
    holdout: Holdout
    file: str


class DiscoveryRecord(Record):
    format: int = FORMAT
    kind: str = "discovery"
    strategy: str = "discover"
    verdict: Verdict
    verdict_text: str
    doubts: list[Doubt] = Field(default_factory=list)
    rules_searched: int
    survivors: int
    rules: list[MinedRule]
    features: int
    deep_features: int  # those that rules of three conditions drew on
    mirror_leads: list[float]  # of each mirror's best rule
    needed_score: Number  # by a rule of two conditions
    detectable_gain: Number  # a bar, by such a rule that is held a tenth of the time
    params: dict[str, Any]
    costs: Charges
    seed: int
    versions: dict[str, str]
    data: Data
    window: Period  # that was searched
    notes: list[str]
    origin: Origin
    run_command: str | None  # that runs the first rule
    sources: dict[str, str] = Field(exclude=True)  # the text of each file under rules/
