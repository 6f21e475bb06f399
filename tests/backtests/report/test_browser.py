import backtrader as bt
import numpy as np
import pytest

import backtests
from feeds.simulator import simulate_market

STRATEGY_BLUE = [0, 114, 178]
CHOSEN_PINK = [204, 121, 167]
DARK_GREY = [86, 96, 112]
COUNT_PIXELS = """(canvas, colour) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4)
    count += data[at + 3] > 200 && colour.every((level, n) => Math.abs(data[at + n] - level) < 8);
  return count;
}"""


class Idle(bt.Strategy):
    pass


class Alternating(bt.Strategy):
    def next(self):
        self.close() if self.position else self.buy(size=500)


def span(page, name):
    script = "holder => holder.chart.scales.x.max - holder.chart.scales.x.min"
    return page.locator(f"#{name}-chart").evaluate(script)


def column(page, section, position):
    return page.locator(f"#{section} tbody td:nth-child({position})").all_inner_texts()


def test_the_first_screen_answers_and_every_chart_is_drawn(visit, html, result):
    page = visit(html)
    assert page.locator(".verdict p").inner_text() == result.verdict_text
    setting = page.locator(".facts.across").inner_text()
    assert f"{result.window.start} to {result.window.end}" in setting
    assert "2 bps commission" in setting
    for part in (".verdict", ".facts.across", "#equity-chart", "#figures"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] <= 800
    colours = dict.fromkeys(["equity", "price", "drawdown", "years", "costs"], STRATEGY_BLUE)
    for name, colour in {**colours, "luck": DARK_GREY}.items():
        assert page.locator(f"#{name}-chart canvas").evaluate(COUNT_PIXELS, colour) > 100, name
    widths = page.locator(".sheet img").evaluate_all("all => all.map(one => one.naturalWidth)")
    assert len(widths) == 14
    assert min(widths) > 0
    legend = page.locator("#equity-chart .u-legend").inner_text()
    assert result.window.end in legend
    assert f"{result.metrics.final_equity:,.0f}" in legend


def test_the_charts_zoom_and_tell_of_a_trade(visit, html, result):
    page = visit(html)
    equity = page.locator("#equity-chart")
    equity.get_by_label("Zoom in").click()
    zoomed = span(page, "equity")
    equity.get_by_role("button", name="Log scale").click()
    assert equity.evaluate("holder => holder.chart.scales.y.distr") == 3
    assert span(page, "equity") == zoomed

    whole, chart = span(page, "price"), page.locator("#price-chart")
    chart.get_by_label("Zoom in").click()
    assert span(page, "price") == pytest.approx(whole / 2)
    chart.get_by_label("Show all dates").click()
    plot = chart.locator(".u-over")
    plot.hover(position={"x": 100, "y": 100})
    page.mouse.down()
    plot.hover(position={"x": 200, "y": 100})
    page.mouse.up()
    assert span(page, "price") == pytest.approx(whole * 100 / plot.bounding_box()["width"], 0.05)

    other, zoomed = chart.locator("option").nth(1).inner_text(), span(page, "price")
    for ticker in (1, 0):
        chart.locator("select").select_option(index=ticker)
        assert span(page, "price") == zoomed
    trades = result.trades.head(25).iloc[10:]
    row = (trades.exit_date - trades.entry_date)[trades.ticker == other].idxmin()
    page.locator("#trades tbody tr").nth(row).click()
    assert chart.locator("select").input_value() == other
    low, high = chart.evaluate("({ chart }) => [chart.scales.y.min, chart.scales.y.max]")
    assert high - low < 0.8 * np.ptp(result.market.bars(other).close)  # it fits what is in view
    plot.hover()
    trade, tip = trades.loc[row], chart.locator(".tip").inner_text()
    assert f"{trade['return']:+.2%} after costs" in tip
    assert f"In {trade.entry_date:%Y-%m-%d} at {trade.entry_price:.2f}: the target is" in tip
    assert chart.locator(".chosen").inner_text() == tip
    assert chart.locator("canvas").evaluate(COUNT_PIXELS, CHOSEN_PINK) > 500


def test_trades_and_charts_work_by_keyboard_and_touch(visit, html, result):
    page = visit(html, width=390)
    chart, trades = page.locator("#price-chart"), result.trades
    page.locator("#trades tbody tr").nth(3).press("Enter")
    assert f"In {trades.entry_date[3]:%Y-%m-%d}" in chart.locator(".chosen").inner_text()
    chart.get_by_role("button", name="Next trade").tap()
    following = trades[4:].query(f"ticker == '{trades.ticker[3]}'").entry_date.iloc[0]
    assert f"In {following:%Y-%m-%d}" in chart.locator(".chosen").inner_text()
    chart.locator(".u-over").tap()
    assert f"In {following:%Y-%m-%d}" in chart.locator(".tip").inner_text()
    for _ in range(2):
        page.locator("#equity-chart").press("ArrowLeft")
    assert (
        f"{result.equity.index[-3]:%Y-%m-%d}"
        in page.locator("#equity-chart .u-legend").inner_text()
    )


def test_a_date_gives_the_holdings_and_the_open_trades(visit, html, result):
    page, day = visit(html), "2001-06-13"
    page.get_by_label("Show the holdings on").fill(day)
    listed = page.locator(".held li").all_inner_texts()
    assert set(listed[:-1]) == {
        f"{name} {part:.1%}" for name, part in result.weights.loc[day].items()
    }
    page.locator("#trades").get_by_label("Filter").fill(day)
    spanning = result.trades.query(f"entry_date <= '{day}' <= exit_date").entry_date
    assert column(page, "trades", 2) == list(spanning.astype(str)) and len(spanning) == 2


def test_the_dark_theme_is_dark_but_paper_is_not(visit, html, result):
    page = visit(html, color_scheme="dark")
    colour = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(colour) == "rgb(20, 24, 29)"
    assert page.locator("#drawdown-chart canvas").evaluate(COUNT_PIXELS, STRATEGY_BLUE) == 0
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.evaluate(colour) == "rgb(255, 255, 255)"
    assert page.locator("#equity-chart canvas").evaluate(COUNT_PIXELS, STRATEGY_BLUE) > 100
    assert page.locator("#trades tbody tr").count() == len(result.trades) > 25
    assert page.locator("#price-chart .printed").inner_text() in result.data.tickers


def test_the_trade_list_sorts_pages_and_filters(visit, html, result):
    page = visit(html)
    trades, profits = page.locator("#trades"), sorted(result.trades.pnl)
    trades.get_by_role("button", name="profit").click()
    assert column(page, "trades", 5) == [f"{profit:,.2f}" for profit in profits[::-1][:25]]
    trades.get_by_role("button", name="profit").click()
    trades.get_by_role("button", name="Next").click()
    assert column(page, "trades", 5) == [f"{profit:,.2f}" for profit in profits[25:50]]
    trades.get_by_role("button", name="Show all").click()
    trades.get_by_label("Filter").fill("sim1")
    assert column(page, "trades", 1) == ["SIM1"] * (result.trades.ticker == "SIM1").sum()


def test_it_fits_a_phone_and_a_printed_page(visit, html):
    page = visit(html, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#figures table").bounding_box()["width"] <= 360
    page.set_viewport_size({"width": 703, "height": 1000})  # A4, less the margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") == 703
    assert page.locator("#price-chart canvas").bounding_box()["width"] > 600
    assert page.locator("nav").is_hidden()


def test_names_stay_text(visit, hostile, sheet):
    page = visit(hostile.updated(sheet=sheet).to_html(), width=360)
    name = "</script><img src=x onerror=alert(1)>"
    for part in ("h1", "#equity-chart .u-legend", "#price-chart select", "#rules", "#repeat"):
        assert name in page.locator(part).text_content()
    assert page.locator("img:not([src^='data:'])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(
    ("strategy", "bars", "words"),
    [(Idle, 100, "The strategy never traded."), (Alternating, 5, "With only 4 returns")],
    ids=["never trades", "five bars"],
)
def test_a_run_with_little_to_show_still_has_a_report(visit, strategy, bars, words):
    result = backtests.backtest(strategy, simulate_market(bars), jobs=1)
    page = visit(result.to_html())
    assert words in page.locator("main").inner_text()
    assert page.locator("#equity-chart canvas").evaluate(COUNT_PIXELS, STRATEGY_BLUE) > 100
    assert page.locator(".sheet img").count() >= 5
