"""Puts the five papers' claims to the test on real prices, with each model's defaults.

MMDR is also run as its paper was, on one fit to ten years.

Run `python benchmarks/findings.py`, or name the sections to run. BACKTESTS_TEST_DATA must name
the folder of price files that docs/findings.md describes.
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markdown_table import Row, show
from scipy.stats import binomtest

from backtests import Result, backtest, discover
from backtests.core.text import percent
from backtests.engine.engine import buy_and_hold
from backtests.engine.metrics import metrics_of
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Terms
from backtests.evidence.breakdown import purchases
from feeds import load_market, read_table
from feeds.market import Market
from signals import FuzzyForecaster
from strategies.core.plugins.discovery import load_plugin

# Files, and the tickers whose bad prints the reader refuses.
PANELS = {"1998_2001": "APH,FLIR,URBN,VAR", "2012_2017": "BHF,DHR,DXC,UA"}
FUZZY_METHODS = ("chen", "weighted", "refined", "type2", "two_factor", "jilani_burney")
MINED = ("bias_tree", "filter_tree", "bp_net", "fuzzy_ts", "mmdr")
CLAIMED_YEARS = 7


def run(strategy: str, data: Any, **options: Any) -> Result:
    return backtest(strategy, data, engine="compiled", **options)


def returns(result: Result) -> Row:
    return {
        "Years": f"{result.equity.index[1].year}-{result.equity.index[-1].year}",
        "Trades": result.metrics.trades,
        "In the market": percent(result.metrics.exposure, digits=0),
        "Return a year": percent(result.metrics.cagr),
        "Buy-and-hold": percent(result.buy_and_hold.cagr),
    }


def evidence(result: Result) -> Row:
    p_value = result.luck.p_value
    return {
        "Random runs beaten": percent(result.random_purchase.percentile, digits=0),
        "p": "n/a" if p_value is None else f"{p_value:.3f}",
        "Verdict": f"`{result.verdict}`" + "".join(f", `{doubt}`" for doubt in result.doubts),
    }


def bias_tree(data: Path, **options: Any) -> None:
    results = {
        ticker: run("bias_tree", data / f"daily/{ticker}.csv", **options)
        for ticker in ("MSFT", "INTC", "IBM")
    }
    show([{"Stock": name, **returns(one), **evidence(one)} for name, one in results.items()])
    show([{"Stock": name, **_purchases(one)} for name, one in results.items()])


def _purchases(result: Result) -> Row:
    bought = result.purchases
    return {
        "Purchases that rose": percent(bought.accuracy),
        "On random days": percent(bought.random_accuracy),
        "Mean return a purchase": percent(bought.mean_return, digits=2),
        "Mean on random days": percent(bought.random_mean_return, digits=2),
    }


def filter_tree(data: Path, **options: Any) -> None:
    economy = read_table(data / "macro/fred_md_2024.csv").frame[["M2SL", "CPIAUCSL"]]
    rows = []
    for name, file in (("NASDAQ", "IXIC"), ("TAIEX", "TAIEX")):
        path = data / f"daily/{file}.csv"
        screened = run("filter_tree", path, **options)
        results = {
            "none": run("filter_rule", path, start=screened.window.start, **options),
            "prices": screened,
        }
        if name == "NASDAQ":
            extra = {"economy": (economy, "45d")}
            results["money, inflation"] = run("filter_tree", path, extra=extra, **options)
        rows += (
            {
                "Market": name,
                "Screen": screen,
                **returns(result),
                "Mean purchase": percent(result.purchases.mean_return, digits=2),
                **evidence(result),
                "Timing gain a year": percent(result.luck.timing_gain),
                "In the latest third": percent(result.luck.latest_third_gain),
            }
            for screen, result in results.items()
        )
    show(rows)
    show([_filter_on_panel(data, years) for years in PANELS])


def _filter_on_panel(data: Path, years: str) -> Row:
    """Each stock alone, if it was listed throughout."""
    market = load_market(data / f"panel/sp500_{years}.csv.gz", exclude=PANELS[years])
    whole = np.array(market.tickers)[market.has_bar.all(axis=0)]
    stocks = pd.DataFrame(_screened_and_bare(market.select([ticker])) for ticker in whole)
    traded = stocks.dropna()
    return {
        "Panel": years.replace("_", "-"),
        "Stocks": len(stocks),
        "Median return a year: screened": percent(stocks.screened.median()),
        "Bare": percent(stocks.bare.median()),
        "Buy-and-hold": percent(stocks.held.median()),
        "Screened earned more": percent((stocks.screened > stocks.bare).mean(), digits=0),
        "Its mean purchase was better": percent(
            (traded.screened_purchase > traded.bare_purchase).mean(), digits=0
        ),
    }


def _screened_and_bare(market: Market) -> Row:
    screened = Pipeline(load_plugin("filter_tree"), Terms())(market).account
    bare = Pipeline(load_plugin("filter_rule"), Terms(), screened.window.index[0])(market).account
    return {
        "screened": metrics_of(screened).cagr,
        "bare": metrics_of(bare).cagr,
        "held": metrics_of(buy_and_hold(screened.window)).cagr,
        "screened_purchase": purchases(screened).mean_return,
        "bare_purchase": purchases(bare).mean_return,
    }


def bp_net(data: Path, **options: Any) -> None:
    # Its doubling on 21 May 1992 is real, and no split.
    market = load_market(data / "daily/SSEC_netease_gbk.csv", adjusted=True)
    periods = ({"start": "1997-01-01", "end": "2003-12-31"}, {"start": "2004-01-01"})
    show(
        [
            {
                **returns(result),
                "In all": percent(result.metrics.total_return),
                "Buy-and-hold in all": percent(result.buy_and_hold.total_return),
                **evidence(result),
            }
            for result in (run("bp_net", market, **period, **options) for period in periods)
        ]
    )
    # The paper's seven years are not known, so try them all.
    equity = run("bp_net", market, quick=True).equity
    year_ends = equity.groupby(equity.index.year).last().iloc[:-1]
    gains = year_ends.pct_change(CLAIMED_YEARS).dropna()
    show(
        [
            {
                "Seven years": f"{year - CLAIMED_YEARS + 1}-{year}",
                "Network": percent(own, digits=0),
                "Buy-and-hold": percent(held, digits=0),
                "Ratio of gains": f"{own / held:.1f}" if held > 0 else "n/a",
            }
            for year, own, held in gains.itertuples()
        ]
    )


def fuzzy_ts(data: Path, **options: Any) -> None:
    path = data / "daily/TAIEX.csv"
    bars = load_market(path).bars()
    errors = pd.DataFrame({year: _late_errors(bars.loc[str(year)]) for year in range(1995, 2015)})
    show(
        [
            {
                "Forecast": method,
                **{str(year): f"{by_year[year]:.0f}" for year in range(1995, 2000)},
                "Mean, 1995-2014": f"{by_year.mean():.1f}",
                "Years better than yesterday's close": (by_year < errors.iloc[0]).sum(),
            }
            for method, by_year in errors.iterrows()
        ]
    )
    result = run("fuzzy_ts", path, **options)
    show([{**returns(result), **evidence(result)}])


def _late_errors(year: pd.DataFrame) -> pd.Series:
    """RMSE of next-day forecasts in November and December, by fits to the ten months before."""
    late = year.index.month >= 11
    forecasts = pd.DataFrame({"yesterday's close": year.close})
    second = year.high - year.low
    for method in FUZZY_METHODS:
        fit = FuzzyForecaster(method=method).fit(year.close[~late], second[~late])
        forecasts[f"`{method}`"] = fit.forecast(
            year.close, second=second, high=year.high, low=year.low
        )
    return (forecasts.shift().sub(year.close, axis=0)[late] ** 2).mean() ** 0.5


def mmdr(data: Path, **options: Any) -> None:
    bars = read_table(data / "daily/GSPC.csv").frame.loc["1985":]
    training = len(bars.loc[:"1994"])
    one_fit = {"min_train_bars": training, "train_bars": training, "refit_bars": len(bars)}
    periods = {"start": "1994-12-30", "end": "1996-12-31"}, {"start": "1997-01-01"}
    usual = [run("mmdr", bars, **period, **options) for period in periods]
    result, since = (run("mmdr", bars, params=one_fit, **period, **options) for period in periods)
    explanation = result.explanations[0]
    signs, rules = explanation.held_up.iloc[0], explanation.held_up.iloc[1:]
    best = rules.loc[rules.probability_in_training.idxmax()]
    forecasts, right = (round(signs.bars * part) for part in (1 - signs.declined, signs.right))
    low, high = binomtest(right, forecasts).proportion_ci()
    later = result.market.bars().close.pct_change(5).shift(-5).iloc[training - 1 :].dropna()
    print(f"\n{explanation.rules.splitlines()[0]}")
    measures = {
        "Rules' mean probability in training": percent(rules.probability_in_training.mean()),
        "The same in 1995-96": percent(rules.probability_afterwards.mean()),
        "Best rule in training": percent(best.probability_in_training),
        "That rule in 1995-96": (
            f"{percent(best.probability_afterwards)} of {best.pairs_afterwards:,.0f} pairs"
        ),
        "Best rule in 1995-96, with hindsight": percent(rules.probability_afterwards.max()),
        "Days with a forecast of the sign": f"{forecasts} of {signs.bars:.0f}",
        "Signs that were right": f"{right / forecasts:.1%} ({low:.0%} to {high:.0%})",
        'Always forecasting "up"': percent((later > 0).mean()),
    }
    show([{"Measure": name, "Value": value} for name, value in measures.items()])
    fits = {"the defaults": usual, "one fit, 1985-94": (result, since)}
    show(
        {"Training": name, **returns(one), **evidence(one)}
        for name, results in fits.items()
        for one in results
    )


def pooled(data: Path, **options: Any) -> None:
    """The luck tests stop at 39 reruns, to save time."""
    models = dict.fromkeys((*MINED, "logistic"), {"pooled": True})  # noqa: RUF024
    rows = []
    for years, faulty in PANELS.items():
        members = data / "panel/sp500_members.csv"
        market = load_market(data / f"panel/sp500_{years}.csv.gz", exclude=faulty, members=members)
        for name, params in (models | {"boosted_rank": {}}).items():
            result = run(name, market, params=params, reruns=39, **options)
            rows.append({"Model": f"`{name}`", **returns(result), **_gain(result)})
    show(rows)


def industries(data: Path, **options: Any) -> None:
    path = data / "french/49_Industry_Portfolios.CSV.gz"
    market = load_market(path, returns="percent", members="all")
    factors = data / "french/F-F_Research_Data_Factors_daily.CSV.gz"
    rows = []
    for start in (None, "2000-01-01"):
        for label, bottom in (("top fifth", 0), ("top less bottom fifth", 0.2)):
            params = {"lookback": 11, "skip": 0, "every": 1, "top": 0.2, "bottom": bottom}
            result = run(
                "momentum_rank", market, params=params, start=start, factors=factors, **options
            )
            ranking, fit = result.ranking, result.factors
            more = {
                "IC (t)": f"{ranking.ic:.3f} ({ranking.ic_t:.1f})",
                "Three-factor alpha (t)": f"{percent(fit.alpha)} ({fit.alpha_t:.1f})",
            }
            rows.append({"Holds": label, **returns(result), **more, **_gain(result)})
    show(rows)


def discoveries(data: Path, jobs: int | None, **options: Any) -> None:
    sources = {name: {"data": data / f"daily/{name}.csv"} for name in ("SPY", "MSFT")}
    for years, faulty in PANELS.items():
        panel, members = data / f"panel/sp500_{years}.csv.gz", data / "panel/sp500_members.csv"
        sources[years.replace("_", "-")] = {"data": panel, "exclude": faulty, "members": members}
    rows, rules = [], []
    for name, source in sources.items():
        found = discover(**source, jobs=jobs)
        best, later = found.rules[0], found.rules[0].holdout
        rows.append(
            {
                "Prices": name,
                "Searched to": found.window.end,
                "Rules": f"{found.rules_searched:,}",
                "Survive": found.survivors,
                "Best p": f"{best.p_adjusted:.2f}",
                "Verdict": ", ".join(f"`{word}`" for word in (found.verdict, *found.doubts)),
                "Its holdout": percent(later.metrics.total_return, digits=0),
                "Buy-and-hold": percent(later.buy_and_hold.total_return, digits=0),
                "Random runs beaten": percent(later.random_purchase.percentile, digits=0),
            }
        )
        rules.append({"Prices": name, "The best rule": best.text})
    show(rows)
    show(rules)


def _gain(result: Result) -> Row:
    shown = {"Gain a year": percent(result.luck.gain), "Costs": percent(result.luck.cost_drag)}
    return shown | {key: evidence(result)[key] for key in ("p", "Verdict")}


SECTIONS: dict[str, Callable[..., None]] = {
    section.__name__: section
    for section in (bias_tree, filter_tree, bp_net, fuzzy_ts, mmdr, pooled, industries, discoveries)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument("--quick", action="store_true", help="skip the luck tests")
    parser.add_argument("--jobs", type=int, help="cores to use; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    if not (folder := os.environ.get("BACKTESTS_TEST_DATA")):
        sys.exit("Set BACKTESTS_TEST_DATA to the folder of real prices; see docs/findings.md.")
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}")
        SECTIONS[name](Path(folder), quick=arguments.quick, jobs=arguments.jobs)


if __name__ == "__main__":
    main()
