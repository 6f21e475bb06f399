import base64
import gc
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import backtests
from backtests.report import figures
from backtests.report.tear_sheet import Curves, curves_of, tear_sheet
from backtests.report.tear_sheet_tables import MEANINGS, metrics_table, remarks
from feeds.simulator import simulate_market
from signals import Signal

REPEATED = {
    "Cumulative Return": "total_return",
    "CAGR": "cagr",
    "All-time (ann.)": "cagr",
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


def test_the_risk_of_ruin_is_in_percent(no_plots):
    result = run("buy_and_hold", simulate_market(80, drift=-0.05, volatility=0.001))
    assert shown_metrics(result)["Risk of Ruin"] == ["100.00%", "100.00%"]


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
    assert sheet.metrics.loc["Avg. Drawdown"].tolist() == ["-20.0%", "-30.0%"]
    assert sheet.metrics.loc["Max DD Period Start", "Strategy"] == "2020-01-07"
    assert sheet.metrics.loc["Time in Market", "Strategy"] == "100.0%"
    assert set(sheet.metrics.index) == {"", *MEANINGS}
    assert sheet.drawdowns.to_numpy().tolist() == [
        ["2020-01-07", "2020-01-08", pytest.approx(-20), 2]
    ]


def test_a_small_steady_fall_is_shaded_and_has_distinct_ticks():
    falling = np.cumprod(np.r_[1, np.random.default_rng(0).uniform(0.9998, 1, 60)])
    sheet = sheet_of(falling, falling)
    assert "fill: #ff0000; opacity: 0.1" in drawing(sheet, "longest drawdowns")
    for name in ("cumulative returns", "longest drawdowns", "underwater plot", "return quantiles"):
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


def test_it_holds_all_that_quantstats_own_page_does(result, sheet, tmp_path):
    returns = result.equity.pct_change().iloc[1:]
    with figures.style({"backend": "svg"}), warnings.catch_warnings(action="ignore"):
        import quantstats

        quantstats.reports.html(
            returns.strategy, returns.buy_and_hold, output=tmp_path / "own.html",
            periods_per_year=result.window.bars_per_year, match_dates=False,
        )  # fmt: skip
    page = (tmp_path / "own.html").read_text("utf-8")
    table = page[page.index("Key Performance Metrics") :].partition("</table>")[0]
    rows = re.findall(r"<tr><td>([^<]+)</td><td>([^<]*)</td><td>([^<]*)</td></tr>", table)
    ours = sheet.metrics[sheet.metrics.index != ""]
    assert len(rows) > 70
    assert [(name, held, own) for name, own, held in ours.itertuples()] == rows
    assert len(sheet.plots) == page.count("<svg") == 14
    assert set(ours.index) == set(MEANINGS)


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
