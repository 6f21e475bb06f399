"""How often the luck test cries "edge" where there is none, and finds one where there is.

Run `python benchmarks/calibration.py`, or name the sections to run. Everything is seeded.
"""

import argparse
import json
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import calibration_cases as cases
import pandas as pd
from calibration_cases import Case
from markdown_table import Row, show
from scipy.stats import binom, binomtest

from backtests.core.text import percent
from backtests.evidence.luck import SIGNIFICANCE, LuckTest
from backtests.evidence.random_purchase import random_purchases
from backtests.workers import Workers

SECTIONS = {
    "rules": cases.rules,
    "wild": cases.wild,
    "tilts": cases.tilts,
    "crashes": cases.crashes,
    "extras": cases.extras,
    "portfolio": cases.portfolio,
    "trading": cases.trading,
    "pooled": cases.pooled,
    "survivors": cases.survivors,
    "power": cases.planted,
    "models": cases.models,
    "pooled-models": cases.pooled_models,
    "sweep": cases.sweep,
    "traps": list,
}
RANDOM_PURCHASES = 500
MOST_FALSE_ALARMS, LEAST_POWER = 0.07, 0.9


def trial(case: Case, number: int) -> dict[str, Any]:
    """Each case has markets of its own, so the rows are independent."""
    seed = zlib.crc32(f"{case.name} {number}".encode())
    run, pipeline = case.start(case.simulate(case.bars, seed=seed))
    # This many matches rule out p <= 0.05. For the default 199 reruns it is the usual 10.
    enough = round(SIGNIFICANCE * (case.reruns + 1))
    test = LuckTest(pipeline, seed, case.reruns, enough_matches=enough)
    luck = test(run.account)
    chance = random_purchases(run.account, seed, RANDOM_PURCHASES).summary
    figures = luck.model_dump(exclude={"rerun_statistics"})
    if case.survivors and luck.p_value <= SIGNIFICANCE:
        figures["p_value"] = test(run.account, held=True).p_value
    return {"case": case.name, "number": number, "percentile": chance.percentile, **figures}


def trials(case: Case, store: Path | None) -> pd.DataFrame:
    """Those already in `store` are not run again."""
    lines = store.read_text().splitlines() if store and store.exists() else []
    rows = [row for row in map(json.loads, lines) if row["case"] == case.name][: case.markets]
    for row in Workers().map(partial(trial, case), range(len(rows), case.markets)):
        rows.append(row)
        if store:
            with store.open("a") as file:
                print(json.dumps(rows[-1]), file=file)
    return pd.DataFrame(rows).astype({"p_value": float, "percentile": float})


def share(hits: pd.Series) -> str:
    """With Clopper and Pearson's exact interval."""
    if hits.empty:
        return "none tested"
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci()
    return f"{hits.mean():.1%} ({low:.1%} to {high:.1%})"


def false_alarms(section: list[Case], store: Path | None, failed: list[str]) -> Iterator[Row]:
    """Adds to `failed` each case whose rate is significantly above the limit."""
    for case in section:
        tested = trials(case, store).dropna(subset="p_value")
        alarms = tested.p_value <= SIGNIFICANCE
        if alarms.empty or binom.sf(alarms.sum() - 1, len(alarms), MOST_FALSE_ALARMS) < 0.05:
            failed.append(case.name)
        yield {
            "Strategy": case.name,
            "Bars": f"{case.bars:,}",
            "Most reruns": case.reruns,
            "Markets": case.markets,
            "Tested": len(tested),
            "p <= 0.05 (95% interval)": share(alarms),
            "Mean gain a year": percent(tested.gain.mean(), signed=True),
            "Top 5% of random purchases": percent((tested.percentile >= 1 - SIGNIFICANCE).mean()),
        }


def power(store: Path | None, plot: Path | None) -> bool:
    """Whether each pattern, at its strongest, is found often enough. Untested counts as missed."""
    rows, points = [], []
    for case in cases.planted():
        table = trials(case, store)
        pattern, strength = case.name.split()
        found = table.p_value <= SIGNIFICANCE
        points.append((pattern, float(strength), found.mean()))
        rows.append(
            {
                "Pattern": pattern,
                "Strength": strength,
                "Markets": case.markets,
                "p <= 0.05 (95% interval)": share(found),
                "Mean gain a year": percent(table.gain.mean()),
                "Mean detectable gain": percent(table.detectable_gain.mean()),
            }
        )
    show(rows)
    curves = pd.DataFrame(points, columns=["pattern", "strength", "power"])
    if plot:
        draw(curves, plot)
    return bool((curves.groupby("pattern").power.last() >= LEAST_POWER).all())


def traps() -> Iterator[Row]:
    for name, (verdicts_on, markets) in cases.TRAPS.items():
        seen = list(Workers().map(verdicts_on, range(markets)))
        yield {
            "Case": name,
            "Markets": markets,
            "Any `edge` (95% interval)": share(pd.Series(["edge" in one for one in seen])),
            "`edge` the last time": percent(sum(one[-1] == "edge" for one in seen) / markets),
            "Any `unproven`": percent(sum("unproven" in one for one in seen) / markets),
        }


def draw(curves: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    units = {
        "trend": "Drift a bar, up or down",
        "reversal": "Part of the last return undone",
        "alpha": "Spread of 50 stocks' yearly alphas",
    }
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    axes = figure.subplots(1, len(units), sharey=True)
    for axis, (pattern, unit) in zip(axes, units.items(), strict=True):
        curve = curves[curves.pattern == pattern]
        axis.axhline(0.8, color="grey", linestyle=":")
        axis.plot(curve.strength, curve.power, marker="o")
        axis.set(title=pattern.capitalize(), xlabel=unit, ylim=(0, 1.05))
        axis.set_xticks(curve.strength)
        axis.xaxis.set_major_formatter(PercentFormatter(1, 1))
        axis.yaxis.set_major_formatter(PercentFormatter(1))
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Markets with p ≤ 0.05")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument("--store", type=Path, help="keep each trial in this file, and resume it")
    parser.add_argument("--plot", type=Path, help="draw the power curves in this file")
    arguments = parser.parse_args()
    names = arguments.sections or list(SECTIONS)
    if unknown := set(names) - SECTIONS.keys():
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    failed: list[str] = []
    without_edge = [case for name in names if name != "power" for case in SECTIONS[name]()]
    show(false_alarms(without_edge, arguments.store, failed))
    if "traps" in names:
        show(traps())
    if "power" in names and not power(arguments.store, arguments.plot):
        failed.append("power")
    if failed:
        sys.exit(f"Outside the limits: {', '.join(failed)}")


if __name__ == "__main__":
    main()
