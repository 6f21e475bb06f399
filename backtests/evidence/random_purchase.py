"""The papers' baseline: the strategy's own trades, made on random days."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd

from backtests.core.progress import SILENT, Progress
from backtests.core.records import RandomBaseline
from backtests.engine.account import Account
from backtests.engine.metrics import TALLIED, figures_of, tally, yearly_rate
from backtests.engine.simulation import NO_FILLS, advance, open_account
from feeds.sessions import session_numbers
from signals.compiled import compiled_in_place, inlined
from strategies.core.trading.book import STILL_OPEN, Book, Changes, Overlay, Rules, Tape
from strategies.core.trading.decisions import first_barred
from strategies.core.trading.playbook import timing_of
from strategies.core.trading.pricing import CostModel, Rates

RUNS = 10_000
_LEAST_RUNS, _MOST_CELLS = 200, 500_000_000  # a large market gets fewer runs
_BAND_DATES = 120
_BATCH_RUNS, _BATCH_CELLS = 250, 2_000_000
_TIE = 1e-9


class Blocks(NamedTuple):
    """Stretches of overlapping trades, which move whole. With one ticker each trade is a block.

    Block b holds `changes[first_change[b]:first_change[b + 1]]`, whose bars count from its start
    and whose tickers point into `tickers`, of which it holds `first_ticker[b]:first_ticker[b + 1]`.
    They move in steps of a bar, or of a session if the strategy keeps to sessions.
    """

    steps: np.ndarray  # the bar at whose close each step's first order is given; then the last bar
    length: np.ndarray  # in steps
    first_change: np.ndarray
    first_ticker: np.ndarray
    tickers: np.ndarray
    changes: Changes
    listed_from: np.ndarray  # for every ticker of the market, its first and last bar
    listed_to: np.ndarray


class Draws(NamedTuple):
    """One row for each run."""

    order: np.ndarray  # of the blocks
    idle: np.ndarray  # free steps before each block, in all
    picks: np.ndarray  # in [0, 1), one for each of the blocks' tickers


@dataclass(frozen=True)
class RandomRuns:
    returns: np.ndarray  # of each run, in all
    band: pd.DataFrame  # equity's 5th, 50th and 95th percentile: `low`, `median`, `high`
    summary: RandomBaseline


def random_purchases(
    account: Account, seed: int = 0, runs: int = RUNS, threads: int = 1, progress: Progress = SILENT
) -> RandomRuns:
    window, blocks = account.window, blocks_of(account)
    most = 0 if numba.config.DISABLE_JIT else _MOST_CELLS  # in plain Python they would take hours
    runs = min(runs, max(_LEAST_RUNS, most // window.tape.mark.size // 100 * 100))
    count, tickers, bars = len(blocks.length), len(window.market.tickers), len(window) - 1
    free, end = len(blocks.steps) - 1 - int(blocks.length.sum()), np.array([bars])
    samples = np.unique(np.linspace(0, bars, _BAND_DATES).round().astype(np.int64))
    tallies, sampled = np.empty((runs, TALLIED)), np.empty((len(samples), runs), np.float32)
    size = int(np.clip(_BATCH_CELLS // max(1, len(blocks.tickers)), 1, _BATCH_RUNS))
    timing = timing_of(account.trading, window.market, window.start)
    rules = Rules(leverage=account.trading.leverage), Overlay(**timing) if timing else None
    shared = window.tape, window.rates, *rules, window.costs, float(window.terms.cash)

    def run_batch(first: int) -> int:
        last = min(first + size, runs)
        draws = draw(blocks, free, np.random.default_rng([seed, first]), last - first)
        placed = Changes(*(np.empty_like(array) for array in blocks.changes))
        scratch = placed, np.empty(tickers, np.int64), np.empty_like(blocks.tickers)
        account = Book.flat(window.tape), np.empty(len(window)), NO_FILLS
        _run(blocks, draws, *shared, *account, *scratch, samples, end, first, tallies, sampled)
        return last - first

    with progress.task("Random purchases", runs) as advance_by:
        pool = ThreadPoolExecutor(threads)
        try:
            for finished in pool.map(run_batch, range(0, runs, size)):
                advance_by(finished)
        finally:
            pool.shutdown(cancel_futures=True)
    figures = figures_of(tallies, bars, window.bars_per_year)
    sampled.sort(axis=1)
    ranks = np.round(np.array([0.05, 0.5, 0.95]) * (runs - 1)).astype(int)
    band = pd.DataFrame(sampled[:, ranks], window.index[samples], ["low", "median", "high"], float)
    # A strategy that is always in, in the same way, has no other days to be in on.
    has_freedom = count > 0 and np.ptp(figures["total_return"]) > _TIE * (
        1 + abs(figures["total_return"][0])
    )
    has_freedom &= not (count == 1 and free == 0 and account.weights[-1].all())
    return RandomRuns(figures["total_return"], band, _summary(account, figures, has_freedom))


def blocks_of(account: Account) -> Blocks:
    trades, ends, window = account.trades, account.trade_ends, account.window
    starts, ticker, steps = trades["entry_bar"], trades["ticker"], np.arange(len(window))
    if account.trading.session:
        sessions = session_numbers(window.market.index)[window.start + 1 :]
        steps = np.r_[0, np.flatnonzero(np.diff(sessions)) + 1, len(sessions)]
    first_step, last_step = steps.searchsorted(starts) - 1, steps.searchsorted(ends - 1)
    reach = np.maximum.accumulate(last_step)
    opens_block = first_step >= np.r_[0, reach[:-1]][: len(starts)]
    block = np.cumsum(opens_block) - 1
    block_start = steps[first_step[opens_block]] + 1
    length = reach[np.roll(opens_block, -1)] - first_step[opens_block]
    if account.trading.session == "night":  # wherever in its session, an order waits for the close
        starts, ends = block_start[block], block_start[block] + len(window)
    width = len(account.window.market.tickers)
    pairs, slot = np.unique(block * width + ticker, return_inverse=True)

    # Exits sort before entries, so that a flip ends on the new side.
    bar = np.r_[ends, starts] - np.tile(block_start[block], 2)
    owner = np.tile(block, 2)
    order = np.lexsort((bar, owner))
    weight = np.r_[np.zeros(len(trades)), _mean_weights(account)]
    edges = np.arange(len(length) + 1)
    has_bar = account.window.market.has_bar[account.window.start :]
    return Blocks(
        steps,
        length,
        first_change=np.searchsorted(owner[order], edges),
        first_ticker=np.searchsorted(pairs // width, edges),
        tickers=pairs % width,
        changes=Changes(bar[order], np.tile(slot, 2)[order], weight[order]),
        listed_from=np.where(has_bar.any(axis=0), has_bar.argmax(axis=0), len(has_bar)),
        listed_to=account.window.market.last_rows - account.window.start,
    )


def _mean_weights(account: Account) -> np.ndarray:
    trades, ends = account.trades, account.trade_ends
    starts, ticker = trades["entry_bar"], trades["ticker"]
    totals = np.cumsum(account.weights, axis=0)
    mean = (totals[ends - 1, ticker] - totals[starts - 1, ticker]) / (ends - starts)
    # A trade that ended on its first bar was never held at a close.
    at_entry = trades["side"] * trades["entry_value"] / account.balance[starts - 1]
    was_held = (trades["exit_bar"] > starts) | (trades["reason"] == STILL_OPEN)
    weights = np.where(was_held & (account.trading.session != "day"), mean, at_entry)
    return np.clip(weights, -account.trading.leverage, account.trading.leverage)


def draw(blocks: Blocks, free: int, random: np.random.Generator, runs: int) -> Draws:
    count = len(blocks.length)
    # Trades that touched would merge and save their costs, so they stand apart if there is room.
    apart = np.arange(count) * (free >= count - 1)
    idle = np.sort(random.integers(free - apart[-1:].sum() + 1, size=(runs, count)), axis=1) + apart
    order = random.permuted(np.tile(np.arange(count), (runs, 1)), axis=1)
    picks = len(blocks.tickers) if len(blocks.listed_from) > 1 else 0
    return Draws(order, idle, random.random((runs, picks)))


@inlined
def _can_be_held(blocks: Blocks, tape: Tape, ticker: int, first: int, last: int) -> bool:
    listed = blocks.listed_from[ticker] <= first and blocks.listed_to[ticker] >= last
    return listed and first_barred(tape, first, ticker) > last


@inlined
def _place(
    blocks: Blocks,
    draws: Draws,
    run: int,
    tape: Tape,
    placed: Changes,
    pool: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Write one run's changes of target to `placed`. `pool` and `chosen` are scratch space."""
    busy = count = 0
    for position in range(len(blocks.length)):
        block = draws.order[run, position]
        step = busy + draws.idle[run, position]
        busy += blocks.length[block]
        start, last = blocks.steps[step], blocks.steps[step + blocks.length[block]]
        slots = range(blocks.first_ticker[block], blocks.first_ticker[block + 1])
        for slot in slots:
            chosen[slot] = blocks.tickers[slot]
        if len(pool) > 1:
            first, listed = start + 1, 0
            for ticker in range(len(pool)):
                if _can_be_held(blocks, tape, ticker, first, last):
                    pool[listed] = ticker
                    listed += 1
            enough = listed >= len(slots)
            for slot in slots:
                if enough or _can_be_held(blocks, tape, chosen[slot], first, last):
                    pick = int(draws.picks[run, slot] * listed)
                    listed -= 1
                    chosen[slot], pool[pick] = pool[pick], pool[listed]
        for change in range(blocks.first_change[block], blocks.first_change[block + 1]):
            placed.bar[count] = min(start + blocks.changes.bar[change], last)
            placed.ticker[count] = chosen[blocks.changes.ticker[change]]
            placed.weight[count] = blocks.changes.weight[change]
            count += 1


@compiled_in_place
def _run(
    blocks: Blocks, draws: Draws, tape: Tape, rates: Rates, rules: Rules, overlay: Overlay | None,
    costs: CostModel, cash: float, book: Book, equity: np.ndarray, fills: np.ndarray,
    placed: Changes, pool: np.ndarray, chosen: np.ndarray, samples: np.ndarray, end: np.ndarray,
    first: int, tallies: np.ndarray, sampled: np.ndarray,
) -> None:  # fmt: skip
    for run in range(len(draws.order)):
        _place(blocks, draws, run, tape, placed, pool, chosen)
        open_account(book, cash, equity)
        advance(tape, rates, placed, rules, overlay, costs, book, equity, fills)
        tally(equity, rates.cash_return, end, tallies[first + run :])
        for sample in range(len(samples)):
            sampled[sample, first + run] = equity[samples[sample]]


def _summary(account: Account, figures: dict[str, np.ndarray], has_freedom: bool) -> RandomBaseline:
    returns, sharpes = figures["total_return"], figures["sharpe"]
    lead = (account.equity[-1] / account.equity[0] - 1 - returns) / np.maximum(1, abs(returns))
    low, median, high = np.percentile(returns, [5, 50, 95])
    sharpes = sharpes[~np.isnan(sharpes)]
    return RandomBaseline(
        runs=len(returns),
        median_return=median,
        percentile=((lead > _TIE).mean() + (lead >= -_TIE).mean()) / 2 if has_freedom else None,
        low_return=low,
        high_return=high,
        median_cagr=yearly_rate(median, account.window.years),
        median_sharpe=np.median(sharpes) if len(sharpes) else None,
        median_drawdown=np.median(figures["max_drawdown"]),
    )
