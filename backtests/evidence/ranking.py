"""How well a ranking's scores foresaw the returns, whatever portfolio was made of them."""

from collections.abc import Sequence

import numpy as np

from backtests.core.records import GroupExposure, RankCorrelation, RankingRecord
from backtests.engine.account import Account
from backtests.evidence.intervals import regression
from signals.explanation import Explanation
from signals.features.across import correlations, order_of
from signals.ranking_model import added_by_feature
from signals.targets import REBALANCE, SCORE, Targets

QUANTILES = 5
HORIZONS = (1, 5, 21, 63)


def ranking_of(
    account: Account, targets: Targets, explanations: Sequence[Explanation] = ()
) -> RankingRecord | None:
    """None for a strategy without scores."""
    if SCORE not in targets.parts:
        return None
    window, tape = account.window, account.window.tape
    bars = np.flatnonzero(targets.parts[REBALANCE][window.start : -1, 0] > 0)
    scores, fills = targets.parts[SCORE][bars + window.start], bars + 1
    prices = tape.mark if account.trading.fill == "close" else tape.open
    prices = np.where(np.isnan(prices), tape.mark, prices)  # one that has ended keeps its last
    bought, order = (
        np.where(np.isnan(scores) | (prices[fills] <= 0), np.nan, prices[fills]),
        order_of(scores),
    )

    returns = prices[fills[1:]] / bought[:-1] - 1
    ics = correlations(scores[:-1], returns, order[:-1])
    whole, years = _mean("", ics), window.index.year.to_numpy()[fills[:-1]]
    by_horizon, spacing = [], np.diff(fills).mean() if len(fills) > 1 else 1
    for horizon in HORIZONS:
        count = int(fills.searchsorted(len(prices) - horizon))
        later = prices[fills[:count] + horizon] / bought[:count] - 1
        found = correlations(scores[:count], later, order[:count])
        by_horizon.append(_mean(str(horizon), found, overlap=max(round(horizon / spacing) - 1, 0)))
    added = added_by_feature(explanations[0].held_up) if explanations else None
    return RankingRecord(
        ic=whole.ic,
        ic_t=whole.t,
        dates=whole.dates,
        quantile_returns=_by_quantile(np.where(np.isnan(returns), np.nan, scores[:-1]), returns),
        turnover=_turnover(targets.values[bars + window.start]),
        by_year=[_mean(str(year), ics[years == year]) for year in np.unique(years)],
        by_horizon=[one for one in by_horizon if one.dates],
        by_group=_by_group(account, ~np.isnan(scores)),
        added_ic={} if added is None else added.to_dict(),
    )


def _mean(label: str, ics: np.ndarray, overlap: int = 0) -> RankCorrelation:
    """Each return shares bars with the next `overlap` ones."""
    ics, mean, t = ics[~np.isnan(ics)], np.nan, np.nan
    if len(ics):
        (mean,), (error,), _ = regression(ics, np.empty((0, len(ics))), 2 * overlap)
        if len(ics) > 2 * (overlap + 1) and error > 1e-12:
            t = mean / error * (1 - 1 / len(ics)) ** 0.5
    return RankCorrelation(label=label, dates=len(ics), ic=mean, t=t)


def _by_quantile(scores: np.ndarray, returns: np.ndarray) -> list[float | None]:
    """Each date counts alike. Tickers whose scores tie stay in one quantile."""
    known = ~np.isnan(scores)
    rows = np.flatnonzero(known.sum(axis=1) >= QUANTILES)
    if not len(rows):
        return []
    scores, known = scores[rows], known[rows]
    ordered, last = np.sort(np.where(known, scores, np.inf), axis=1), known.sum(axis=1) - 1
    cells = np.arange(len(rows))[:, None] * QUANTILES + sum(
        scores > ordered[np.arange(len(rows)), last * step // QUANTILES][:, None]
        for step in range(1, QUANTILES)
    )
    totals, counts = (
        np.bincount(cells[known], weights, len(rows) * QUANTILES).reshape(-1, QUANTILES)
        for weights in (returns[rows][known], None)
    )
    with np.errstate(invalid="ignore"):
        return (np.nansum(totals / counts, axis=0) / np.count_nonzero(counts, axis=0)).tolist()


def _turnover(weights: np.ndarray) -> float:
    gross = np.abs(weights[1:]).sum()
    return float(np.abs(np.diff(weights, axis=0)).sum() / 2 / gross) if gross else np.nan


def _by_group(account: Account, is_ranked: np.ndarray) -> list[GroupExposure]:
    market, held = account.window.market, account.weights[1:]
    if market.groups is None or not is_ranked.any():
        return []
    labels = np.array([market.groups.get(ticker, "(no label)") for ticker in market.tickers])
    long, short = (np.maximum(side * held, 0).mean(axis=0) for side in (1, -1))
    ranked = is_ranked.sum(axis=0) / is_ranked.sum()
    groups = (
        GroupExposure(group=name, long=long @ own, short=short @ own, ranked=ranked @ own)
        for name in np.unique(labels)
        for own in [labels == name]
    )
    return sorted(groups, key=lambda one: one.short - one.long)
