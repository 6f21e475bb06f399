"""`mine clusters`: groups of stocks, after Gavrilov and others (2000) and Wittman (2002)."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from backtests.core.text import counted
from backtests.studies.cluster_options import ClusterOptions, Description
from backtests.studies.result import Findings
from backtests.studies.sector_agreement import compare_with_sectors
from backtests.studies.source import StudyInput
from backtests.studies.study import SIGNIFICANT, study
from backtests.studies.wording import p_phrase
from signals.mining.clustering import cluster, likely_count, merge_tree, persistence
from signals.mining.representations import distances, unit_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PIXELS = 700
_MOST_NAMED = 50
_FEWEST_FOR_POWER = 10


@study(takes_labels=True)
def clusters(source: StudyInput, options: ClusterOptions) -> Findings:
    """Group the stocks that move together, and test whether the groups last.

    `data` is the prices of 4 tickers or more. `labels` gives each a sector to compare with.
    Parameters go in as keyword `options`, or in `params`.

    Example:
        import backtests
        from feeds import simulate_market
        members = backtests.studies.clusters(simulate_market(300, 12), clusters=3).tables["members"]
    """
    prices = source.balanced(source.prices(options.price, least=4), least=4, least_rows=40)
    labels = source.labels_for(prices.columns, options.label_column)
    returns = np.diff(np.log(prices.to_numpy()), axis=0).T
    count = options.clusters or (likely_count(returns) if labels is None else labels.nunique())
    if options.clusters and options.clusters >= prices.shape[1]:
        raise source.too_few(f"more tickers than clusters={options.clusters}", prices.shape[1])
    describe = Description(**options.model_dump(include=set(Description._fields)))
    rows = describe.rows(prices)
    found = cluster(rows, options.method, count, options.seed)

    half = len(prices) // 2
    early = cluster(describe.rows(prices[:half]), options.method, count, options.seed)
    lasting = persistence(early, returns[:, half - 1 :], options.seed)
    real = lasting.p_value <= SIGNIFICANT
    findings = Findings(
        real,
        f"The {len(found):,} stocks fall into {counted(found.max() + 1, 'cluster')}, "
        + ("and the grouping lasts." if real else "but the grouping cannot be told from chance."),
    )
    findings.say(
        f"Stocks clustered on the first half of the dates had a mean correlation of "
        f"{lasting.within:.2f} in the second half, against {lasting.overall:.2f} for any two "
        f"({p_phrase(lasting.p_value)}).",
        clusters=int(found.max() + 1),
        later_correlation_within=lasting.within,
        later_correlation_overall=lasting.overall,
        p_value=lasting.p_value,
    )
    if not real and len(found) < _FEWEST_FOR_POWER:
        findings.say("So few stocks can be dealt in so few ways that the test can hardly pass.")
    members = pd.DataFrame({"ticker": prices.columns, "cluster": found + 1})
    if labels is not None:
        members["label"] = labels.to_numpy()
    findings.table("clusters", "Clusters, largest first", _overview(members, returns), ("share",))

    apart = distances(rows)
    linkage: Any = "average" if options.method in ("kmeans", "chaotic") else options.method
    tree = merge_tree(apart, linkage)
    findings.picture(
        f"Dendrogram ({linkage} linkage), and the distances between stocks in its order",
        partial(_draw, tree, _thumbnail(apart, hierarchy.leaves_list(tree)), members),
        height=8,
    )
    if labels is not None:
        compare_with_sectors(findings, prices, labels, found, apart, describe, options)
    findings.table("members", "Each stock's cluster", members.sort_values(["cluster", "ticker"]))
    return findings


def _overview(members: pd.DataFrame, returns: np.ndarray) -> pd.DataFrame:
    unit, rows = unit_rows(returns), []
    for number, group in members.groupby("cluster"):
        size, own = len(group), unit[group.index]
        likeness = own @ own.sum(axis=0) - (own**2).sum(axis=1)
        row = {
            "cluster": number,
            "stocks": size,
            "correlation": likeness.sum() / (size * (size - 1)) if size > 1 else np.nan,
            "most_typical": ", ".join(group["ticker"].iloc[np.argsort(-likeness)[:5]]),
        }
        if "label" in group and len(votes := group["label"].value_counts(normalize=True)):
            row |= {"main_label": votes.index[0], "share": votes.iloc[0]}
        rows.append(row)
    return pd.DataFrame(rows)


def _thumbnail(apart: np.ndarray, order: np.ndarray) -> np.ndarray:
    shown = order[:: -(-len(order) // _MOST_PIXELS)]
    pixels = apart[np.ix_(shown, shown)]
    np.fill_diagonal(pixels, np.nan)
    return pixels


def _draw(tree: np.ndarray, pixels: np.ndarray, members: pd.DataFrame, figure: "Figure") -> None:
    from matplotlib.collections import LineCollection

    top, matrix = figure.subplots(2, sharex=True, height_ratios=(1, 3))
    count, order = len(members), hierarchy.leaves_list(tree)
    # scipy's own dendrogram recurses, and single linkage on thousands of stocks is too deep.
    places, heights = list(np.argsort(order)), [0.0] * count
    colours = [f"C{number % 10}" for number in members["cluster"] - 1]
    lines = []
    for left, right, height in zip(*tree[:, :2].T.astype(int), tree[:, 2], strict=True):
        a, b = places[left], places[right]
        lines.append([(a, heights[left]), (a, height), (b, height), (b, heights[right])])
        places.append((a + b) / 2)
        heights.append(height)
        colours.append(colours[left] if colours[left] == colours[right] else "0.5")
    top.add_collection(LineCollection(lines, colors=colours[count:], linewidths=0.8))
    top.set(ylim=(0.9 * tree[0, 2], 1.02 * tree[-1, 2] + 1e-9), ylabel="distance")
    low, high = np.nanpercentile(pixels, [1, 99])
    extent = (-0.5, count - 0.5, count - 0.5, -0.5)
    image = matrix.imshow(pixels, "magma", aspect="auto", interpolation="none", extent=extent)
    image.set_clim(low, high)
    figure.colorbar(image, ax=matrix, label="distance (dark is alike)")
    names = list(members["ticker"].iloc[order]) if count <= _MOST_NAMED else []
    matrix.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
    matrix.set_yticks(range(len(names)), names, fontsize=8)
    in_order = pd.Series(range(count)).groupby(members["cluster"].to_numpy()[order])
    for number, spots in in_order:
        if np.ptp(spots) < len(spots) >= count / 60:  # a cluster in one piece, wide enough to name
            box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
            edge = top.get_xaxis_transform()
            top.text(spots.mean(), 0.04, number, transform=edge, ha="center", fontsize=8, bbox=box)
