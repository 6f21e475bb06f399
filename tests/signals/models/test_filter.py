import numpy as np
import pandas as pd
import pytest

from feeds.simulator import simulate_bars
from signals import FilterRule, FilterTree
from signals.models.filter_variables import outside_variables
from signals.walk import walk_forward
from tests.helpers import targets_of

CLOSES = [100, 96, 100, 101, 110, 106, 104, 100, 106, 99, 98, 97]


def bars_of(closes):
    close = pd.Series(closes, pd.bdate_range("2020-01-01", periods=len(closes)), float)
    return pd.DataFrame({"open": close - 1, "high": close, "low": close - 1, "close": close})


def plain_filter(close, window, size, min_hold):
    average, held, since = close.rolling(window).mean().dropna().tolist(), [], 0
    for row, value in enumerate(average):
        long = bool(held and held[-1])
        if long:
            turns = value <= max(average[since : row + 1]) * (1 - size) and row - since >= min_hold
        else:
            turns = row > since and value >= min(average[since : row + 1]) * (1 + size)
        if turns:
            since = row
        held.append(long != turns)
    return held


def rallies(seed):
    """Bars whose every rally trips the filter, and for each bar whether its rally goes on."""
    random = np.random.default_rng(seed)
    lasting = random.random(70) < 0.5
    returns = np.concatenate(
        [[0.01] * 6 + [0.008 if lasts else -0.008] * 14 + [-0.006] * 10 for lasts in lasting]
    )
    bars = bars_of(100 * np.exp(np.cumsum(returns + random.normal(0, 0.001, len(returns)))))
    bars = bars.assign(open=bars.close, low=bars.close, volume=0.0)
    return bars, np.repeat(lasting, 30)


def test_the_classic_filter_worked_by_hand():
    classic = FilterRule(window=1, filter_size=0.05, min_hold_bars=0)
    # Buys at 101 >= 96 * 1.05, sells at 104 <= 110 * 0.95, buys at 106 and sells at 99.
    assert classic.generate(bars_of(CLOSES)).tolist() == [0, 0, 0, 1, 1, 1, 0, 0, 1, 0, 0, 0]
    patient = FilterRule(window=1, filter_size=0.05, min_hold_bars=3)
    assert patient.generate(bars_of(CLOSES)).tolist() == [0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("window", "size", "min_hold"), [(1, 0.01, 0), (5, 0.02, 5), (10, 0.05, 20), (3, 0.005, 9)]
)
def test_the_filter_equals_a_plain_version(window, size, min_hold):
    bars = simulate_bars(600, seed=window)
    targets = FilterRule(window=window, filter_size=size, min_hold_bars=min_hold).generate(bars)
    assert targets[: window - 1].isna().all()
    assert targets[window - 1 :].tolist() == plain_filter(bars.close, window, size, min_hold)


@pytest.mark.parametrize(
    ("step", "size"), [("W", 0.02), ("B", 0.02), ("h", 0.00784), ("min", 0.00101)]
)
def test_the_default_filter_suits_the_length_of_a_bar(step, size):
    index = pd.date_range("2020-01-06", periods=900, freq=step).delete(slice(300, 600))
    sizes = FilterRule().sizes(index)
    assert sizes[1:] == pytest.approx(size, abs=1e-5)
    for count in (1, 2, 301):
        assert FilterRule().sizes(index[:count]).tolist() == sizes[:count].tolist()
    assert set(FilterRule(filter_size=0.03).sizes(index)) == {0.03}


def test_the_default_filter_trades_on_minute_bars():
    bars = bars_of(100 * np.exp(np.random.default_rng(0).normal(0, 0.0003, 1500).cumsum()))
    bars = bars.assign(volume=0.0).set_axis(pd.date_range("2020", periods=len(bars), freq="min"))
    assert (FilterRule().generate(bars).diff() == 1).sum() >= 10
    fitted = walk_forward(FilterTree(), bars).fits[-1].fitted
    assert "0.101% above its low" in FilterTree().explain(fitted)


def test_a_label_is_the_trade_as_filled_and_unknown_until_its_sale_fills():
    model = FilterTree(window=1, filter_size=0.05, min_hold_bars=0)
    assert model.label(bars_of(CLOSES)).iloc[3] == pytest.approx(99 / 109 - 1)
    assert model.label(bars_of(CLOSES[:8])).iloc[3] == pytest.approx(99 / 109 - 1)
    assert np.isnan(model.label(bars_of(CLOSES[:7])).iloc[3])


def test_the_tree_takes_whole_trades_of_the_filter_and_leaves_others_out():
    bars = simulate_bars(2000, seed=3)
    offered, taken = (model.generate(bars)[249:] for model in (FilterRule(), FilterTree()))
    assert (taken <= offered).all()
    trade = (offered.diff() == 1).cumsum()[offered == 1]
    assert set(taken.groupby(trade).mean()) == {0, 1}


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_finds_the_outside_series_that_tells_lasting_rallies(seed):
    bars, lasting = rallies(seed)
    noise = np.random.default_rng(seed).standard_normal((2, len(bars)))
    informed = bars.assign(**{"money.m2": 5 + lasting + 0.1 * noise[0], "junk.x": 50 + noise[1]})
    points = (FilterRule().generate(bars).diff() == 1) & (np.arange(len(bars)) > 750)

    def right(bars):
        return np.mean(FilterTree().generate(bars)[points] == lasting[points])

    assert right(informed) > 0.9
    assert right(bars) < 0.75


def test_the_explanation_says_which_variables_the_tree_saw():
    def rules(model, bars):
        return model.explain(walk_forward(model, bars).fits[-1].fitted)

    bars, lasting = rallies(0)
    informed = bars.assign(**{"money.m2": 5.0 + lasting})
    assert "price-only" in rules(FilterTree(), bars)
    assert "outside series alone" in rules(FilterTree(), informed)
    assert "money.m2 level > 5 -> buy" in rules(FilterTree(), informed)
    assert "outside series and price" in rules(FilterTree(with_prices=True), informed)
    assert "20-bar return (%)" not in FilterTree().features(informed)


def test_a_trending_level_is_kept_from_the_tree():
    bars, _ = rallies(0)
    bars["money.m2"] = 100.0 + np.arange(len(bars))
    screen = walk_forward(FilterTree(), bars).fits[-1].fitted.screen
    assert screen.tree.names == ("money.m2 365-day growth (%)",)


def test_a_series_that_starts_late_joins_in_without_silencing_the_others():
    bars, lasting = rallies(0)
    bars["money.m2"] = 5.0 + lasting
    late = bars.assign(**{"late.close": bars.close.where(np.arange(len(bars)) >= 800)})
    alone, joined = walk_forward(FilterTree(), bars), walk_forward(FilterTree(), late)
    assert targets_of(alone)[:1000].any()
    assert targets_of(joined)[:1000].equals(targets_of(alone)[:1000])
    assert "late basis (%)" in joined.fits[-1].fitted.screen.tree.names


def test_outside_variables_worked_by_hand():
    bars = pd.DataFrame({"close": 100.0}, pd.date_range("2021-01-01", "2022-01-01"))
    bars = bars.assign(**{"fut.close": 100.0, "fut.volume": 0.0, "cpi.rate": -2.0, "flag.on": 0.0})
    bars.iloc[-1] = [100, 106, 0, -1, 1]
    latest = {column.name: column.iloc[-1] for column in outside_variables(bars, 365)}
    assert latest == pytest.approx(
        {
            "fut basis (%)": 100 * (1.06 / 1.001 - 1),
            "fut 20-bar return (%)": 6,
            "cpi.rate 365-day growth (%)": 50,
            "cpi.rate level": -1,
            "flag.on 365-day growth (%)": 100,
            "flag.on level": 1,
        }
    )


def test_the_default_threshold_is_just_under_where_wins_and_losses_break_even():
    model, bars = FilterTree(min_gain=0), simulate_bars(1000)
    X = model.features(bars).dropna().assign(**{"training point": 1.0})
    y = pd.Series(np.resize([0.09, -0.03, -0.03], len(X)), X.index)
    assert model.fit(X, y).screen.threshold == pytest.approx(
        0.25 - 1.645 * (0.25 * 0.75 / X["buying point"].sum()) ** 0.5
    )
    assert FilterTree(threshold=0.5).fit(X, y).screen.threshold == 0.5
    assert np.nansum(model.decide(model.fit(X, y.abs()), X)) == X["buying point"].sum()
