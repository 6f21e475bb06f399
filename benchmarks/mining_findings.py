"""Gavrilov's table and Wittman's rules on the S&P 500 panel, as Markdown.

BACKTESTS_TEST_DATA=FOLDER python benchmarks/mining_findings.py
"""

import os
import sys
from pathlib import Path
from typing import Any

import markdown_table
import numpy as np
import pandas as pd

from backtests import mine
from backtests.studies import StudyResult
from backtests.studies.sector_agreement import Description
from feeds import Market, load_market
from signals.mining.agreement import similarity
from signals.mining.clustering import cluster

SAMPLES = 100
WITTMANS_INDICES = 23
WITTMANS_LIMITS = {"period": "week", "threshold": 0.01, "min_support": 0.25, "max_premises": 1}


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}")
    cells = table.map(lambda cell: f"{cell:.3f}" if isinstance(cell, float) else cell)
    markdown_table.show(cells.to_dict("records"))


def describe(result: StudyResult) -> None:
    print(f"\n{result.data}", *result.data.notes, result.headline, *result.summary, sep="\n- ")


def gavrilov(panel: Market, industries: pd.Series, sectors: Path) -> None:
    """Opening prices of 1998 and complete linkage, with one cluster for each label."""
    settings = {"start": "1998", "end": "1998", "price": "open", "method": "complete"}
    year = mine("clusters", panel, **settings).data.series
    known = industries[industries.index.isin(year)]
    with_peers = known[known.duplicated(keep=False)]
    for name, chosen in {
        "sub-industries": {"labels": with_peers, "ticker": list(with_peers.index)},
        "sectors": {"labels": sectors},
    }.items():
        result = mine("clusters", panel, **settings, **chosen)
        describe(result)
        grid = result.tables["grid"]
        table = grid.pivot(index=["series", "normalise"], columns="reduce", values="similarity")
        table = table[["none", "pca", "aggregation", "fourier"]]
        plain = grid[grid["reduce"] == "none"].set_index(["series", "normalise"])
        precision = result.tables["precision_recall"].iloc[4]
        table = table.join(plain[["reversed", "chance"]])
        table["precision at 50% recall"] = [precision[", ".join(key)] for key in table.index]
        table = table.join(resampled(panel, result, list(table.index)))
        show(f"Similarity to the {name}", table.sort_values("none").reset_index())


def resampled(panel: Market, result: StudyResult, settings: list[Any]) -> pd.DataFrame:
    """One stock can reorder complete linkage, so repeat it on samples of 90% of them."""
    labels = result.tables["members"].set_index("ticker")["label"].dropna()
    prices = panel.panel().open.loc[result.data.first : result.data.last].ffill()
    scores = []
    for seed in range(SAMPLES):
        sample = labels.sample(frac=0.9, random_state=seed)
        truth = pd.factorize(sample)[0]
        described = (
            Description(*each, "none", 15, 0).rows(prices[sample.index]) for each in settings
        )
        scores.append(
            [similarity(truth, cluster(rows, "complete", truth.max() + 1)) for rows in described]
        )
    wins = np.bincount(np.argmax(scores, axis=1), minlength=len(settings))
    index = pd.MultiIndex.from_tuples(settings, names=["series", "normalise"])
    return pd.DataFrame({"mean of samples": np.mean(scores, axis=0), "best in": wins}, index)


def wittman(panel: Market, industries: pd.Series, sectors: Path) -> None:
    """Weekly baskets of 1999-2001, over the sub-industries with the most stocks."""
    years = {"start": "1999", "end": "2001"}
    known = industries[industries.index.isin(panel.tickers)]
    largest = known.value_counts().sort_index().nlargest(WITTMANS_INDICES)
    members = known[known.isin(largest.index)]
    print(f"\nIndices: {largest.to_dict()}")
    settings = {**years, **WITTMANS_LIMITS, "labels": members, "ticker": list(members.index)}

    whole = mine("associations", panel, **settings, holdout=0)
    describe(whole)
    rules = whole.tables["rules"].sort_values("confidence", ascending=False, ignore_index=True)
    show("Same-week rules with the highest confidence", rules.head(10))
    tech = "(?i)software|internet"
    named = rules[rules["premise"].str.contains(tech) & rules["conclusion"].str.contains(tech)]
    show("Between software and internet indices", named.assign(rank=named.index + 1))
    describe(mine("associations", panel, **settings, holdout=1 / 3))

    clusters = mine("clusters", panel, **years, labels=sectors, series="weekly", normalise="global")
    describe(clusters)
    show("Linkages on weekly changes, against the sectors", clusters.tables["weekly"])


def main() -> None:
    if not os.environ.get("BACKTESTS_TEST_DATA"):
        sys.exit("Set BACKTESTS_TEST_DATA to the folder of real prices.")
    folder = Path(os.environ["BACKTESTS_TEST_DATA"]) / "panel"
    panel = load_market(folder / "sp500_1998_2001.csv.gz", allow_suspects=True)
    industries = pd.read_csv(folder / "gics_2017.csv", index_col=0)["GICS Sub Industry"]
    industries.index = industries.index.str.replace(r"[-.]", "", regex=True)
    gavrilov(panel, industries, folder / "sectors_2013.csv")
    wittman(panel, industries, folder / "sectors_2013.csv")


if __name__ == "__main__":
    main()
