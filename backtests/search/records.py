"""What the result.json of a sweep and of a comparison hold beyond the parts of a run's."""

from typing import Any

from backtests.records import Metrics, Number, Period, Record


class Pick(Record):
    """The combination in force from the close of `date`, and its objective up to then."""

    date: str
    params: dict[str, Any]
    objective: Number
    total_return: Number  # of the account, until the next pick
    buy_and_hold: Number


class Combination(Record):
    params: dict[str, Any]
    window: Period
    metrics: Metrics
    buy_and_hold: Metrics


class SearchRecord(Record):
    """The key `search` in a sweep's result.json. Nothing here but `holdout` saw the held-out bars."""

    objective: str
    axes: dict[str, list[Any]]
    where: str | None
    grid_size: int
    combinations: int  # that were run
    signals: int  # distinct ones among them
    ruled_out: int  # by `where`
    invalid: int
    window: Period  # that all combinations share
    stretch_bars: int
    picks: list[Pick]
    best: Combination  # in hindsight
    holdout: Combination | None  # the best, on the held-out bars alone
    deflated_sharpe: Number
    overfitting_probability: Number = None
    spa_p_value: Number = None
