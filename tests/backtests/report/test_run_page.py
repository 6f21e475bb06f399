import json
import re

import numpy as np
import pandas as pd
import pytest

from backtests.core.document import Cell, Document, ReportTable
from backtests.core.records import TickerProfit
from backtests.report import charts
from backtests.report.html import page
from backtests.report.run_page import trade_table
from feeds.simulator import simulate_market


def run_page(result, sheet):
    return result.updated(sheet=sheet).to_html()


def chart_data(html):
    return json.loads(re.search(r'id="chart-data">(.*?)</script>', html)[1])


def test_the_same_result_gives_the_same_bytes(result, sheet, html):
    assert run_page(result, sheet) == html
    assert result._repr_html_() == result._repr_html_()


def test_the_charts_agree_with_the_figures(result, html):
    data = chart_data(html)
    equity, luck = data["equity"], data["luck"]
    assert equity["values"]["strategy"][-1] == pytest.approx(result.metrics.final_equity, abs=0.01)
    assert min(equity["falls"]["strategy"]) == pytest.approx(result.metrics.max_drawdown, abs=1e-5)
    high = equity["band"]["high"][-1] / result.costs.cash - 1
    assert high == pytest.approx(result.random_purchase.high_return, abs=1e-3)
    assert sum(len(prices["trades"]) for prices in data["prices"]) == result.metrics.trades
    counts, centres = np.array(luck["counts"]), np.array(luck["centres"])
    assert counts.sum() == result.luck.reruns
    assert counts[centres > luck["real"]].sum() == result.luck.matches


@pytest.mark.parametrize("count", [50, 1001, 99_999])
def test_thinning_keeps_the_ends_and_the_extremes(count):
    values = np.random.default_rng(count).standard_normal((count, 3)).cumsum(axis=0)
    rows = charts.kept_rows(values, 600)
    assert len(rows) <= 602
    assert {0, count - 1, *values.argmin(axis=0), *values.argmax(axis=0)} <= set(rows)


def enlarged(result, bars, tickers, trades):
    market = simulate_market(bars, tickers, freq="min", volatility=0.0005, drift=0)
    curves = {"strategy": market.close[:, 0] * 1e3, "buy_and_hold": market.open[:, -1] * 1e3}
    table = result.trades.sample(trades, replace=True, random_state=0).reset_index(drop=True)
    random = np.random.default_rng(0)
    table["ticker"] = random.choice(market.tickers, trades)
    table["return"] = random.normal(0, 0.05, trades)
    return result.updated(
        market=market,
        data=result.data.model_copy(update={"tickers": list(market.tickers)}),
        equity=pd.DataFrame(curves, market.index),
        trades=table,
        by_ticker=[TickerProfit(ticker=name, trades=1, pnl=1.0) for name in market.tickers],
    )


@pytest.mark.parametrize(("bars", "tickers"), [(1_000_000, 1), (5000, 500)])
def test_a_huge_run_makes_a_small_page(result, sheet, bars, tickers):
    html = run_page(enlarged(result, bars, tickers, 100_000), sheet)
    assert len(html.encode()) < 4_000_000
    assert "trades.csv holds them all" in html


def test_a_shortened_trade_list_keeps_the_best_and_worst(result):
    huge = enlarged(result, 100, 1, 20_000)
    table = trade_table(huge)
    shown = [row[table.headings.index("return")].value for row in table.rows]
    assert len(shown) < 3000
    assert (min(shown), max(shown)) == (huge.trades["return"].min(), huge.trades["return"].max())


def test_names_stay_text(hostile, sheet):
    for html in run_page(hostile, sheet), hostile._repr_html_():
        assert "&lt;/script&gt;&lt;img src=x" in html
        assert "<img src=x" not in html
        assert "\x1b" not in html


def test_a_notebook_is_not_restyled(result):
    html = result._repr_html_()
    assert not re.search("<(style|script|link|html|body)", html)
    assert '<img src="data:image/svg+xml' in html
    assert f"{result.metrics.total_return:+.1%}" in html


def test_a_link_cannot_become_a_script():
    table = ReportTable(["Page"], [[Cell("open", path="javascript:alert(1)/a b.html")]])
    html = page(Document("Links", page=lambda: [table]))
    assert 'href="javascript%3Aalert%281%29/a%20b.html"' in html
