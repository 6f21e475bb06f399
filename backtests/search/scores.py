"""Trades many signals on one window in a single compiled loop, and keeps only their tallies."""

from collections.abc import Sequence

import numpy as np

from backtests.engine.metrics import TALLIED, tally
from backtests.engine.simulation import FILL, advance, open_account
from backtests.engine.trades import baskets_of, trades_of
from backtests.engine.window import Window
from signals.compiled import compiled
from strategies.core.trading.book import Book, Changes, Overlay, Rules, Tape
from strategies.core.trading.playbook import rules_of
from strategies.core.trading.pricing import CostModel, Rates
from strategies.core.trading.settings import Trading


def score_changes(
    window: Window,
    changes: Sequence[Changes],
    trading: Trading,
    overlay: Overlay | None,
    marks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `changes`, its account's tallies at the bars `marks`, and its trades' number."""
    events = list(zip(*changes, strict=True))
    joined = Changes._make(map(np.concatenate, events))
    edges, cash = np.cumsum([0, *map(len, events[0])]), float(window.terms.cash)
    tallies, trades = np.empty((len(changes), len(marks), TALLIED)), np.empty(len(changes), int)
    terms = rules_of(trading, cash), overlay, window.costs, Book.flat(window.tape), cash
    _score_all(window.tape, window.rates, joined, edges, *terms, marks, tallies, trades)
    return tallies, trades


@compiled
def _score_all(
    tape: Tape, rates: Rates, joined: Changes, edges: np.ndarray, rules: Rules,
    overlay: Overlay | None, costs: CostModel, book: Book, cash: float, marks: np.ndarray,
    tallies: np.ndarray, trades: np.ndarray,
) -> None:  # fmt: skip
    equity, fills = np.empty(len(tape.mark)), np.empty(1024, FILL)
    for row in range(len(trades)):
        own = slice(edges[row], edges[row + 1])
        changes = Changes(joined.bar[own], joined.ticker[own], joined.weight[own])
        while True:
            open_account(book, cash, equity)
            count = advance(tape, rates, changes, rules, overlay, costs, book, equity, fills)
            if book.status[0].bar == len(equity):
                break
            fills = np.empty(2 * len(fills), FILL)
        made = trades_of(fills[:count], tape.mark, rates.elapsed_years, 0.0)
        trades[row] = len(made)
        if overlay is not None and overlay.basket and len(made):
            trades[row] = baskets_of(made)[-1] + 1
        tally(equity, rates.cash_return, marks, tallies[row])
