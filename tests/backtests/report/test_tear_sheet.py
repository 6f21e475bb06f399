import base64
import gc
import pickle
import re
from itertools import groupby
from math import ceil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import backtests
from backtests.report import figures
from backtests.report.tear_sheet import Curves, curves_of, tear_sheet
from backtests.report.tear_sheet_tables import metrics_table, remarks
from feeds.simulator import simulate_market
from signals import Signal

REPEATED = {
    "Cumulative Return": "total_return",
    "CAGR": "cagr",
    "Sharpe": "sharpe",
    "Max Drawdown": "max_drawdown",
    "Volatility (ann.)": "volatility",
}


class Constant(Signal):
    weight: float = 0.0

    def generate(self, bars):
        return bars.close * 0 + self.weight


class Late(Signal):
    def generate(self, bars):
        return pd.Series(np.arange(len(bars)) > 250, bars.index)


def run(strategy, market, **options):
    return backtests.backtest(strategy, market, quick=True, engine="compiled", jobs=1, **options)


def crossing(market, **options):
    return run("sma_cross", market, params={"fast": 3, "slow": 10}, **options)


def shown_metrics(result):
    sheet = tear_sheet(curves_of(result))
    rows = filter(None, metrics_table(sheet, result).rows)
    return {label.text: [cell.text for cell in cells] for label, *cells in rows}


def assert_agree(cells, field, result):
    for cell, metrics in zip(cells, (result.metrics, result.buy_and_hold), strict=True):
        expected = metrics[field] * (100 if cell.endswith("%") else 1)
        assert float(cell.strip("%").replace(",", "")) == pytest.approx(expected, abs=0.00501)


def drawing(sheet, name):
    (plot,) = (plot for plot in sheet.plots if f'"quantstats: {name}"' in plot)
    return base64.b64decode(re.search(r"base64,([^\"]+)", str(plot))[1]).decode()


def sheet_of(strategy, buy_and_hold):
    values = pd.DataFrame(1.0, pd.bdate_range("2020-01-06", periods=len(strategy)), ["cash"])
    values = values.assign(strategy=strategy, buy_and_hold=buy_and_hold)
    return tear_sheet(Curves(values, (len(values) - 1) / 252, 0.0))


def rates_file(folder):
    (folder / "rates.csv").write_text("date,fraction\n1999-01-01,0.01\n2001-06-01,0.15\n")
    return str(folder / "rates.csv")


@pytest.mark.parametrize(
    "make",
    [
        lambda _: crossing(simulate_market(600)),
        lambda _: crossing(simulate_market(600, volatility=0.001), cash_rate=0.08),
        lambda folder: crossing(simulate_market(600), cash_rate=rates_file(folder)),
        lambda _: crossing(simulate_market(200, freq="W-FRI"), cash_rate=0.03),
        lambda _: crossing(simulate_market(500, freq="D")),
        lambda _: run(Late(), simulate_market(500)),
        lambda _: run("buy_and_hold", simulate_market(80, drift=-0.02, volatility=0.001)),
        lambda _: run("buy_and_hold", simulate_market(5)),
    ],
    ids=["daily", "cash rate", "rates", "weekly", "seven-day", "late", "only falls", "five bars"],
)
def test_repeated_figures_agree(make, tmp_path, no_plots):
    result = make(tmp_path)
    shown = shown_metrics(result)
    for label, field in REPEATED.items():
        assert_agree(shown[label], field, result)


def test_intraday_figures_agree_or_say_that_they_are_daily(no_plots):
    result = crossing(simulate_market(2000, freq="h", volatility=0.003, drift=0), cash_rate=0.02)
    shown = shown_metrics(result)
    assert_agree(shown["Cumulative Return"], "total_return", result)
    assert_agree(shown["CAGR"], "cagr", result)
    assert not {"Sharpe", "Max Drawdown", "Volatility (ann.)"} & set(shown)
    closes = np.r_[result.costs.cash, result.equity.strategy.resample("D").last()]
    deepest = (closes / np.maximum.accumulate(closes) - 1).min()
    assert shown["Max Drawdown, daily closes"][0] == f"{deepest:.2%}"


def test_a_week_is_not_called_a_day(no_plots):
    shown = shown_metrics(crossing(simulate_market(200, freq="W-FRI")))
    assert "Best Period" in shown
    assert "Best Day" not in shown


def test_a_ruined_account_agrees(no_plots):
    bars = simulate_market(300).bars()
    bars.iloc[200:, :4] *= 2.7
    result = run(Constant(weight=-1), bars, adjusted=True)
    assert result.metrics.final_equity < 0
    shown = shown_metrics(result)
    assert_agree(shown["Cumulative Return"], "total_return", result)
    assert_agree(shown["CAGR"], "cagr", result)
    assert_agree(shown["Max Drawdown, to the ruin"], "max_drawdown", result)


@pytest.mark.parametrize("cash_rate", [0, 0.03])
def test_without_trades_it_is_of_buy_and_hold(cash_rate, no_plots):
    result = run(Constant(), simulate_market(300), cash_rate=cash_rate)
    sheet = tear_sheet(curves_of(result))
    assert shown_metrics(result)["Max Drawdown"] == [f"{result.buy_and_hold.max_drawdown:.2%}"]
    assert "buy-and-hold alone" in remarks(sheet, result)[0]


def test_returns_that_would_be_taken_for_prices_are_not_shown(no_plots):
    sheet = sheet_of([1, 1.1, 2.75, 2.75], [1, 1.1, 2.75, 2.75])
    assert sheet.metrics is None
    assert "metrics" in sheet.left_out


@pytest.mark.parametrize("held", [[1, 0.9, 0.8, 0.7, 0.75], [1, 1.1, 0.77, 1.2, 1.3]])
def test_a_lone_drawdown_from_the_first_day_is_found(held, no_plots):
    sheet = sheet_of([1, 0.9, 0.8, 1.1, 1.2], held)
    assert [one["Avg. Drawdown"] for one in sheet.metrics.values()] == pytest.approx([-0.2, -0.3])
    own = sheet.metrics["Strategy"]
    assert [own[f"Max DD Period {end}"] for end in ("Start", "End")] == ["2020-01-07", "2020-01-08"]


def test_a_small_steady_fall_is_shaded_and_has_distinct_ticks():
    falling = np.cumprod(np.r_[1, np.random.default_rng(0).uniform(0.9998, 1, 60)])
    sheet = sheet_of(falling, falling)
    assert "fill: #ff0000; opacity: 0.1" in drawing(sheet, "worst drawdowns")
    for name in ("cumulative returns", "worst drawdowns", "underwater plot", "return quantiles"):
        ticks = re.findall(r">(-?[\d.]+%)<", drawing(sheet, name))
        assert len(set(ticks)) == len(ticks) > 2


@pytest.mark.parametrize(
    "name",
    [
        "cumulative returns",
        "yearly returns",
        "distribution of monthly returns",
        "rolling volatility",
        "underwater plot",
    ],
)
def test_the_plots_are_in_our_colours(name, sheet):
    svg = drawing(sheet, name)
    assert figures.STRATEGY in svg
    assert (figures.BUY_AND_HOLD in svg) == (name != "underwater plot")
    assert not re.search("#fedd78|#348dc1", svg)


def test_the_years_agree(result, sheet):
    assert [year.label for year in result.by_year] == list(sheet.years.index.astype(str))
    expected = [[year.strategy, year.buy_and_hold] for year in result.by_year]
    np.testing.assert_allclose(sheet.years.iloc[:, :2] / 100, expected, atol=1e-12)


def by_definition(equity, other, cash, per_year):
    """From the accounts' values, with numpy and scipy."""
    r, b, c = (np.diff(one) / one.to_numpy()[:-1] for one in (equity, other, cash))
    x, wins, losses, years = r - c, r[r > 0], r[r < 0], len(r) / per_year
    total, last = equity.iloc[-1] / equity.iloc[0], equity.index[-1]
    cagr, rate = total ** (1 / years) - 1, (cash.iloc[-1] / cash.iloc[0]) ** (1 / years) - 1
    depth = (equity / equity.cummax() - 1)[1:]
    spells = [list(days) for under, days in groupby(depth.index, lambda d: depth[d] < 0) if under]
    deepest = min(spells, key=lambda days: depth[days].min())
    lengths = [(days[-1] - days[0]).days + 1 for days in spells]
    ulcer, line, sharpe = (
        (depth**2).mean() ** 0.5,
        stats.linregress(b - c, x),
        x.mean() / x.std(ddof=1),
    )
    skew, kurtosis = stats.skew(r, bias=False), stats.kurtosis(r, bias=False)
    normal = stats.norm(r.mean(), r.std(ddof=1))
    months, quarters, calendar = (
        pd.concat([equity[:1], equity[1:].resample(rule).last()]).pct_change()[1:]
        for rule in ("ME", "QE", "YE")
    )

    def since(count):
        return equity.iloc[-1] / equity[: last - pd.DateOffset(months=count)].iloc[-1]

    def longest(flags):
        return max(len(list(run)) for flag, run in groupby(flags) if flag)

    def rising(returns):
        return (returns > 0).sum() / (returns != 0).sum()

    error = ((1 - skew * sharpe + (kurtosis + 2) / 4 * sharpe**2) / (len(r) - 1)) ** 0.5
    return {
        "Risk-Free Rate": rate, "Active Periods": (abs(x) > 1e-12).mean(),
        "Cumulative Return": total - 1, "CAGR": cagr, "Sharpe": sharpe * per_year**0.5,
        "Prob. Sharpe Ratio": stats.norm.cdf(sharpe / error),
        "Sortino": x.mean() / (np.minimum(x, 0) ** 2).mean() ** 0.5 * per_year**0.5,
        "Omega": x[x > 0].sum() / -x[x < 0].sum(), "Calmar": cagr / -depth.min(),
        "Volatility (ann.)": r.std(ddof=1) * per_year**0.5, "Skew": skew, "Kurtosis": kurtosis,
        "Max Drawdown": depth.min(), "Max DD Date": str(depth.idxmin().date()),
        "Max DD Period Start": str(deepest[0].date()), "Max DD Period End": str(deepest[-1].date()),
        "Longest DD Days": max(lengths), "Avg. Drawdown Days": np.mean(lengths),
        "Avg. Drawdown": np.mean([depth[days].min() for days in spells]),
        "Recovery Factor": (total - 1) / -depth.min(), "Ulcer Index": ulcer,
        "Ulcer Performance Index": (cagr - rate) / ulcer,
        "Avg. Win": wins.mean(), "Avg. Loss": losses.mean(),
        "Payoff Ratio": wins.mean() / -losses.mean(), "Profit Factor": wins.sum() / -losses.sum(),
        "Gain/Pain Ratio": r.sum() / -losses.sum(),
        "Tail Ratio": np.percentile(r, 95) / -np.percentile(r, 5),
        "Outlier Win Ratio": np.percentile(r, 99) / wins.mean(),
        "Outlier Loss Ratio": np.percentile(r, 1) / losses.mean(),
        "Daily Value-at-Risk": normal.ppf(0.05),
        "Expected Shortfall (cVaR)": normal.expect(lb=-1, ub=normal.ppf(0.05)) / 0.05,
        "Max Consecutive Wins": longest(r > 0), "Max Consecutive Losses": longest(r < 0),
        "MTD": months.iloc[-1], "3M": since(3) - 1, "6M": since(6) - 1, "YTD": calendar.iloc[-1],
        "1Y": since(12) - 1, **{f"{n}Y (ann.)": since(12 * n) ** (1 / n) - 1 for n in (3, 5, 10)},
        "Best Day": r.max(), "Worst Day": r.min(), "Best Month": months.max(),
        "Worst Month": months.min(), "Best Year": calendar.max(), "Worst Year": calendar.min(),
        "Avg. Up Month": months[months > 0].mean(), "Avg. Down Month": months[months < 0].mean(),
        "Win Days": rising(r), "Win Month": rising(months), "Win Quarter": rising(quarters),
        "Win Year": rising(calendar), "Beta": line.slope, "Alpha": line.intercept * per_year,
        "Correlation": np.corrcoef(r, b)[0, 1], "R^2": np.corrcoef(r, b)[0, 1] ** 2,
        "Information Ratio": (r - b).mean() / ((r - b).std(ddof=1) or np.nan) * per_year**0.5,
        "Treynor Ratio": (cagr - rate) / line.slope,
    }  # fmt: skip


@pytest.mark.parametrize("cash_rate", [0, 0.04])
def test_every_figure_equals_its_definition(cash_rate, no_plots):
    result = run("sma_cross", "MSFT", cash_rate=cash_rate)
    values, per_year = curves_of(result).values, result.window.bars_per_year
    own, held = tear_sheet(curves_of(result)).metrics.values()
    assert own == pytest.approx(by_definition(*(values[one] for one in values), per_year))
    expected = by_definition(values.buy_and_hold, values.buy_and_hold, values.cash, per_year)
    relative = dict.fromkeys(list(own)[-6:])
    assert held == pytest.approx(expected | relative) and "R^2" in relative


def test_the_plots_show_what_they_say(monkeypatch):
    drawn, result = {}, run("sma_cross", "MSFT", end="2005-12-31", cash_rate=0.03)
    monkeypatch.setattr(
        figures, "image", lambda figure, name, **_: drawn.setdefault(name[12:], figure.axes[0])
    )
    tear_sheet(curves_of(result))
    equity, per_year = result.equity, result.window.bars_per_year
    own, held = (equity[name].pct_change()[1:] for name in equity)
    half, excess = ceil(per_year / 2), own - (1.03 ** (1 / per_year) - 1)
    shortfall = (excess.clip(upper=0) ** 2).rolling(half).mean() ** 0.5
    for name, expected in {
        "cumulative returns": (1 + own).cumprod() - 1,
        "summed returns": own.cumsum(),
        "underwater plot": (equity.strategy / equity.strategy.cummax() - 1)[1:],
        "rolling beta": own.rolling(half).cov(held) / held.rolling(half).var(),
        "rolling volatility": own.rolling(half).std() * per_year**0.5,
        "rolling Sharpe ratio": excess.rolling(half).mean()
        / excess.rolling(half).std()
        * per_year**0.5,
        "rolling Sortino ratio": excess.rolling(half).mean() / shortfall * per_year**0.5,
    }.items():
        lasts = [np.asarray(line.get_ydata(), float)[-1] for line in drawn[name].lines]
        assert pytest.approx(expected.iloc[-1]) in lasts, name
    months = (1 + own).resample("ME").prod() - 1
    assert f"{100 * months['2003-06'].item():.2f}" in [
        one.get_text() for one in drawn["monthly returns"].texts
    ]
    assert len(drawn) == 14


def test_the_deepest_drawdowns_are_shaded_and_not_the_longest(monkeypatch):
    slow = [*np.linspace(1, 0.99, 20), 1.001]
    level = np.cumprod(np.r_[1, *[np.array(slow[1:]) / slow[:-1]] * 6, 0.5, 2.1])
    drawn = {}
    monkeypatch.setattr(
        figures, "image", lambda figure, name, **_: drawn.setdefault(name[12:], figure.axes[0])
    )
    sheet_of(level, level)
    widths = sorted(patch.get_width() for patch in drawn["worst drawdowns"].patches)
    assert len(widths) == 5 and widths[0] < 5 < widths[1]


def test_no_plot_costs_a_run(monkeypatch):
    closes = pd.Series(
        100 * 1.006 ** np.arange(200), pd.date_range("2020-01-03", periods=200, freq="W-FRI")
    )
    result = run("buy_and_hold", closes.rename("close"))
    assert "rolling beta" in tear_sheet(curves_of(result)).left_out
    monkeypatch.setattr("backtests.report.charts.chart_data", lambda _: 1 / 0)
    page = (
        result.updated(sheet=sheet_of([1, 2], [1, 2])).save("o", True) / "report.html"
    ).read_text()
    assert "could not be drawn: ZeroDivisionError" in page and "Total return" in page


def test_the_years_stand_under_their_bars(sheet):
    svg = drawing(sheet, "yearly returns")
    labels = re.findall(r"translate\(([\d.]+) [\d.]+\) rotate\(-30\)\">(\d{4})<", svg)
    assert [year for _, year in labels] == ["2000", "2001", "2002"]
    assert np.diff([float(x) for x, _ in labels]).min() > 100  # of about 400 points


def test_it_is_repeatable_picklable_and_leaves_no_trace(result, sheet, recwarn, caplog):
    import matplotlib
    from matplotlib import pyplot

    with matplotlib.rc_context({"lines.linewidth": 9, "font.family": "serif"}):
        own_figure = pyplot.figure()
        before = dict(matplotlib.rcParams)
        again = tear_sheet(pickle.loads(pickle.dumps(curves_of(result))))
        assert dict(matplotlib.rcParams) == before
    assert pyplot.get_fignums() == [own_figure.number]
    pyplot.close(own_figure)
    assert pickle.loads(pickle.dumps(again)).plots == sheet.plots
    assert gc.isenabled()
    assert not recwarn.list
    assert not caplog.records
