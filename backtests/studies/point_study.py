"""`mine points`: perceptually important points, after Fu and others (2008)."""

from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.studies.result import Findings
from backtests.studies.source import StudyInput
from backtests.studies.study import SIGNIFICANT, StudyOptions, study
from backtests.studies.wording import p_phrase
from feeds.wording import some
from signals.mining.important_points import (
    Distance,
    ImportantPoint,
    PointTree,
    mirrored_shares,
    share_drawn,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WALKS = 199
_MOST_COMPARED = 100
_MOST_IN_TREE = 40


class PointOptions(StudyOptions):
    count: int = Field(20, ge=3, description="points to keep")
    error: float | None = Field(
        None, gt=0, description="keep points until the line is this close (0.1 is 10%), not a count"
    )
    distance: Distance = Field("vertical", description="from a point to its neighbours' chord")
    log_prices: bool = Field(True, description="if off, prices and error are in money")
    replay_bars: int = Field(250, ge=0, description="latest bars that are appended one at a time")


@study()
def points(source: StudyInput, options: PointOptions) -> Findings:
    """Pick the few points that give each price series its shape.

    `data` is the prices of one ticker or a few. It takes no `labels`. Parameters go in as keyword
    `options`, or in `params`.

    Example:
        import backtests
        points = backtests.studies.points("MSFT", count=30).tables["points"]
    """
    findings, tables, sharper = Findings(False, ""), [], []
    series = source.separate_series(least_rows=10)
    for ticker, prices in series.items():
        values = np.log(prices.to_numpy()) if options.log_prices else prices.to_numpy()
        start = max(len(values) - options.replay_bars, len(values) // 2)
        # Time and price get equal lengths, as on a square chart.
        tree = PointTree(values[:start], options.distance, np.ptp(values) / len(values))
        earlier = _kept(tree, options)[2:]
        for value in values[start:]:
            tree.append(value)
        kept = _kept(tree, options)
        nodes = list(islice(tree.ranked(), len(kept) - 2))
        gap = np.abs(tree.line(kept) - values).max()

        compared = min(max(len(kept), 3), _MOST_COMPARED)
        share = share_drawn(tree, compared)
        walks = mirrored_shares(tree, compared, _WALKS, options.seed)
        p_value = (1 + np.count_nonzero(walks >= share - 1e-12)) / (1 + _WALKS)
        if p_value * len(series) <= SIGNIFICANT:
            sharper.append(ticker)
        within = f"{np.expm1(gap):.1%}" if options.log_prices else f"{gap:,.4g}"
        findings.say(
            f"{ticker}: {len(kept):,} points draw {len(values):,} prices to within {within}. The "
            f"first {compared} account for {share:.1%} of its shape, and for "
            f"{np.median(walks):.1%} of a random walk's ({p_phrase(p_value)})."
        )
        lasted = len(set(earlier) & set(kept))
        if start < len(values):
            findings.say(
                f"{ticker}: of the {len(earlier):,} inner points chosen {len(values) - start:,} "
                f"bars before the end, {lasted:,} are still chosen."
            )
        findings.measures[ticker] = {
            "points": len(kept),
            "largest_error": np.expm1(gap) if options.log_prices else gap,
            "share_drawn": share,
            "p_value": p_value,
            "points_that_lasted": lasted,
        }
        table = _table(ticker, prices, kept, nodes)
        tables.append(table)
        findings.picture(
            f"{ticker}: the important points, and the top of their tree with each one's rank",
            partial(_draw, prices, table, options.log_prices),
            height=6,
        )
    findings.found = bool(sharper)
    findings.headline = (
        f"Rises and falls are more marked than a random walk's for {some(sharper)}."
        if sharper
        else "The points summarise the chart, but a random walk has turns just as marked."
    )
    findings.table(
        "points",
        "Points, most important first",
        pd.concat(tables, ignore_index=True),
        note="A point is important only in hindsight: nobody could have traded on it that day.",
    )
    return findings


def _kept(tree: PointTree, options: PointOptions) -> list[int]:
    if options.error is None:
        return tree.by_count(options.count)
    return tree.by_error(np.log1p(options.error) if options.log_prices else options.error)


def _table(
    ticker: str, prices: pd.Series, kept: list[int], nodes: list[ImportantPoint]
) -> pd.DataFrame:
    """A node's parent is the later chosen of its chord's two ends."""
    rank = {index: number for number, index in enumerate(kept, 1)}
    parents = [max(rank[node.left], rank[node.right]) for node in nodes]
    table = {
        "ticker": ticker,
        "rank": rank.values(),
        "date": prices.index[kept],
        "price": prices.to_numpy()[kept],
        "distance": [np.nan, np.nan, *(node.distance for node in nodes)],
        "parent": pd.array([None, None, *(p if p > 2 else None for p in parents)], "Int64"),
    }
    return pd.DataFrame(table)


def _draw(prices: pd.Series, table: pd.DataFrame, log: bool, figure: "Figure") -> None:
    chart, tree = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    chart.plot(prices, color="0.6", linewidth=0.7)
    chart.plot(table.set_index("date")["price"].sort_index(), marker="o", markersize=4)
    chart.set(ylabel="adjusted close")
    if log and prices.max() > 5 * prices.min():
        chart.set_yscale("log")
        chart.yaxis.set_major_formatter("{x:,g}")
        chart.yaxis.set_minor_formatter("")
        if prices.max() < 300 * prices.min():
            chart.locator_params(axis="y", subs=(1, 2, 5))
    depths: dict[int, int] = {}
    for node in table.iloc[2:_MOST_IN_TREE].itertuples():
        depth = depths[node.rank] = 0 if pd.isna(node.parent) else depths[node.parent] + 1
        if depth:
            tree.plot([table["date"][node.parent - 1], node.date], [depth - 1, depth], color="0.6")
        ring = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": "C0"}
        tree.text(node.date, depth, node.rank, ha="center", va="center", fontsize=7, bbox=ring)
    tree.set(ylabel="depth", ylim=(max(depths.values(), default=0) + 0.6, -0.6))
    tree.locator_params(axis="y", integer=True)
