from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from backtests import backtest
from feeds import InputError, load_market, simulate_bars

pytestmark = pytest.mark.usefixtures("few_random_purchases")

ZONES = [
    *("UTC", "America/New_York", "America/Los_Angeles", "Europe/London", "Europe/Berlin"),
    *("Asia/Kolkata", "Asia/Tokyo", "Australia/Sydney", "Pacific/Auckland"),
]
SESSIONS = {  # a zone, the first bar of a day, and the number of half-hours
    "New York": ("America/New_York", "09:30", 13),
    "with its early and late hours": ("America/New_York", "04:00", 32),
    "Sydney": ("Australia/Sydney", "10:00", 12),
    "no known exchange": ("Asia/Karachi", "11:00", 7),
    "round the clock": ("UTC", "00:00", 48),
}


def half_hours(zone, opening, count, seed=0):
    """Five weeks, in which summer time begins or ends in most of the zones."""
    days = pd.date_range("2024-03-04", "2024-04-09", freq="D" if count == 48 else "B")
    stamps = [pd.date_range(f"{d.date()} {opening}", periods=count, freq="30min") for d in days]
    index = stamps[0].append(stamps[1:]).tz_localize(zone).rename("date")
    return simulate_bars(len(index), seed=seed, volatility=0.003).set_axis(index)


def written(bars, zone, name):
    bars.tz_convert(zone).to_csv(path := f"{name}.csv")
    return path


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("session", SESSIONS)
def test_the_same_instants_in_any_zones_give_the_same_result(session, seed):
    random = np.random.default_rng([seed, len(session)])
    one, other = (half_hours(*SESSIONS[session], seed=n) for n in (1, 2))

    def results():
        zones = random.choice(ZONES, 3).tolist()
        data = {"A": written(one, zones[0], "a"), "B": written(other, zones[1], "b")}
        extra = {"x": written(other[["close"]].add_suffix("_gap"), zones[2], "x")}
        options = {"quick": True, "engine": "compiled", "cash_rate": 0.05, "extra": extra}
        run = backtest("sma_cross", data, params={"fast": 3, "slow": 9}, **options)
        daily = load_market(data, interval="1d")
        figures = [run.metrics.final_equity, run.metrics.sharpe, run.metrics.cagr]
        return figures, run.market.extra_columns.to_numpy(), daily.close

    for first, second in zip(results(), results(), strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-9)


@pytest.mark.parametrize("zone", ZONES)
def test_bars_are_shown_in_their_exchanges_time(zone):
    bars = half_hours(*SESSIONS["New York"])
    for source in written(bars, zone, "a"), bars.tz_convert(zone):
        market = load_market(source)
        assert market.index.equals(bars.index.tz_localize(None))
        assert market.timezone == "America/New_York"


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("home", ZONES)
def test_daily_bars_keep_their_dates(home, zone):
    days = pd.bdate_range("2024-03-01", periods=60, name="date")
    bars = simulate_bars(60).set_axis(days.tz_localize(home))
    assert load_market(written(bars, zone, "a")).index.equals(days)


def test_a_file_without_a_zone_is_placed_by_its_hours_or_by_the_user():
    bars = half_hours(*SESSIONS["New York"])
    bars.tz_localize(None).to_csv("plain.csv")
    bars.tz_convert("America/Chicago").tz_localize(None).to_csv("chicago.csv")
    bars.tz_convert("UTC").tz_localize(None).to_csv("utc.csv")

    def lags_one_bar(data, extra, **options):
        joined = load_market(data, extra={"x": extra}, **options).bars()
        return np.allclose(joined["x.close"], joined.close.shift(), equal_nan=True)

    assert lags_one_bar("plain.csv", written(bars, "Asia/Tokyo", "tokyo"))
    assert lags_one_bar("tokyo.csv", "plain.csv") and lags_one_bar("utc.csv", "utc.csv")
    for data in "plain.csv", "tokyo.csv":
        with pytest.raises(InputError, match="--timezone 'x=ZONE'"):
            load_market(data, extra="x=chicago.csv")
        assert lags_one_bar(data, "chicago.csv", timezone="x=America/Chicago")
    assert load_market("utc.csv", timezone="UTC").index.equals(bars.index.tz_localize(None))
    assert load_market("tokyo.csv", calendar="XLON").timezone == "Europe/London"


@pytest.mark.parametrize("name", ["CDT", "America/Chicago"])
def test_a_zones_name_in_the_cells_counts(name):
    Path("x.csv").write_text(f"time,x\n2024-04-01 08:30 {name},1\n2024-04-01 09:00 {name},2\n")
    bars = load_market(half_hours(*SESSIONS["New York"]), extra="x=x.csv:0min").bars()
    assert bars["x.x"].first_valid_index() == pd.Timestamp("2024-04-01 09:30")


@pytest.mark.parametrize("option", [{"timezone": "Mars/Olympus"}, {"calendar": "XNYZ"}])
def test_unknown_names_are_refused(option):
    with pytest.raises(InputError, match="is not known"):
        load_market(half_hours(*SESSIONS["New York"]).tz_localize(None), **option)


@pytest.mark.parametrize(
    ("zone", "hour", "freq"),
    [
        ("Asia/Riyadh", 15, pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")),
        ("America/New_York", 20, "B"),
        ("America/New_York", 16, "ME"),
    ],
)
def test_a_daily_bar_stamped_at_its_local_close_keeps_its_date(zone, hour, freq):
    days = pd.date_range("2015-01-04", periods=90, freq=freq, name="date")
    bars = simulate_bars(90).set_axis((days + pd.Timedelta(hours=hour)).tz_localize(zone))
    assert load_market(written(bars, zone, "a")).index.equals(days)


def test_beside_a_coin_a_file_must_name_its_zone_and_a_repeat_keeps_it(cli):
    coin = half_hours(*SESSIONS["round the clock"])
    written(coin, "UTC", "coin")
    local = coin.tz_convert("America/New_York").tz_localize(None).between_time("04:00", "19:30")
    local.to_csv("local.csv")
    run = "run --strategy sma_cross --quick --data coin.csv --extra x=local.csv --extra y=local.csv"
    assert "--timezone 'x=ZONE'" in cli(*run.split()).err
    assert "no 'LOCAL'" in cli(*run.split(), "--timezone", "local=UTC").err
    zones = "--timezone x=America/New_York --timezone y=America/New_York --out first"
    assert cli(*run.split(), *zones.split()).status == 0
    again = cli("run", "--from", "first")
    assert "Same as first" in again.out + again.err


def test_a_benchmark_in_another_zone_is_held_over_the_same_instants():
    coin = half_hours(*SESSIONS["round the clock"])
    shares = coin.tz_convert("America/New_York").between_time("09:30", "15:30")
    options = {"benchmark": written(coin, "UTC", "coin"), "quick": True}
    equity = backtest("buy_and_hold", shares, **options).equity.iloc[1:]
    np.testing.assert_allclose(equity.benchmark.pct_change(), equity.strategy.pct_change())
