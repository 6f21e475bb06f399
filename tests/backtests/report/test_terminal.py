import subprocess
import sys

from rich.console import Console

from backtests import backtest
from backtests.core.records import Tuning
from backtests.report import terminal
from backtests.report.rules import rules_markdown
from tests.helpers import Given


def line_of(text, label):
    return next(line for line in text.splitlines() if line.strip().startswith(label))


def test_the_source_and_dates_come_first(result):
    title, prices, window, costs, *_ = str(result).splitlines()
    assert title == "sma_cross on SIM0, SIM1"
    assert result.data.source in prices
    assert prices.endswith(f"{result.data.first} to {result.data.last}, as given")
    assert f"{result.window.start} to {result.window.end}" in window
    assert "2 bps commission and 3 bps slippage" in costs


def test_the_three_stand_side_by_side(result):
    shown = line_of(str(result), "Total return").split()[2:]
    returns = (
        result.metrics.total_return,
        result.buy_and_hold.total_return,
        result.random_purchase.median_return,
    )
    assert shown == [f"{value * 100:+.1f}%" for value in returns]


def test_the_cash_rate_is_always_shown_and_the_borrow_rate_with_shorts(result):
    longs = str(result.updated(trades=result.trades[result.trades.side == "long"]))
    assert "borrow rate 0.30% a year" in str(result)
    assert "borrow" not in longs
    assert "cash rate 0% a year" in longs


def test_a_portfolio_shows_its_profit_by_ticker(result):
    best = result.by_ticker[0]
    assert f"{best.ticker} {best.pnl:+,.0f}" in line_of(str(result), "Profit by ticker")


def test_the_verdict_comes_with_its_evidence(result):
    tuned = result.updated(tuning=Tuning(configurations=4, p_corrected=0.5, text="Four tries."))
    text = " ".join(str(tuned).replace("│", "").split())
    assert result.verdict_text in text
    assert f"{result.luck.matches} of {result.luck.reruns} reruns" in text
    assert f"Sharpe ratio {result.intervals.sharpe[0]:.2f} to" in text
    assert "it paid 5 bps each way" in text
    assert "Four tries." in text


def test_names_stay_text_even_where_markup_is_on(hostile):
    console = Console(width=300, color_system=None)
    with console.capture() as captured:
        terminal.show(terminal.figures(hostile.document()), console)
    assert "[red]$a_$" in captured.get().splitlines()[0]
    assert "\x1b" not in captured.get()


def test_names_stay_text_in_rules_md(hostile):
    lines = rules_markdown(hostile).splitlines()
    assert "    </script><img src=x onerror=alert(1)>[red]$a_$|�[2J -> buy" in lines
    prose = [line for line in lines if not line.startswith("    ")]
    assert not any("<" in line.replace("\\<", "") for line in prose)
    rows = [line.replace("\\|", "") for line in prose if line.startswith("|")]
    assert {row.count("|") for row in rows} == {4}


def test_printing_needs_no_heavy_library():
    code = (
        "import sys, backtests.report.terminal, backtests.report.rules;"
        "print({'matplotlib', 'jinja2', 'quantstats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_header_says_when_weights_were_scaled_or_left_to_drift():
    def header(weights, **params):
        strategy = Given(rows=[weights] * 4000)
        return " ".join(
            str(backtest(strategy, ["MSFT", "IBM"], params=params, quick=True))
            .split("Total return")[0]
            .split()
        )

    assert "Weights not rebalanced, so they drift" in header([0.6, 0.4])
    assert "Weights" not in header([0.6, 0.4], rebalance="month")
    assert "scaled down to fit on 3,270 bars, where they added up to 150%" in header([0.8, 0.7])
