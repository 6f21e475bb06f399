"""`mine graph`: the market graph through time, after Boginski and others (2006)."""

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.core.text import counted, percent, stamp
from backtests.studies.result import Findings
from backtests.studies.source import MAX_MISSING, StudyInput
from backtests.studies.study import SIGNIFICANT, StudyOptions, study
from feeds.wording import some
from signals.mining import cliques
from signals.mining.coverage import complete_columns
from signals.mining.market_graph import chance_of_edges, degree_law, market_graph

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_BARS = 30
_MOST_DRAWN = 150


class GraphOptions(StudyOptions):
    threshold: float = Field(0.5, gt=-1, lt=1, description="the correlation that makes an edge")
    window: int = Field(500, ge=_FEWEST_BARS, description="returns behind each graph")
    windows: int = Field(11, ge=1, le=500, description="graphs, evenly spaced through the dates")
    gamma: float = Field(0.9, gt=0, le=1, description="share of a quasi-clique's pairs that link")
    effort: int = Field(100_000, ge=0, description="vertices that one search may visit")
    price: Literal["close", "open"] = Field("close", description="the price that is compared")
    label_column: str | None = Field(None, description="the column of --labels to use")


@study(takes_labels=True)
def graph(source: StudyInput, options: GraphOptions) -> Findings:
    """Link the stocks that are correlated, and follow the cliques of that graph through time.

    `data` is the prices of 3 tickers or more. `labels` gives each a sector, to name the cliques.
    Parameters go in as keyword `options`, or in `params`.

    Example:
        import backtests
        windows = backtests.studies.graph(["MSFT", "IBM", "AAPL"], threshold=0.4).tables["windows"]
    """
    prices = source.prices(options.price, least=3)
    prices = source.using(prices[prices.count(axis=1) >= 3], least_rows=_FEWEST_BARS + 1)
    labels = source.labels_for(prices.columns, options.label_column)
    window = min(options.window, len(prices) - 1)
    if window < options.window:
        source.note(f"There are only {window:,} returns, so there is one window of that length.")
    ends = np.unique(np.linspace(len(prices), window + 1, options.windows).round().astype(int))
    rows, sets, latest = [], [], None
    for end in ends:
        coverage = complete_columns(prices.iloc[end - window - 1 : end], MAX_MISSING)
        tickers, last = coverage.table.columns, stamp(prices.index[end - 1])
        if len(tickers) < 3:
            source.note(f"The window ending {last} has under 3 complete stocks, and is left out.")
            continue
        links = market_graph(np.diff(np.log(coverage.table.to_numpy().T)), options.threshold)
        measures, groups, partition = _measure(links, window, options)
        left_out = prices.shape[1] - len(tickers)
        rows.append(
            {"end": last, "stocks": len(tickers), "left_out": left_out}
            | measures
            | {"prices_carried": coverage.carried}
        )
        sets += [{"end": last, "kind": k, **_named(tickers[v], labels)} for k, v in groups.items()]
        latest = links, tickers, partition, groups
    if latest is None:
        raise source.too_few("3 stocks with a whole window of prices", 0, "Try a shorter window.")
    history = pd.DataFrame(rows)
    if history["left_out"].any() or history["prices_carried"].any():
        source.note(
            f"Each window leaves out the stocks that list late or lack over {MAX_MISSING:.0%} of "
            f"its bars: {history['left_out'].min():,} to {history['left_out'].max():,} of them. "
            f"Up to {counted(history['prices_carried'].max(), 'missing price')} in a window took "
            "the last known one."
        )
    links, tickers, partition, groups = latest
    findings = _summary(history, tickers[groups["clique"]], options)
    shapes = ["density", "largest_component", "clique", "quasi_clique", "independent_set"]
    findings.table(
        "windows",
        "The graph through time",
        history[["end", "stocks", "edges", *shapes, "cliques", "degree_slope", "degree_r_squared"]],
        ("density",),
    )
    parts = pd.DataFrame(_named(tickers[part], labels) for part in partition).query("stocks > 1")
    findings.table("partition", "The latest graph, taken apart into cliques", parts)
    findings.table("sets", "Each window's largest sets, latest first", pd.DataFrame(sets[::-1]))
    checks = ["left_out", "prices_carried", "chance_edges", "p", "clique_proven", "set_proven"]
    findings.table("checks", "Coverage, chance and search", history[["end", *checks]])
    findings.picture(
        "The graph through time, and the latest degree law",
        partial(_draw, history, links.sum(axis=0)),
    )
    if drawn := [vertex for part in partition if len(part) > 1 for vertex in part][:_MOST_DRAWN]:
        colours = [number for number, part in enumerate(partition) for _ in part][: len(drawn)]
        findings.picture(
            f"The latest graph's largest cliques ({len(drawn)} stocks), each in one colour",
            partial(_draw_graph, links[np.ix_(drawn, drawn)], list(tickers[drawn]), colours),
            height=7.5,
        )
    return findings


def _measure(
    links: np.ndarray, dates: int, options: GraphOptions
) -> tuple[dict[str, float], dict[str, list[int]], list[list[int]]]:
    from scipy.sparse import csgraph, csr_array

    clique = cliques.largest_clique(links, options.effort)
    apart = cliques.largest_independent_set(links, options.effort)
    partition = cliques.clique_partition(links, options.effort)
    groups = {
        "independent set": apart.members,
        "quasi-clique": cliques.quasi_clique(links, clique.members, options.gamma),
        "clique": clique.members,
    }
    degrees = links.sum(axis=0)
    slope, r_squared = degree_law(degrees)
    expected, chance = chance_of_edges(links, options.threshold, dates)
    components = csgraph.connected_components(csr_array(links))[1]
    measures = {
        "edges": degrees.sum() // 2,
        "density": degrees.mean() / (len(links) - 1),
        "largest_component": np.bincount(components).max(),
        "clique": len(clique.members),
        "quasi_clique": len(groups["quasi-clique"]),
        "independent_set": len(apart.members),
        "cliques": sum(len(part) > 1 for part in partition),
        "degree_slope": slope,
        "degree_r_squared": r_squared,
        "chance_edges": round(expected, 2),
        "p": min(1.0, chance * options.windows),
        "clique_proven": clique.proven,
        "set_proven": apart.proven,
    }
    return measures, groups, partition


def _summary(history: pd.DataFrame, clique: pd.Index, options: GraphOptions) -> Findings:
    first, last = history.iloc[0], history.iloc[-1]
    real = history["p"].min() <= SIGNIFICANT
    earlier = f", against {percent(first.density)} up to {first.end}" if len(history) > 1 else ""
    findings = Findings(
        real,
        f"In the window up to {last.end}, {percent(last.density)} of the pairs of stocks have a "
        f"correlation of {options.threshold:g} or more{earlier}."
        if real
        else f"No window has more correlations of {options.threshold:g} than chance would give.",
    )
    findings.say(
        f"The latest graph has {counted(last.edges, 'edge')} among {last.stocks:,} stocks, where "
        f"unrelated stocks would have {last.chance_edges:,.0f}.",
        **last[["edges", "density", "clique", "quasi_clique", "independent_set"]],
        p_value=history["p"].min(),
    )
    if last.edges:
        findings.say(
            f"Its largest clique has {_at_least(last.clique_proven)}{last.clique:,} stocks "
            f"({some(clique)}), and grows to {last.quasi_clique:,} with {options.gamma:.0%} of the "
            f"pairs linked. Its largest independent set, a diversified basket, has "
            f"{_at_least(last.set_proven)}{last.independent_set:,}."
        )
    if np.isfinite(last.degree_slope):
        findings.say(
            f"Log count against log degree has slope {last.degree_slope:.2f} and R squared "
            f"{last.degree_r_squared:.2f}; a power law would be a falling line with R squared 1.",
            degree_slope=last.degree_slope,
        )
    if unproven := int((~history[["clique_proven", "set_proven"]]).to_numpy().sum()):
        findings.say(
            f"{unproven} of {2 * len(history)} searches ran out of effort, so those sizes are "
            "lower bounds. Raise effort to search further."
        )
    return findings


def _at_least(proven: bool) -> str:
    return "" if proven else "at least "


def _named(tickers: pd.Index, labels: pd.Series | None) -> dict[str, object]:
    row: dict[str, object] = {"stocks": len(tickers)}
    if labels is not None and len(votes := labels[tickers].value_counts()):
        row["main_label"] = f"{votes.index[0]} ({votes.iloc[0]})"
    return row | {"members": ", ".join(tickers)}


def _draw(history: pd.DataFrame, degrees: np.ndarray, figure: "Figure") -> None:
    density, sizes, law = figure.subplots(1, 3)
    ends = pd.to_datetime(history["end"], format="ISO8601")
    density.plot(ends, 100 * history["density"], marker="o")
    density.set(ylabel="pairs linked (%)", xlabel="window's end", ylim=(0, None))
    for name in ("independent_set", "quasi_clique", "clique"):
        sizes.plot(ends, history[name], marker="o", label=name.replace("_", " "))
    sizes.set(ylabel="stocks", xlabel="window's end", ylim=(0, None))
    sizes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    values, counts = np.unique(degrees[degrees > 0], return_counts=True)
    law.scatter(np.log10(values), np.log10(counts), 12)
    law.set(xlabel="log10 of degree", ylabel="log10 of stocks")


def _draw_graph(links: np.ndarray, names: list[str], parts: list[int], figure: "Figure") -> None:
    from matplotlib.collections import LineCollection

    angles = np.linspace(0, 2 * np.pi, len(links), endpoint=False)
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    edges, colours = np.argwhere(np.triu(links)), np.array([f"C{part % 10}" for part in parts])
    inside = np.equal(*np.array(parts)[edges.T])
    faint = min(0.6, 12 / len(edges) ** 0.6)
    axes = figure.subplots()
    for chosen, colour in ((~inside, "0.6"), (inside, colours[edges[inside, 0]])):
        lines = list(places[edges[chosen]])
        axes.add_collection(LineCollection(lines, colors=colour, alpha=faint, linewidths=0.7))
    axes.scatter(places[:, 0], places[:, 1], 14, colours, zorder=2)
    for name, (x, y) in zip(names, places, strict=True):
        axes.text(
            1.03 * x,
            1.03 * y,
            name,
            rotation=np.degrees(np.arctan2(y, x)) + (180 if x < 0 else 0),
            rotation_mode="anchor",
            ha="right" if x < 0 else "left",
            va="center",
            fontsize=7,
        )
    axes.set(aspect="equal", xlim=(-1.15, 1.15), ylim=(-1.15, 1.15))
    axes.set_axis_off()
