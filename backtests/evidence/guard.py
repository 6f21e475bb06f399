"""The look-ahead guard: cut the bars short, and the past must not change."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from backtests.core.errors import LookAheadError, no_exit
from backtests.core.progress import hushed
from backtests.core.text import stamp
from backtests.engine.broker import Placed
from backtests.engine.pipeline import Pipeline, Run
from feeds.errors import InputError
from feeds.market import Market
from feeds.wording import some
from signals.cases import Cases
from signals.targets import SCORE
from signals.walk import ALL_TICKERS, Walk

_ADVICE = (
    'Row t may use only the bars up to t. Look for shift(-n), center=True, bfill, resample("MS"), '
    "len(bars), or a mean, rank or fit over the whole series."
)
_MONTH_ENDS = (
    " No bar knows that it is the last of its month. Return rows dated at the period's end, "
    'as `.resample("ME").last()` gives, or set rebalance=month.'
)
_LABEL_PROBES = 8
_WEIGHT_ROUNDING, _FEATURE_ROUNDING = 1e-5, 1e-10  # 32-bit models round by the size of the batch


@dataclass(frozen=True)
class Depth:
    """Each comparison makes at least `least` cuts, and goes on while it has `work` left.

    Work is counted and never timed, so that a run passes or fails alike on every machine. Its unit
    is a call of a Python function, which takes about as long as 40 prices do.
    """

    least: int
    most: int
    work: float


EVERY_RUN = Depth(least=4, most=300, work=400_000)
THOROUGH = Depth(least=25, most=3000, work=5_000_000)
_GLANCE = Depth(least=2, most=2, work=0)
_PRICES_A_CALL = 40

Cut = tuple[int, int]  # a ticker's column, and the last row that is kept


def guard(pipeline: Pipeline, market: Market, run: Run, depth: Depth = EVERY_RUN) -> int:
    """Raise `LookAheadError` if any cut changes the past. Returns the number of cuts compared."""
    with hushed():
        made = sum(
            _guard_signal(one, market, run.targets, depth) for one in pipeline.plugin.signals
        )
        if not pipeline.plugin.compilable:
            made += _guard_orders(pipeline, market, run, depth)
    return made


def _guard_signal(signal: Any, market: Market, targets: Any, depth: Depth) -> int:
    name, values, tables = type(signal).__name__, targets.values, targets.tables()
    moves = sum(np.abs(table) > 0 for table in targets.parts.values())
    first = int(np.isnan(values).all(axis=1).argmin())
    cuts = _cuts(market, np.nan_to_num(values) + moves, first, depth)
    bars_of = cache(lambda column: market.bars(market.tickers[column]))

    def own_count(cut: Cut) -> int:
        return int(market.has_bar[: cut[1] + 1, cut[0]].sum())

    def compare_targets(cut: Cut) -> None:
        column, last = cut
        cells: Any
        if signal.sees_all_tickers:
            index, cells = market.index, (slice(None), slice(None))
            shorts = signal.targets_on(market.head(last + 1)).tables().values()
        else:
            index, cells, count = (
                bars_of(column).index,
                (market.has_bar[:, column], column),
                own_count(cut),
            )
            following = index[count] if count < len(index) else market.next_stamp
            shorts = signal.ticker_tables(bars_of(column).iloc[:count], following)
        for (label, table), short in sorted(
            zip(tables.items(), shorts, strict=True), key=lambda pair: pair[0][0] != SCORE
        ):
            whole = table[cells]
            if (cell := _first_difference(whole, short)) is not None:
                again = signal.targets_on(market).tables()[label]
                _require_repeatable(name, _first_difference(table, again) is None)
                what = f"its {label} for {market.tickers[cell[1] if len(cell) > 1 else column]}"
                day, is_last = index[cell[0]], cell[0] == len(short) - 1
                advice = _ADVICE + _MONTH_ENDS * bool(is_last or index[cell[0]].day < 5)
                raise _changed(
                    name, what, day, whole[cell], short[cell], market.index[last], advice
                )

    width = len(market.tickers) if signal.sees_all_tickers else 1
    listings = _before_listings(market, first) if SCORE in tables else []
    if not targets.walks:

        def compare_listed(cut: Cut) -> None:
            short = market.head(cut[1] + 1)
            is_listed = short.has_bar.any(axis=0)
            scores = signal.scores_on(
                short.select(np.array(market.tickers)[is_listed].tolist()), False
            )[0]
            whole = signal.scores_on(short, False)[0][:, is_listed]
            if _first_difference(whole, scores, _FEATURE_ROUNDING) is not None:
                raise _counts_unlisted(name, "its score", market, cut[1])

        made = _compare(name, compare_targets, cuts, depth, market.index, width)
        with suppress(LookupError):  # it may ask for a ticker by name
            made += _compare(name, compare_listed, listings, _GLANCE, market.index, width)
        return made

    def compare_model(cut: Cut) -> None:
        if ALL_TICKERS not in targets.walks:
            return _compare_model(targets.walks[market.tickers[cut[0]]], own_count(cut) - 1)
        # Only a bar that has rows shows whether they peek at the next.
        last = walk.cases.bars[max(walk.cases.bars.searchsorted(cut[1], side="right") - 1, 0)]
        _compare_model(walk, last)
        if cut in listings and (
            feature := _changed_feature(walk, walk.cases.cut(last, listed_only=True))
        ):
            raise _counts_unlisted(name, f"its feature '{feature[0]}'", market, last)
        return None

    ticker, walk = next(iter(targets.walks.items()))
    column = 0 if ticker == ALL_TICKERS else market.tickers.index(ticker)
    rows = market.index.get_indexer(walk.cases.dates)
    refits = [(column, int(rows[fit.start])) for fit in walk.fits]
    chosen = [*listings[:1], *_interleave(cuts, refits)]
    made = _compare(name, compare_model, chosen, depth, market.index, width)
    _check_labels(walk)
    # Whole reruns catch what passes between the methods unseen. Early ones cost least.
    reruns = replace(depth, least=depth.least // 2, work=depth.work / 4)
    ends = [(column, int(rows[(fit.start + fit.stop) // 2])) for fit in walk.fits[:3]]
    return made + _compare(
        name, compare_targets, _interleave(ends, refits[1:]) or cuts, reruns, market.index, width
    )


def _before_listings(market: Market, first: int) -> list[Cut]:
    """Just before the tickers that came late, the latest first."""
    rows = np.unique(market.has_bar.argmax(axis=0))[::-1]
    return [(0, int(row) - 1) for row in rows if row > 1 and (row > first or row == rows[0])]


def _counts_unlisted(name: str, what: str, market: Market, last: int) -> LookAheadError:
    later = np.array(market.tickers)[~market.has_bar[: last + 1].any(axis=0)].tolist()
    return LookAheadError(
        f"{name} looks ahead: {what} counts tickers that were not yet listed on "
        f"{stamp(market.index[last])} ({some(later, 3)}). Leave them NaN, and do not count the "
        "columns: `signals.features.rank` ranks only those that have a value."
    )


def _changed_feature(walk: Walk, short: Cases) -> tuple[str, int, float, float] | None:
    """Its name, its first bar that differs, and the two values."""
    whole, features = walk.features, short.features
    if not features.columns.equals(whole.columns):
        features = features.reindex(columns=whole.columns)
    both = _comparable(whole.iloc[: len(features)], features)
    if (cell := _first_difference(*both, within=_FEATURE_ROUNDING)) is None:
        return None
    return whole.columns[cell[1]], short.bars[cell[0]], both[0][cell], both[1][cell]


def _compare_model(walk: Walk, last: int) -> None:
    name, cases = type(walk.model).__name__, walk.cases
    if found := _changed_feature(walk, short := cases.cut(last)):
        again = _changed_feature(replace(walk, cases=short), cases.cut(last))
        _require_repeatable(name, again is None)
        feature, bar, before, after = found
        raise _changed(
            name, f"its feature '{feature}'", cases.dates[bar], before, after, cases.dates[last]
        )
    for fit in walk.fits:
        rows = walk.rows(fit) if fit.start <= last < fit.stop else np.empty(0, int)
        if len(kept := rows[cases.bars[rows] <= last]):
            block, part = (
                walk.decisions[rows],
                cases.decisions(fit.fitted, walk.features.take(kept)),
            )
            if (cell := _first_difference(block, part)) is not None:
                repeated = cases.decisions(fit.fitted, walk.features.take(rows))
                _require_repeatable(name, _first_difference(block, repeated) is None)
                advice = (
                    f"`{cases.deciding}` must judge each row alone. Learn any scale or threshold "
                    "in `fit`."
                )
                day, cut = cases.dates[cases.bars[rows[cell[0]]]], cases.dates[last]
                raise _changed(name, "its decision", day, block[cell], part[cell], cut, advice)


def _comparable(whole: pd.DataFrame, short: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Two tables as floats, with text and categories coded alike."""
    try:
        if {dtype.kind for dtype in whole.dtypes} == {"f"} and whole.dtypes.equals(short.dtypes):
            return whole.to_numpy(), short.to_numpy()  # without a copy, as they may be large
        return whole.to_numpy(float, na_value=np.nan), short.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        both = pd.concat([whole, short]).apply(
            lambda column: column if column.dtype.kind in "fiub" else pd.factorize(column)[0]
        )
        return _comparable(both.iloc[: len(whole)], both.iloc[len(whole) :])


def _check_labels(walk: Walk) -> None:
    """A comparison with an unknown future is False, not NaN, and would be learned as a loss."""
    cases, model = walk.cases, walk.model
    if not len(cases.bars) or pd.isna(filler := cases.labels(*cases.bars[[-1, -1]]).iloc[-1]):
        return
    whole = cases.labels(0, len(cases.dates) - 1)
    others = np.unique(cases.bars[whole.notna() & (whole != filler)])
    others = others[others >= min(model.min_train_bars, len(cases.dates) // 2)]
    probes = others[:: max(1, len(others) // _LABEL_PROBES)]
    if len(probes) and all(
        (cases.labels(bar, bar) == filler).fillna(False).all() for bar in probes
    ):
        raise InputError(
            f"{type(model).__name__}.label gives {filler} for the latest bars, whose future is not "
            "known yet, so the model would learn from false labels. Keep those rows NaN, as in "
            "`(future > bars.close).where(future.notna())`."
        )


def _guard_orders(pipeline: Pipeline, market: Market, run: Run, depth: Depth) -> int:
    name, start = pipeline.plugin.name, run.account.window.start
    placed = _orders(run)
    sent = np.zeros(market.close.shape)
    for order in placed:
        sent[max(order.bar, 0), order.ticker] += np.sign(order.shares)

    def compare(cut: Cut) -> None:
        last = cut[1]
        short = market.head(last + 1)
        if (short.has_bar[-5:].any(axis=0) < market.has_bar[last:].any(axis=0)).any():
            return  # a cut inside a long hole would pass for a delisting
        wanted = [order for order in placed if order.bar <= last]
        _compare_orders(name, wanted, _orders(pipeline(short)), market, last, pipeline)
        if any(order.at_open for order in wanted):
            # backtrader shows `next_open` the whole of a bar that has only just opened.
            turned = _orders(pipeline(_turn_last_bar(short)))
            wanted, turned = (
                [order for order in log if order.bar < last or order.at_open]
                for log in (wanted, turned)
            )
            _compare_orders(name, wanted, turned, market, last, pipeline)

    cuts = _cuts(market, np.cumsum(sent, axis=0), start + 1, depth)
    return _compare(name, compare, [cut for cut in cuts if cut[1] > start], depth, market.index)


def _orders(run: Run) -> list[Placed]:
    return [order for order in run.log.placed if order.kind != "Historical"] if run.log else []


def _compare_orders(
    name: str,
    whole: list[Placed],
    short: list[Placed],
    market: Market,
    last: int,
    pipeline: Pipeline,
) -> None:
    for one, other in zip_longest(whole, short):
        if (
            one
            and other
            and one[:4] == other[:4]
            and np.allclose(one[4:], other[4:], 1e-7, 0, True)
        ):
            continue
        first, second = (_orders(pipeline(market)) for _ in range(2))
        _require_repeatable(name, repr(first) == repr(second))
        day = market.index[min(order.bar for order in (one, other) if order)]
        raise LookAheadError(
            f"{name} looks ahead: its orders on {stamp(day)} change when what was not yet known on "
            f"{stamp(market.index[last])} is withheld. Look for a line shifted ahead, "
            "buflen(), the feed's whole array, or this bar's close in `next_open`."
        )


def _turn_last_bar(market: Market) -> Market:
    high, low, close = market.high.copy(), market.low.copy(), market.close.copy()
    square = np.where(market.true_open[-1], market.open[-1], market.close[-1]) ** 2
    high[-1], low[-1], close[-1] = square / low[-1], square / high[-1], square / close[-1]
    return replace(market, high=high, low=low, close=close)


def _cuts(market: Market, targets: np.ndarray, first: int, depth: Depth) -> list[Cut]:
    """The likeliest places first. A rare peek shows only on its own day, and it pays."""
    random, width = np.random.default_rng(0), len(market.tickers)
    change = np.diff(targets, axis=0, prepend=0.0)[:-1]
    ahead = np.nan_to_num(market.close[1:] / market.close[:-1] - 1)
    ahead[: max(first - 1, 0)] = 0.0
    changes = np.flatnonzero(change)
    paying = changes[np.argsort(-(change * ahead).ravel()[changes], kind="stable")]
    sizes = np.abs(ahead).ravel()
    largest = np.argpartition(-sizes, min(depth.most, len(sizes) - 1))[: depth.most]
    shuffled = random.permutation(changes)[: depth.most]
    cells = _interleave(
        paying[: depth.most].tolist(),
        random.integers(min(first, len(change) - 1) * width, change.size, depth.most).tolist(),
        largest[np.argsort(-sizes[largest], kind="stable")].tolist(),
        shuffled.tolist(),
        (shuffled - width).tolist(),
    )
    cuts = ((cell % width, cell // width) for cell in cells if cell >= 0)
    return [(column, row) for column, row in cuts if market.has_bar[row, column]]


def _interleave(*lists: list) -> list:
    return [item for item in dict.fromkeys(chain(*zip_longest(*lists))) if item is not None]


def _compare(
    name: str,
    compare: Callable[[Cut], None],
    cuts: list[Cut],
    depth: Depth,
    dates: pd.Index,
    width: int = 1,
) -> int:
    """A plugin may fail on a short history. If it fails on every cut, nothing was checked."""
    passed: list[Cut] = []
    failed: dict[Cut, Exception] = {}
    left, calls = depth.work, 0
    for tried, cut in enumerate(cuts[: depth.most]):
        if left < 0 and (len(passed) >= depth.least or tried >= 5 * depth.least):
            break
        try:
            with no_exit():
                if len(passed) == 1:  # the first cut's calls would include imports
                    calls = _calls_in(compare, cut)
                else:
                    compare(cut)
        except (LookAheadError, _NotRepeatable):
            raise
        except Exception as failure:
            failed[cut] = failure
        else:
            passed.append(cut)
        left -= calls + cut[1] * width / _PRICES_A_CALL
    for (column, last), error in sorted(failed.items()):
        if isinstance(error, LookupError) and any(c == column and row < last for c, row in passed):
            raise LookAheadError(
                f"{name} looks ahead: it reads past the last bar when that is {stamp(dates[last])} "
                f"({type(error).__name__}: {error}). Look for an index such as i + 1."
            )
        if not passed:
            error.add_note("This happened when the look-ahead guard cut the bars short.")
            raise error
    return len(passed)


def _calls_in(compare: Callable[[Cut], None], cut: Cut) -> int:
    """To the nearest power of 2, so that a cache or a library's version changes nothing."""
    calls = 1

    def count(frame: Any, event: str, argument: Any) -> None:
        nonlocal calls
        calls += event == "call"

    with ExitStack() as counting:
        if sys.getprofile() is None:  # a profiler could not be put back
            counting.callback(sys.setprofile, None)
            sys.setprofile(count)
        compare(cut)
    return 2 ** round(math.log2(calls))


def _first_difference(
    whole: np.ndarray, short: np.ndarray, within: float = _WEIGHT_ROUNDING
) -> tuple[int, ...] | None:
    whole = whole[: len(short)]
    if np.array_equal(whole, short, equal_nan=True):
        return None
    differs = ~np.isclose(whole, short, rtol=1e-6, atol=within, equal_nan=True)
    return tuple(np.argwhere(differs)[0]) if differs.any() else None


class _NotRepeatable(InputError):
    pass


def _require_repeatable(name: str, repeatable: bool) -> None:
    if not repeatable:
        raise _NotRepeatable(
            f"{name} gives different answers on the same bars, so it cannot be checked or tested. "
            "Seed its randomness, as in `random_state=self.seed`, and keep no state between calls."
        )


def _changed(
    name: str,
    what: str,
    day: object,
    whole: float,
    short: float,
    cut: object,
    advice: str = _ADVICE,
) -> LookAheadError:
    return LookAheadError(
        f"{name} looks ahead: {what} on {stamp(day)} is {whole:.8g} with all the bars, but "
        f"{short:.8g} when they end on {stamp(cut)}. {advice}"
    )
