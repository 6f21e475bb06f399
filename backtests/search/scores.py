"""Trades many signals on one window in a single compiled loop, and keeps only their tallies."""

from collections.abc import Sequence

import numpy as np

from backtests.engine.account import trades_of
from backtests.engine.metrics import TALLIED, tally
from backtests.engine.simulation import FILL, Rates, advance, open_account
from backtests.engine.window import Window
from signals.compiled import compiled
from strategies.core.trading.book import Book, Changes, Rules, Tape
from strategies.core.trading.inputs import rules_of
from strategies.core.trading.pricing import CostModel
from strategies.core.trading.settings import Trading


def score_changes(
    window: Window, changes: Sequence[Changes], trading: Trading, marks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `changes`, its account's tallies at the bars `marks`, and its trades' number."""
    *events, scales = zip(*changes, strict=True)
    joined = Changes._make([*map(np.concatenate, events), scales[0]])
    edges, cash = np.cumsum([0, *map(len, events[0])]), float(window.terms.cash)
    tallies, trades = np.empty((len(changes), len(marks), TALLIED)), np.empty(len(changes), int)
    terms = rules_of(trading, cash), window.costs, Book.flat(len(window.market.tickers)), cash
    _score_all(window.tape, window.rates, joined, edges, *terms, marks, tallies, trades)
    return tallies, trades


@compiled
def _score_all(
    tape: Tape, rates: Rates, joined: Changes, edges: np.ndarray, rules: Rules, costs: CostModel,
    book: Book, cash: float, marks: np.ndarray, tallies: np.ndarray, trades: np.ndarray,
) -> None:  # fmt: skip
    equity, fills = np.empty(len(tape.mark)), np.empty(1024, FILL)
    for row in range(len(trades)):
        own = slice(edges[row], edges[row + 1])
        changes = Changes(joined.bar[own], joined.ticker[own], joined.weight[own], joined.scale)
        while True:
            open_account(book, cash, equity)
            count = advance(tape, rates, changes, rules, costs, book, equity, fills)
            if book.status[0].bar == len(equity):
                break
            fills = np.empty(2 * len(fills), FILL)
        trades[row] = len(trades_of(fills[:count], tape.mark, rates.elapsed_years, 0.0))
        tally(equity, rates.cash_return, marks, tallies[row])
