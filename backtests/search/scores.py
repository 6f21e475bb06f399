"""Trades many signals on one window in a single compiled loop, and keeps only their figures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtests.engine.account import Account
from backtests.engine.compiled import simulate
from backtests.engine.ledger import FILL, trades_of
from backtests.engine.metrics import excess_sums, score
from backtests.engine.window import Window
from signals.compiled import compiled, compiled_in_place
from strategies.core.trading.rules import Book, Changes, Rules, Tape, new_book
from strategies.core.trading.settings import Trading

FIGURES = ("total_return", "sharpe", "max_drawdown", "trades")
# Sums of returns above cash, of their squares and of the squares of losses; equity as a multiple
# of the starting cash; and the deepest drawdown.
TOTAL, SQUARES, LOSS_SQUARES, GROWTH, DRAWDOWN = range(5)
NO_MARKS = np.empty(0, np.int64)


class Scores(NamedTuple):
    figures: np.ndarray  # accounts x FIGURES; the Sharpe ratio is a bar's
    tallies: np.ndarray  # accounts x marks x 5: running figures at the close of each marked bar


def figure_table(figures: np.ndarray, window: Window) -> pd.DataFrame:
    table = dict(zip(FIGURES, figures.T, strict=True))
    table["sharpe"] = table["sharpe"] * window.bars_per_year**0.5
    table["trades"] = table["trades"].astype(int)
    return pd.DataFrame(table)


def score_changes(
    window: Window, changes: Sequence[Changes], trading: Trading, marks: np.ndarray = NO_MARKS
) -> Scores:
    """One account for each of `changes`, all under the same rules. `marks` are ascending bars."""
    bars, tickers, weights, scales = zip(*changes, strict=True)
    joined = Changes(
        np.concatenate(bars), np.concatenate(tickers), np.concatenate(weights), scales[0]
    )
    edges = np.cumsum([0, *map(len, bars)])
    scores = Scores(np.empty((len(changes), len(FIGURES))), np.empty((len(changes), len(marks), 5)))
    _score_all(
        window.tape, joined, edges, window.rules(trading), window.cash_return, window.elapsed_years,
        float(window.terms.cash), new_book(len(window.market.tickers)), marks, *scores,
    )  # fmt: skip
    return scores


def score_account(account: Account, marks: np.ndarray) -> Scores:
    """The same figures for an account that was run elsewhere."""
    equity, cash_return = account.equity, account.window.cash_return
    tallies = np.empty((1, len(marks), 5))
    _tally(equity, cash_return, marks, tallies[0])
    return Scores(np.array([[*score(equity, cash_return), len(account.trades)]]), tallies)


@compiled
def _score_all(
    tape: Tape,
    joined: Changes,
    edges: np.ndarray,
    rules: Rules,
    cash_return: np.ndarray,
    elapsed_years: np.ndarray,
    cash: float,
    desk: Book,
    marks: np.ndarray,
    figures: np.ndarray,
    tallies: np.ndarray,
) -> None:
    equity, fills = np.empty(len(cash_return)), np.empty(1024, FILL)
    for row in range(len(figures)):
        own = slice(edges[row], edges[row + 1])
        changes = Changes(joined.bar[own], joined.ticker[own], joined.weight[own], joined.scale)
        while True:
            count = simulate(
                tape, changes, rules, cash_return, elapsed_years, cash, desk, equity, fills
            )
            if count <= len(fills):
                break
            fills = np.empty(2 * count, FILL)
        figures[row, 0], figures[row, 1], figures[row, 2] = score(equity, cash_return)
        figures[row, 3] = len(trades_of(fills[:count], tape.mark, elapsed_years, 0.0))
        _tally(equity, cash_return, marks, tallies[row])


@compiled_in_place
def _tally(
    equity: np.ndarray, cash_return: np.ndarray, marks: np.ndarray, tallies: np.ndarray
) -> None:
    total = squares = loss_squares = 0.0
    peak, kept, first = equity[0], 1.0, 1
    for number in range(len(marks)):
        stop = marks[number] + 1 if kept > 0 else first
        closes = equity[first:stop]
        for bar in range(len(closes)):
            peak = closes[bar] if closes[bar] > peak else peak
            if closes[bar] < kept * peak:
                kept = closes[bar] / peak
                if kept <= 0:  # no return means anything after ruin
                    stop = first + bar + 1
                    break
        sums = excess_sums(
            equity[first - 1 : stop - 1], equity[first:stop], cash_return[first:stop]
        )
        total, squares, loss_squares = total + sums[0], squares + sums[1], loss_squares + sums[2]
        first, tally = marks[number] + 1, tallies[number]
        tally[TOTAL], tally[SQUARES], tally[LOSS_SQUARES] = total, squares, loss_squares
        tally[GROWTH], tally[DRAWDOWN] = equity[first - 1] / equity[0], kept - 1
