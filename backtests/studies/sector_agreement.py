"""The part of `mine clusters` that needs labels: do the clusters match the sectors?"""

from functools import partial
from itertools import product
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from backtests.core.text import counted
from backtests.studies.cluster_options import FEWEST_WEEKS, ClusterOptions, Description
from backtests.studies.columns import last_of_each
from backtests.studies.result import Findings
from signals.mining import agreement
from signals.mining.clustering import Linkage, Method, cluster
from signals.mining.representations import Normalisation, Reduction, distances, reduce

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NORMALISATIONS: tuple[Normalisation, ...] = ("none", "global", "piecewise")
_NETWORK_INPUTS = 30


def compare_with_sectors(
    findings: Findings,
    prices: pd.DataFrame,
    labels: pd.Series,
    found: np.ndarray,
    apart: np.ndarray,
    describe: Description,
    options: ClusterOptions,
) -> None:
    """Stocks without a label take no part in this."""
    known = labels.notna().to_numpy()
    prices, found, apart = prices.loc[:, known], found[known], apart[np.ix_(known, known)]
    sectors, names = pd.factorize(labels[known], sort=True)
    scores = _scores(sectors, found, options.seed)
    findings.say(
        f"Their similarity to the {len(names)} labels is {scores['similarity']:.2f}, where 1 is a "
        f"perfect match and random clusters of the same sizes get {scores['chance']:.2f}.",
        similarity=scores["similarity"],
        reverse_similarity=scores["reversed"],
        chance_similarity=scores["chance"],
    )
    curves = {"as chosen": agreement.precision_at_recall(apart, sectors)}
    if options.grid:
        curves |= _grid(findings, prices, sectors, describe, options)
    precision = pd.DataFrame({"recall": agreement.RECALLS, **curves})
    sizes = np.bincount(sectors)
    chance = (sizes[sizes > 1] * (sizes[sizes > 1] - 1)).sum() / max(sizes[sizes > 1].sum(), 1)
    findings.picture(
        "Precision and recall of a stock's nearest neighbours, as members of its own label",
        partial(_draw_precision, precision, chance / (len(sectors) - 1)),
    )
    findings.table("precision_recall", "Precision at each recall", precision, tuple(precision))

    weekly = len(last_of_each(prices, "week")) > _NETWORK_INPUTS
    components = min(_NETWORK_INPUTS, max(2, len(sectors) // 8))  # more would be mostly noise
    inputs = Description("weekly" if weekly else "returns", "global", "pca", 0, components)
    predicted = agreement.predict_sectors(inputs.rows(prices), sectors, options.seed)
    accuracy, commonest = (predicted == sectors).mean(), sizes.max() / len(sectors)
    findings.say(
        f"A ten-unit network names the label of {accuracy:.0%} of the stocks that it was not "
        f"trained on; always naming the commonest gets {commonest:.0%}.",
        network_accuracy=accuracy,
        commonest_label_share=commonest,
    )
    # Where neighbours say nothing of sectors, some stocks would be strays by chance alone.
    strays = agreement.strays(apart, sectors) if findings.found else {}
    stocks = list(strays)
    table = {
        "ticker": prices.columns[stocks],
        "label": names[sectors[stocks]],
        "behaves_like": names[list(strays.values())],
        "network_says": names[predicted[stocks]],
    }
    findings.say(
        f"Behaving like another label: {counted(len(strays), 'stock')}.", strays=len(strays)
    )
    findings.table(
        "strays",
        "Stocks that behave like another label",
        pd.DataFrame(table),
        note="At least four of the five nearest neighbours share that label, and none the stock's.",
    )


def _grid(
    findings: Findings,
    prices: pd.DataFrame,
    sectors: np.ndarray,
    describe: Description,
    options: ClusterOptions,
) -> dict[str, np.ndarray]:
    """Score Gavrilov's settings, Wittman's and each method. Returns the precision curves."""
    count = options.clusters or int(sectors.max()) + 1

    def scored(rows: np.ndarray, method: Method) -> dict[str, float]:
        found = cluster(rows, method, count, options.seed)
        return {"clusters": found.max() + 1, **_scores(sectors, found, options.seed)}

    gavrilov, curves = [], {}
    for series, scaling in product(("raw", "differences"), _NORMALISATIONS):
        rows = describe._replace(series=series, normalise=scaling, reduce="none").rows(prices)
        curves[f"{series}, {scaling}"] = agreement.precision_at_recall(distances(rows), sectors)
        gavrilov += [
            {"series": series, "normalise": scaling, "reduce": how}
            | scored(reduce(rows, how, describe.dimensions), "complete")
            for how in get_args(Reduction)
        ]
    grid = _best_first(gavrilov).drop(columns="clusters")
    best = grid.iloc[0]
    findings.say(
        f"Of Gavrilov's {len(grid)} settings the best is series={best['series']}, "
        f"normalise={best['normalise']}, reduce={best['reduce']}, at {best['similarity']:.2f}."
    )
    note = "Similarity goes from the labels to the clusters; reversed goes the other way."
    findings.table("grid", "Gavrilov's grid, with complete linkage", grid, note=note)

    if len(last_of_each(prices, "week")) >= FEWEST_WEEKS:
        wittman = []
        scalings: dict[str, Normalisation] = {"stock": "global", "week": "by_date"}
        for by, scaling in scalings.items():
            rows = Description("weekly", scaling, "none", 0, 0).rows(prices)
            wittman += [{"by": by, "linkage": how} | scored(rows, how) for how in get_args(Linkage)]
        title = "Wittman's weekly changes, standardised by stock or by week"
        findings.table("weekly", title, _best_first(wittman).drop(columns="clusters"))

    rows = describe.rows(prices)
    methods = [{"method": method} | scored(rows, method) for method in get_args(Method)]
    findings.table("methods", "Each method, on the chosen series", _best_first(methods))
    return curves


def _scores(sectors: np.ndarray, found: np.ndarray, seed: int) -> dict[str, float]:
    return {
        "similarity": agreement.similarity(sectors, found),
        "reversed": agreement.similarity(found, sectors),
        "chance": agreement.chance_similarity(sectors, found, seed),
    }


def _best_first(rows: list) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    return table.sort_values("similarity", ascending=False, kind="stable", ignore_index=True)


def _draw_precision(precision: pd.DataFrame, chance: float, figure: "Figure") -> None:
    axes = figure.subplots()
    for name, curve in precision.set_index("recall").items():
        width, alpha = (6, 0.3) if name == "as chosen" else (1.5, 1)
        style = "--" if name.startswith("raw") else "-"
        axes.plot(curve, label=name, linestyle=style, linewidth=width, alpha=alpha)
    axes.axhline(chance, color="0.5", linestyle=":", label="chance")
    axes.set(xlabel="recall", ylabel="precision", ylim=(0, None))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
