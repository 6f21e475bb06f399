"""Trades many signals on one window in a single compiled loop, and keeps only their figures."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from backtests.engine.account import Account
from backtests.engine.compiled import simulate
from backtests.engine.ledger import FILL, trades_of
from backtests.engine.metrics import score
from backtests.engine.window import Window
from backtests.errors import InputError
from backtests.options import Options, checked
from backtests.preparation import market_for, params_in, start_for, terms_for
from signals.compiled import compiled, compiled_in_place
from signals.outputs import as_weights, carry_forward
from signals.targets import Targets
from strategies.core.inputs import changes_of, first_target
from strategies.core.parameters import with_fields
from strategies.core.rules import Changes, Desk, Rules, Tape, new_desk
from strategies.core.trading import Trading

FIGURES = ("total_return", "sharpe", "max_drawdown", "trades")
# Sums of returns above cash, of their squares and of the squares of losses; equity as a multiple
# of the starting cash; and the deepest drawdown.
TOTAL, SQUARES, LOSS_SQUARES, GROWTH, DRAWDOWN = range(5)
NO_MARKS = np.empty(0, np.int64)
_BATCH_CELLS = 500_000


class Scores(NamedTuple):
    figures: np.ndarray  # accounts x FIGURES; the Sharpe ratio is a bar's
    tallies: np.ndarray  # accounts x marks x 5: running figures at the close of each marked bar


def score_signals(signals: Any, data: Any = None, **options: Unpack[Options]) -> pd.DataFrame:
    """Total return, Sharpe ratio, deepest drawdown and trades for each of many given signals.

    `signals` is a DataFrame or an array of dates x signals for one ticker. Row t is the target
    known at the close of t, as a `Signal` returns it. All share one window, from the latest first
    target or `start`. `params` sets trading rules. Nothing is checked for look-ahead or luck.

        score_signals(table, "MSFT", params={"stop_loss": 0.1}, commission_bps=1)
    """
    settings = checked(options)
    market = market_for(data, settings)
    if len(market.tickers) > 1:
        raise InputError("score_signals takes one ticker. Pick one with ticker=.")
    trading = with_fields(Trading(), params_in(settings), "Trading")
    table, names = _aligned(signals, market.index)

    def targets_of(column: int) -> Targets:
        weights = as_weights(table[:, column], market.index, f"The signal {names[column]}")
        return Targets(carry_forward(weights)[:, None], 1.0)

    latest = int(np.isnan(table).argmin(axis=0).max()) if table.dtype.kind == "f" else 0
    start = start_for(settings)
    first = 0 if start is None else int(market.index.searchsorted(start))
    first = max(first, latest, first_target(Targets(np.zeros((1, 1)), 1.0), trading) or 0)
    if first >= len(market) - 1:
        raise InputError("The signals start on the last bar, which leaves nothing to trade.")
    window, size = Window(market, first, terms_for(settings)), max(1, _BATCH_CELLS // len(market))
    parts = []
    for begin in range(0, len(names), size):
        columns = range(begin, min(begin + size, len(names)))
        changes = [changes_of(targets_of(column), trading, market, first) for column in columns]
        parts.append(score_changes(window, changes, trading).figures)
    return figure_table(np.concatenate(parts), window).set_axis(names)


def _aligned(signals: Any, index: pd.DatetimeIndex) -> tuple[np.ndarray, pd.Index]:
    if isinstance(signals, pd.Series):
        signals = signals.to_frame()
    is_table = isinstance(signals, pd.DataFrame)
    if is_table and isinstance(signals.index, pd.DatetimeIndex) and not signals.index.equals(index):
        dates = signals.index.tz_localize(None)
        if not (dates.is_unique and dates[dates <= index[-1]].isin(index).all()):
            raise InputError("The signals have dates that the prices do not. Use the bars' index.")
        signals = signals.set_axis(dates).reindex(index)
    try:
        table = np.asarray(signals)
        table = np.asfortranarray(table, None if table.dtype.kind in "bif" else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The signals must be numbers or bools: {error}.") from None
    if table.ndim != 2 or len(table) != len(index) or not table.size:
        raise InputError(
            f"The signals have shape {table.shape}. Give a row for each of the {len(index):,} "
            "bars and a column for each signal."
        )
    return table, signals.columns if is_table else pd.RangeIndex(table.shape[1])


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
        float(window.terms.cash), new_desk(len(window.market.tickers)), marks, *scores,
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
    desk: Desk,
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
        closes, before, interest = (
            equity[first : marks[number] + 1],
            equity[first - 1 :],
            cash_return[first:],
        )
        for bar in range(len(closes)):
            if kept <= 0:  # no return means anything after ruin
                break
            excess = closes[bar] / before[bar] - 1 - interest[bar]
            total += excess
            squares += excess * excess
            loss_squares += excess * min(excess, 0.0)
            peak = max(peak, closes[bar])
            if closes[bar] < kept * peak:
                kept = closes[bar] / peak
        first, tally = marks[number] + 1, tallies[number]
        tally[TOTAL], tally[SQUARES], tally[LOSS_SQUARES] = total, squares, loss_squares
        tally[GROWTH], tally[DRAWDOWN] = equity[first - 1] / equity[0], kept - 1
