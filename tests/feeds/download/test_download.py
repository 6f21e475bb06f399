import os
import shutil
import sys
import threading
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from backtests.cli.data import app
from feeds import InputError, home, load_market
from feeds.download import batch, cache
from feeds.download import yahoo as downloader
from feeds.watching import watcher

CLOSES = pd.Series(100.0 + np.arange(40), pd.bdate_range("2024-01-02", periods=40))
LONG_AGO = pd.Timestamp("2024-03-01", tz="UTC")


def make_stale(ticker, interval="1d", fetched_at=LONG_AGO):
    old = replace(cache.read(ticker, interval), fetched_at=fetched_at, fresh_until=fetched_at)
    cache.store(ticker, interval, old)


def failing(error):
    def fault():
        raise error

    return fault


@pytest.mark.parametrize("ticker", ["BRK-B", "^GSPC", "2330.TW", "msft", "EURUSD=X"])
def test_a_download_is_adjusted_and_then_cached(yahoo, ticker):
    yahoo.serve(ticker.upper(), CLOSES, adjusted=CLOSES * np.repeat([0.98, 1], 20), split=(10, 2))
    market = load_market(ticker)
    assert (market.tickers, market.source) == ((ticker.upper(),), "Yahoo Finance")
    assert market.index.equals(CLOSES.index)
    assert market.open[0, 0] == pytest.approx(100 * 0.995 * 0.98)
    assert (market.close * market.unadjusted)[[0, 10], 0] == pytest.approx([200, 110])
    requests = yahoo.requests
    assert load_market(ticker).sha256 == market.sha256
    assert yahoo.requests == requests
    assert cache.entries() == [(ticker.upper(), "1d")]


def test_three_failures_have_three_messages(yahoo):
    from yfinance.exceptions import YFRateLimitError

    with pytest.raises(
        InputError, match=r"Yahoo has no daily prices for MSTF. Did you mean 'MSFT'"
    ):
        load_market("MSTF")
    yahoo.fault = failing(YFRateLimitError())
    with pytest.raises(InputError, match="Yahoo is limiting requests"):
        load_market("NVDA")
    yahoo.fault, yahoo.requests = failing(ConnectionError()), 0
    with pytest.raises(InputError, match=r"Yahoo could not be reached.*NVDA, AMD, INTC"):
        load_market("NVDA,AMD,INTC")
    assert yahoo.requests == 1


def test_a_silent_network_is_given_up_on_and_the_sample_serves(yahoo, monkeypatch):
    released = threading.Event()

    def hang():
        released.wait()
        raise ConnectionError

    yahoo.fault = hang
    monkeypatch.setattr(downloader, "DEADLINE_SECONDS", 0.05)
    before = set(threading.enumerate())
    market = load_market("IBM")
    released.set()
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
    assert market.source.startswith("bundled sample")
    assert "could not be reached (TimeoutError)" in market.notes[0]


@pytest.mark.parametrize("reply", ["failed", "empty", "ends early", "has holes", "another company"])
def test_a_bad_download_never_replaces_good_data(yahoo, reply):
    yahoo.serve("DEMO", CLOSES)
    good = load_market("DEMO")
    make_stale("DEMO")
    yahoo.charts.clear()
    yahoo.fault = failing(ConnectionError()) if reply == "failed" else None
    others = {
        "ends early": CLOSES[:30],
        "has holes": CLOSES[1::2],
        "another company": 1e4 / CLOSES[9:],
    }
    if reply in others:
        yahoo.serve("DEMO", others[reply])
    market = load_market("DEMO")
    assert market.sha256 == good.sha256
    assert market.source == "cache of Yahoo Finance, downloaded on 2024-03-01"
    assert "The cache serves DEMO, up to 2024-02-26" in market.notes[0]
    with pytest.raises(InputError, match="ends on 2024-02-26, before --end 2024-06-28"):
        load_market("DEMO", end="2024-06-28")


@pytest.mark.parametrize("first", [0, 10])
def test_a_new_split_and_dividend_leave_no_seam(yahoo, first):
    yahoo.serve("DEMO", CLOSES[:30])
    load_market("DEMO")
    make_stale("DEMO")
    adjusted = CLOSES / 4 * np.repeat([0.97, 1], [35, 5])
    yahoo.serve("DEMO", CLOSES[first:] / 4, adjusted=adjusted[first:], split=(-7, 4))
    np.testing.assert_allclose(load_market("DEMO").close[:, 0], adjusted)


def test_intraday_history_grows_and_is_in_exchange_time(yahoo):
    closes = CLOSES.set_axis(pd.date_range("2024-01-02 09:30", periods=40, freq="5min"))
    yahoo.serve("DEMO", closes[:30])
    load_market("DEMO", interval="5m")
    make_stale("DEMO", "5m")
    yahoo.serve("DEMO", closes[20:])
    assert load_market("DEMO", interval="5m").bars().close.to_dict() == closes.to_dict()
    assert len(load_market("DEMO", interval="10m")) == 20


@pytest.mark.parametrize(("hours_to_close", "bars"), [(1, 4), (-1, 5)])
def test_an_unfinished_bar_is_dropped(yahoo, monkeypatch, hours_to_close, bars):
    close = pd.Timestamp("2024-01-08 16:00", tz="America/New_York")
    monkeypatch.setattr(downloader, "now", lambda: close - pd.Timedelta(hours=hours_to_close))
    yahoo.serve("DEMO", CLOSES[:5], session_end=close)
    assert len(load_market("DEMO")) == bars


def test_offline_the_cache_comes_before_the_sample_and_is_never_mixed(yahoo):
    yahoo.serve("MSFT", CLOSES)
    yahoo.serve("DEMO", CLOSES[:30])
    load_market("MSFT,DEMO")
    make_stale("DEMO")
    requests = yahoo.requests
    assert len(load_market("MSFT", offline=True)) == 40
    assert load_market("MSFT,DEMO", offline=True).has_bar.all()
    assert load_market("MSFT,IBM", offline=True).source.startswith("bundled sample")
    with pytest.raises(InputError, match="cache has no daily prices for IBM"):
        load_market("DEMO,IBM", offline=True)
    assert yahoo.requests == requests


def test_a_damaged_file_is_replaced_and_a_newer_format_is_kept(yahoo, monkeypatch):
    yahoo.serve("DEMO", CLOSES)
    load_market("DEMO")
    [path] = cache.folder().glob("*.parquet")
    path.write_bytes(path.read_bytes()[:100])
    assert len(load_market("DEMO")) == 40
    monkeypatch.setattr(cache, "FORMAT", 0)
    with pytest.raises(InputError, match="Another version"):
        load_market("DEMO")


WRITER = """
import sys
from contextlib import suppress
import pandas as pd
from feeds.download import cache

bars = pd.DataFrame({"close": 100.0}, pd.date_range("2024-01-01", periods=60))
now = pd.Timestamp.now("UTC")
print("ready", flush=True)
sys.stdin.read()
for count in range(int(sys.argv[1]), 61, 2):
    with suppress(cache.WorseDownloadError):
        cache.store("DEMO", "1d", cache.History(bars[:count], now, now))
    assert len(cache.read("DEMO", "1d").bars) >= count
"""


def test_two_processes_at_once_leave_a_whole_file_with_the_longest_history():
    command = [sys.executable, "-c", WRITER]
    with (
        Popen([*command, "1"], stdin=PIPE, stdout=PIPE) as odd,
        Popen([*command, "2"], stdin=PIPE, stdout=PIPE) as even,
    ):
        assert odd.stdout.readline().strip() == even.stdout.readline().strip() == b"ready"
        odd.stdin.close()
        even.stdin.close()
    assert (odd.returncode, even.returncode) == (0, 0)
    assert len(cache.read("DEMO", "1d").bars) == 60


@pytest.mark.parametrize("name", ["../UP", "A/B", "A\\B", "..", "C:X", "A\n"])
def test_no_ticker_names_a_path(name):
    with pytest.raises(InputError, match="is not a ticker"):
        cache.store(name, "1d", None)
    assert not list(home().iterdir())


def test_the_commands_download_what_they_can_and_list_it(yahoo):
    yahoo.serve("BRK-B", CLOSES)
    result = CliRunner().invoke(app, ["download", "nosuch", "brk-b"])
    assert "BRK-B: 40 daily bars, 2024-01-02 to 2024-02-26" in result.stdout
    assert "no daily prices for NOSUCH" in str(result.exception)
    assert "BRK-B      40 daily bars" in CliRunner().invoke(app, ["list"]).stdout


@pytest.mark.skipif(not os.environ.get("BACKTESTS_LIVE"), reason="BACKTESTS_LIVE=1 calls Yahoo")
def test_live_prices_agree_with_the_sample(monkeypatch):
    sample = load_market("MSFT").bars().close.pct_change().dropna()
    monkeypatch.delenv("BACKTESTS_OFFLINE")
    market = load_market("MSFT")
    assert market.source == "Yahoo Finance"
    assert market.bars().close.pct_change().corr(sample) > 0.99


def test_a_damaged_cache_is_named_and_the_sample_does_not_stand_in(yahoo):
    yahoo.serve("MSFT", CLOSES)
    load_market("MSFT")
    [path] = cache.folder().glob("*.parquet")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=rf"Working offline, and .*{path.name} is damaged"):
        load_market("MSFT", offline=True)


def test_many_tickers_outlast_passing_faults_and_resume(yahoo):
    names = [f"T{number}" for number in range(24)]
    for name in names:
        yahoo.serve(name, CLOSES)
    Path("list.txt").write_text("# mine\n" + "\n".join([*names, "NOSUCH", "NEITHER"]))
    yahoo.bad_gateways.update({"T0": 1, "T5": 3, "T9": 99})
    with pytest.raises(InputError) as stop:
        load_market(ticker="@list.txt")
    message = str(stop.value)
    assert "Not downloaded: T9;" in message and "for NOSUCH, NEITHER." in message
    assert "connection" not in message and len(cache.entries()) == 23
    yahoo.bad_gateways.clear()
    yahoo.charts = {"T9": yahoo.charts["T9"]}
    market = load_market(ticker="@list.txt", exclude="NOSUCH,NEITHER")
    assert market.tickers == tuple(names) and market.has_bar.all()


def test_a_few_are_fetched_at_a_time_and_counted(yahoo):
    together, steps = threading.Barrier(batch.AT_ONCE), []
    for name in "ABCDE":
        yahoo.serve(name, CLOSES)
    waited = set()

    def wait_for_the_others():
        if cache.entries() and threading.current_thread() not in waited:
            waited.add(threading.current_thread())
            together.wait(20)

    yahoo.fault = wait_for_the_others
    token = watcher.set(lambda label, total: nullcontext(lambda step: steps.append(total)))
    assert len(load_market("A,B,C,D,E").tickers) == 5 and steps == [5] * 5
    watcher.reset(token)


def test_a_cookie_host_that_hangs_is_waited_out(yahoo, monkeypatch):
    def time_out_at_first():
        time.sleep(downloader.REQUEST_SECONDS * 3 * (yahoo.requests == 1))

    for name in "REQUEST_SECONDS", "DEADLINE_SECONDS":
        monkeypatch.setattr(downloader, name, getattr(downloader, name) / 10)
    yahoo.serve("DEMO", CLOSES)
    yahoo.fault = time_out_at_first
    assert load_market("DEMO").source == "Yahoo Finance"


def test_seouls_bar_is_unfinished_until_the_real_close(yahoo, monkeypatch):
    said = pd.Timestamp("2024-01-08 15:00", tz="Asia/Seoul")
    yahoo.serve("005930.KS", CLOSES[:5], zone="Asia/Seoul", currency="KRW", session_end=said)
    for minutes, bars in (16, 4), (45, 4), (65, 5):
        monkeypatch.setattr(downloader, "now", lambda m=minutes: said + pd.Timedelta(minutes=m))
        assert len(load_market("005930.KS")) == bars


def sessions(first, days, opening="09:30"):
    starts = (f"{day.date()} {opening}" for day in pd.bdate_range(first, periods=days))
    return pd.DatetimeIndex([t for s in starts for t in pd.date_range(s, periods=13, freq="30min")])


def test_intraday_bars_earn_their_dividends(yahoo):
    closes = pd.Series(np.repeat([100.0, 98, 96], 26), sessions("2024-01-02", 6))
    bars = pd.DataFrame(dict.fromkeys(["Open", "High", "Low", "Close"], closes))
    yahoo.serve_bars("DEMO", bars.assign(Volume=9, Dividends=-closes.diff().fillna(0)))
    market = load_market("DEMO", interval="30m")
    np.testing.assert_allclose(market.close, 96)
    assert market.description == "in USD, America/New_York time, with dividends"


def test_a_month_between_two_intraday_downloads_is_no_bar(yahoo):
    for first, price in ("2024-01-02", 100.0), ("2024-02-12", 110.0):
        yahoo.serve("DEMO", pd.Series(price, sessions(first, 3)))
        market = load_market("DEMO", interval="30m")
        make_stale("DEMO", "30m")
    assert len(market) == 39 and "no bars between 2024-01-04 15:30 and" in market.notes[-1]
    assert len(load_market("DEMO", interval="30m", end="2024-01-04")) == 39


def test_an_extra_from_chicago_is_joined_on_instants(yahoo):
    closes = pd.Series(100.0 + np.arange(39), sessions("2024-01-02", 3))
    yahoo.serve("DEMO", closes)
    in_chicago = closes.set_axis(sessions("2024-01-02", 3, "08:30"))
    yahoo.serve("^FEAR", in_chicago, zone="America/Chicago", kind="INDEX")
    bars = load_market("DEMO", interval="30m", extra="fear=^FEAR").bars()
    np.testing.assert_array_equal(bars["fear.close"], bars.close.shift())
    assert load_market("DEMO,^FEAR", interval="30m").has_bar.all()


def test_a_cache_of_format_1_opens_whole_and_is_brought_up_to_date(yahoo):
    shutil.copytree(Path(__file__).with_name("format-1"), cache.folder())
    daily = load_market("DEMO", offline=True)
    np.testing.assert_allclose(daily.close[:, 0], CLOSES * np.repeat([0.98, 1], 20))
    assert load_market("DEMO.L", offline=True).close[0, 0] == pytest.approx(1)
    assert len(load_market("DEMO", interval="30m", offline=True)) == 39
    with pytest.raises(InputError, match=r"fear is not known.*download it again"):
        load_market("DEMO", interval="30m", extra="fear=^FEAR", offline=True)
    later = pd.Series(126.0 + np.arange(39), sessions("2024-01-04", 3))
    yahoo.serve("DEMO", later)
    market = load_market("DEMO", interval="30m")
    assert market.close[:, 0].tolist() == list(range(100, 165))
    assert (cache.read("DEMO", "30m").zone, market.currency) == ("America/New_York", "USD")
