"""The one object that the terminal, the JSON and the HTML all render."""

import os
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import Field, SkipValidation

from backtests.core.records import RunRecord
from backtests.store.folders import RESULT_FILE, json_text, output_folder, write_csv, write_json
from feeds.market import Market
from signals.explanation import Explanation


class Result(RunRecord):
    """The keys of result.json as attributes, and the tables behind them."""

    # Over the window: `strategy`, `buy_and_hold` and, if one was asked for, `benchmark`.
    equity: pd.DataFrame = Field(exclude=True)
    trades: pd.DataFrame = Field(exclude=True)
    # Every bar's target for each ticker; for a plain backtrader strategy, the weight held.
    signals: pd.DataFrame = Field(exclude=True)
    # The random purchases' equity, `low`, `median` and `high`, on a sample of the dates.
    random_band: pd.DataFrame = Field(exclude=True)
    cash_returns: pd.Series = Field(exclude=True)  # what idle cash earned on each bar
    explanations: SkipValidation[list[Explanation]] = Field(exclude=True)
    market: SkipValidation[Market] = Field(exclude=True)
    sheet: Any = Field(default=None, exclude=True)  # the tear sheet, if it was made ahead

    def to_json(self) -> str:
        return json_text(self)

    def save(self, folder: str | os.PathLike[str], report: bool | None = None) -> Path:
        """Write the run folder, whole or not at all. A quick run gets no report unless asked."""
        with output_folder(Path(folder)) as draft:
            self.write_files(draft, report)
        return Path(folder)

    def write_files(self, folder: Path, report: bool | None = None) -> None:
        write_json(self, folder / RESULT_FILE)
        write_csv(self.signals, folder / "signals.csv", index=True)
        write_csv(self.equity[["strategy", "buy_and_hold"]], folder / "equity.csv", index=True)
        write_csv(self.trades, folder / "trades.csv")
        if self.explanations:
            from backtests.report.rules import rules_markdown

            (folder / "rules.md").write_text(rules_markdown(self), "utf-8")
        if self.verdict != "not_tested" if report is None else report:
            from backtests.report.run_page import run_page

            (folder / "report.html").write_text(run_page(self, self.sheet), "utf-8")

    def __str__(self) -> str:
        from backtests.report.terminal import summary_text

        return summary_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from backtests.report.run_page import notebook_html

        return notebook_html(self)

    def updated(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)
