"""The look-ahead guard: cut the bars short, and the past must not change."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from backtests.core.errors import LookAheadError
from backtests.core.progress import hushed
from backtests.core.text import stamp
from backtests.engine.pipeline import Pipeline, Run
from backtests.evidence.cuts import (
    EVERY_RUN,
    GLANCE,
    Cut,
    Depth,
    compare_at,
    interleave,
    likeliest_cuts,
    require_repeatable,
)
from backtests.evidence.order_guard import guard_orders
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


def guard(pipeline: Pipeline, market: Market, run: Run, depth: Depth = EVERY_RUN) -> int:
    """Raise `LookAheadError` if any cut changes the past. Returns the number of cuts compared."""
    with hushed():
        made = sum(
            _guard_signal(one, market, run.targets, depth) for one in pipeline.plugin.signals
        )
        if run.log and not pipeline.plugin.compilable:
            made += guard_orders(run.log, depth)
    return made


def _guard_signal(signal: Any, market: Market, targets: Any, depth: Depth) -> int:
    name, values, tables = type(signal).__name__, targets.values, targets.tables()
    moves = sum(np.abs(table) > 0 for table in targets.parts.values())
    first = int(np.isnan(values).all(axis=1).argmin())
    cuts = likeliest_cuts(market, np.nan_to_num(values) + moves, first, depth)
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
                require_repeatable(name, _first_difference(table, again) is None)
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

        made = compare_at(name, compare_targets, cuts, depth, market.index, width)
        with suppress(LookupError):  # it may ask for a ticker by name
            made += compare_at(name, compare_listed, listings, GLANCE, market.index, width)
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
    chosen = [*listings[:1], *interleave(cuts, refits)]
    made = compare_at(name, compare_model, chosen, depth, market.index, width)
    _check_labels(walk)
    # Whole reruns catch what passes between the methods unseen. Early ones cost least.
    reruns = replace(depth, least=depth.least // 2, work=depth.work / 4)
    ends = [(column, int(rows[(fit.start + fit.stop) // 2])) for fit in walk.fits[:3]]
    whole = interleave(ends, refits[1:]) or cuts

    def fits_in(cut: Cut) -> int:
        return max(1, sum(row <= cut[1] for _, row in refits))

    return made + compare_at(name, compare_targets, whole, reruns, market.index, width, fits_in)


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
        require_repeatable(name, again is None)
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
                require_repeatable(name, _first_difference(block, repeated) is None)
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


def _first_difference(
    whole: np.ndarray, short: np.ndarray, within: float = _WEIGHT_ROUNDING
) -> tuple[int, ...] | None:
    whole = whole[: len(short)]
    if np.array_equal(whole, short, equal_nan=True):
        return None
    differs = ~np.isclose(whole, short, rtol=1e-6, atol=within, equal_nan=True)
    return tuple(np.argwhere(differs)[0]) if differs.any() else None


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
