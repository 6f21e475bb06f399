"""The options of a run, declared once for Python keywords, command-line flags and the record."""

from pathlib import Path
from typing import Any, Literal

from feeds.settings import DataOptions, Options, option
from strategies.core.trading.costs import Costs

Objective = Literal["sharpe", "sortino", "calmar", "cagr", "total_return", "max_drawdown"]
_VALUES = "Values to try: fast=5:50:5 (both ends count) or slow=100,200. One value fixes it."
_OBJECTIVE = "What to maximise: sharpe, sortino, calmar, cagr, total_return or max_drawdown."
_STRETCH = "Bars between picks of the walk-forward choice: 126, or fewer for weekly bars."


class AccountSettings(Costs, DataOptions):
    """The prices, and the terms of an account."""

    cash: float = option(100_000.0, "Starting cash.", gt=0, le=1e15)
    cash_rate: Any = option(0.0, "Yearly interest on cash, and for Sharpe: 0.03.", "R|FILE")
    contribute: Any = option(None, "Deposits, or withdrawals if negative: 1000/month.", "X/PERIOD")


class SignalSettings(AccountSettings):
    params: Any = option((), "Set a strategy's parameter.", "K=V...")


class Repeats(Options):
    seed: int = option(0, "Seed for models, baselines and reruns.", "N", ge=0, lt=2**32)
    reruns: int = option(199, "The most reruns in the luck test.", "N", ge=19, le=100_000)
    jobs: int | None = option(None, "Cores to use; all by default.", "N", ge=1, le=1024)
    scheduler: str | None = option(None, "Rerun on this Dask cluster.", "ADDRESS")


class DiscoverySettings(Repeats, AccountSettings):
    reruns: int = option(99, "The most mirrored markets to search.", "N", ge=19, le=100_000)
    holdout: Any = option(None, "Hide the bars from this date on; the last 30% by default.", "DATE")
    depth: int = option(3, "The most conditions in a rule.", "N", ge=1, le=20)
    features: Any = option(None, "Add those of its function features(bars).", "FILE.py")


class Settings(Repeats, SignalSettings):
    benchmark: Any = option(None, "Also compare with holding this.", "T|FILE")
    factors: Any = option(None, "Regress the result on these factor returns.", "FILE")
    sizer: Any = option(None, "For a backtrader class: percent:95, FILE.py:Class.", "SIZER")
    also_interval: Any = option((), "For a backtrader class: a slower feed too.", "BAR[,BAR]")
    quick: bool = option(False, "Skip the luck test and the HTML report.")
    engine: Literal["backtrader", "compiled"] | None = option(None, "backtrader or compiled.", "E")

    def names_beside_the_prices(self) -> set[str]:
        name = Path(self.benchmark).name if isinstance(self.benchmark, str | Path) else ""
        return {name.upper(), name.upper().rpartition(".")[0]} - {""}


class SweepSettings(Settings):
    params: Any = option((), _VALUES, "K=VALUES...")
    samples: int | None = option(None, "Try this many combinations, at random.", "N", ge=2)
    objective: Objective = option("sharpe", _OBJECTIVE, "NAME")
    where: str | None = option(None, 'Keep combinations such as "fast<slow".', "TEST")
    holdout: Any = option(None, "Hide the bars from this date on from the search.", "DATE")
    stretch_bars: int | None = option(None, _STRETCH, "N", ge=2)
