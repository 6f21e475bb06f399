"""What the result.json of a sweep and of a comparison hold beyond the parts of a run's."""

from typing import Any

from backtests.core.records import (
    FORMAT,
    Charges,
    Data,
    Doubt,
    Luck,
    Metrics,
    Number,
    Origin,
    Period,
    RandomBaseline,
    Record,
    Tuning,
    Verdict,
)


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
    """The key `search` in a sweep's result.json. Held-out bars inform no choice or ranking."""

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


class CellRecord(Record):
    """One strategy on one ticker. One that failed has an `error`, and no figures."""

    strategy: str
    ticker: str
    error: str | None = None
    folder: str | None = None  # of its own run, inside the comparison's
    verdict: Verdict | None = None
    verdict_text: str | None = None
    doubts: list[Doubt] = []  # noqa: RUF012
    params: dict[str, Any] | None = None
    data: Data | None = None
    window: Period | None = None
    metrics: Metrics | None = None
    buy_and_hold: Metrics | None = None
    random_purchase: RandomBaseline | None = None
    luck: Luck | None = None
    tuning: Tuning | None = None

    def row(self) -> dict[str, Any]:
        """Its line of compare.csv."""

        def fields(record: Record | None, *names: str) -> dict[str, Any]:
            return {name: record and record[name] for name in names}

        return {
            **fields(self, "strategy", "ticker"),
            **fields(self.window, "start", "end"),
            **fields(self.metrics, "total_return", "cagr", "sharpe", "max_drawdown", "trades"),
            "buy_and_hold_return": self.buy_and_hold and self.buy_and_hold.total_return,
            "random_percentile": self.random_purchase and self.random_purchase.percentile,
            **fields(self.luck, "p_value", "p_adjusted"),
            **fields(self, "verdict", "error"),
        }


class ComparisonRecord(Record):
    """A comparison's result.json. `verdict` is the best among its cells."""

    format: int = FORMAT
    kind: str = "compare"
    strategies: list[str]
    tickers: list[str]
    verdict: Verdict
    verdict_text: str
    cells: list[CellRecord]
    reruns: int  # the cap for each cell
    costs: Charges
    seed: int
    versions: dict[str, str]
    origin: Origin
