"""The two models as traders: what they find, what they don't, and what they say."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from pytest import approx

from feeds import load_market
from feeds.errors import InputError
from feeds.simulator import simulate_bars
from signals import MMDR, FuzzyTS, week_terms
from signals.explanation import explain_walk
from signals.models.mmdr.objects import pattern_name, patterns_of, spaced
from signals.walk import walk_forward
from tests.helpers import targets_of

OTHER_METHODS = ["chen", "weighted", "refined", "type2", "two_factor"]
DEFAULTS = pytest.mark.parametrize("model", [FuzzyTS(), MMDR()], ids=["fuzzy", "mmdr"])
VARIANTS = pytest.mark.parametrize(
    "model",
    [FuzzyTS(), *(FuzzyTS(method=method) for method in OTHER_METHODS), MMDR()],
    ids=["jilani_burney", *OTHER_METHODS, "mmdr"],
)


def skill(model, bars):
    """The gain from timing, in standard errors: about normal where there is none."""
    held = model.generate(bars).shift(1).dropna()
    returns = bars.close.pct_change()[held.index]
    gains = (held - held.mean()) * (returns - returns.mean())
    return gains.sum() / (np.sqrt((gains**2).sum()) or 1)


def bars_from(returns, freq="B"):
    close = 100 * np.cumprod(1 + returns)
    columns = dict.fromkeys(["open", "high", "low", "close"], close) | {"volume": 0.0}
    return pd.DataFrame(columns, pd.date_range("2001-01-01", periods=len(close), freq=freq))


def chain_of_states(seed, strength=0.006):
    """A large move either way is followed by a rise, a small one by a fall: no correlation."""
    returns = np.random.default_rng(seed).normal(0, 0.01, 1500)
    for day in range(1, len(returns)):
        returns[day] += strength * np.sign(abs(returns[day - 1]) - 0.008)
    return bars_from(returns)


def weekly_relation(seed):
    """The higher a week's Tuesday and the lower its Thursday, the better the next week."""
    weeks = np.random.default_rng(seed).normal(0, 0.01, (300, 5))
    for week in range(1, len(weeks)):
        weeks[week] += 0.25 * (weeks[week - 1, 1] - weeks[week - 1, 3])
    return bars_from(weeks.ravel())


def explained(model, bars):
    return explain_walk("X", walk_forward(model, bars))


@DEFAULTS
@pytest.mark.parametrize(("volatility", "each"), [(0.01, 6), (0.015, 2), (0.02, 1)])
def test_plain_trends_are_found(model, volatility, each):
    options = {"pattern": "trend", "strength": 0.005, "volatility": volatility}
    scores = [skill(model, simulate_bars(1800, seed=seed, **options)) for seed in range(4)]
    assert min(scores) > each and np.mean(scores) > 3


@pytest.mark.parametrize(
    ("model", "planted"), [(FuzzyTS(), chain_of_states), (MMDR(), weekly_relation)]
)
def test_a_pattern_of_its_own_kind_is_found(model, planted):
    assert min(skill(model, planted(seed)) for seed in range(5)) > 3


@DEFAULTS
def test_random_walks_show_no_skill(model):
    scores = [skill(model, simulate_bars(1000, seed=seed)) for seed in range(20)]
    assert abs(np.mean(scores)) < 0.6 and max(scores) < 3


@DEFAULTS
def test_it_trades_the_sample(model):
    long = model.generate(load_market("MSFT").bars()) > 0
    assert (long & ~long.shift(1, fill_value=False)).sum() >= 10


@VARIANTS
def test_the_past_never_changes_and_rows_are_decided_alone(model):
    bars = simulate_bars(520, seed=3, pattern="trend", strength=0.005)
    walk = walk_forward(model, bars)
    assert targets_of(walk).nunique() > 1
    for cut in (3, 250, 377):
        earlier = walk_forward(model, bars[:cut])
        pd.testing.assert_frame_equal(earlier.features, walk.features[:cut], check_exact=True)
        pd.testing.assert_series_equal(targets_of(earlier), targets_of(walk)[:cut])
    fitted, block = walk.fits[-1].fitted, walk.features[-20:]
    copy, fitted_copy = pickle.loads(pickle.dumps((model, fitted)))
    alone = [copy.decide(fitted_copy, block[row : row + 1])[0] for row in range(20)]
    np.testing.assert_array_equal(alone, model.decide(fitted, block))


@VARIANTS
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_awkward_prices_run_and_are_explained(model):
    noise = np.random.default_rng(0).normal(0, 0.01, 400)
    days = np.arange(400)
    assert (model.generate(bars_from(0 * noise))[249:] == 0).all()
    awkward = [
        noise,
        abs(noise),
        0 * noise + 0.001,
        noise * (days % 97 == 0),
        noise * (days == 248),
        np.where(days % 150 == 140, -0.95, noise),
    ]
    for returns in awkward:
        bars = bars_from(returns)
        walk = walk_forward(model, bars)
        assert targets_of(walk)[249:].isin([-1, 0, 1]).all()
        explanation = explain_walk("X", walk)
        assert "nan" not in f"{explanation.rules} {explanation.summary}"
        assert "nan" not in model.reason(walk.fits[-1].fitted, walk.features[-1:])


@pytest.mark.parametrize("method", OTHER_METHODS)
def test_every_fuzzy_method_finds_strong_trends(method):
    bars = simulate_bars(1500, seed=0, pattern="trend", strength=0.005, volatility=0.01)
    assert skill(FuzzyTS(method=method), bars) > 3


def test_fuzzy_picks_the_span_that_holds_the_pattern():
    def spans(**options):
        fits = walk_forward(FuzzyTS(), simulate_bars(1500, **options)).fits[3:]
        return {fit.fitted.span for fit in fits}

    assert spans(pattern="reversal", strength=0.4) == {1}
    assert spans(pattern="trend", strength=0.005) <= {5, 10}


def test_fuzzy_keeps_its_position_on_small_forecasts():
    bars = chain_of_states(0)
    assert (FuzzyTS(threshold=0.5).generate(bars)[249:] == 0).all()
    assert (FuzzyTS(threshold=0.004).generate(bars)[300:] != 0).all()


def test_fuzzy_reports_its_error_beside_same_as_yesterday():
    model, bars = FuzzyTS(change_bars=1, refit_bars=2000), chain_of_states(0)
    walk = walk_forward(model, bars)
    actual = bars.close.pct_change()[250:-1].to_numpy()
    errors = model.forecast(walk.fits[0].fitted, walk.features[249:-2]) - actual
    explanation = explain_walk("X", walk)
    for values in (errors, actual):
        assert f"{100 * np.mean(values**2) ** 0.5:.3g}%" in explanation.summary
    assert ": better than" in explanation.summary
    assert explanation.held_up.cases.sum() == len(actual)
    rules = explanation.rules.splitlines()
    assert "buy" in rules[1] and "sell" in rules[7] and "buy" in rules[-1]


def test_two_factor_reads_a_second_column_and_admits_unseen_keys():
    lead = np.random.default_rng(0).choice([-1.0, 1.0], 1000)
    bars = bars_from(0.01 * np.roll(lead, 1)).assign(lead=500 + lead.cumsum())
    settings = {"method": "two_factor", "order": 1, "change_bars": 1}
    assert skill(FuzzyTS(second_factor="lead", **settings), bars) > 15
    assert skill(FuzzyTS(second_factor="volume", **settings), bars) < 3
    with pytest.raises(InputError, match="Did you mean 'lead'"):
        FuzzyTS(second_factor="laed", **settings).generate(bars)
    held_up = explained(FuzzyTS(method="two_factor"), simulate_bars(500)).held_up
    assert np.average(held_up.unseen, weights=held_up.cases) > 0.8


def test_week_terms_by_hand():
    terms = week_terms(pd.Series([100.0, 110, 99, 0, 50]))
    assert terms.shape == (5, 20) and terms[:4].isna().any(axis=1).all()
    names = ["change(1,2)", "change(1,5)", "change(1,2,3)", "change(4,5)"]
    assert terms.loc[4, names].tolist() == approx([0.1, -0.5, -0.2, 0])


def test_patterns_are_weekdays_and_a_holiday_breaks_them():
    dates = pd.bdate_range("2024-01-08", periods=8).delete(5)
    names = [pattern_name(int(pattern)) for pattern in patterns_of(dates)[4:]]
    assert names == ["Mon Tue Wed Thu Fri", "Tue Wed Thu Fri Tue", "Wed Thu Fri Tue Wed"]


def test_objects_are_thinned_until_their_targets_do_not_overlap():
    assert spaced(np.array([0, 5, 10, 20, 25]), 10).tolist() == [0, 2, 4]
    fitted = walk_forward(MMDR(horizon=10, train_bars=750), simulate_bars(1000)).fits[-1].fitted
    assert {len(rule_set.targets) for rule_set in fitted.by_pattern.values()} == {74}


@pytest.mark.parametrize(
    ("freq", "patterns"), [("D", 7), ("W-FRI", 5), ("MS", 5), ("h", 5), ("bh", 5), ("min", 5)]
)
def test_mmdr_finds_trends_on_any_clock(freq, patterns):
    bars = simulate_bars(800, pattern="trend", strength=0.005, volatility=0.01, freq=freq)
    assert len(walk_forward(MMDR(), bars).fits[0].fitted.by_pattern) == patterns
    assert skill(MMDR(), bars) > 3


def test_mmdr_states_the_planted_rule_and_it_holds_up():
    explanation = explained(MMDR(), weekly_relation(0))
    rule = "Mon Tue Wed Thu Fri: higher change(1,2) and lower change(3,4) -> higher return"
    assert rule in explanation.rules and "Chance alone passes" in explanation.rules
    table = explanation.held_up
    assert table[table.rule == rule].probability_afterwards.mean() > 0.7
    shares = table[["right", "wrong", "declined"]].dropna()
    assert shares.sum(axis=1).to_numpy() == approx(1) and shares.right.mean() > shares.wrong.mean()


def test_mmdr_chance_rules_fall_back_to_a_half():
    table = explained(MMDR(), simulate_bars(2000)).held_up.dropna(subset="probability_afterwards")
    assert table.probability_in_training.mean() > 0.6
    afterwards = np.average(table.probability_afterwards, weights=table.pairs_afterwards)
    assert afterwards == approx(0.5, abs=0.03)


def test_mmdr_finds_more_rules_than_chance_only_where_there_are_some():
    def found_and_chance(bars):
        fitted = walk_forward(MMDR(min_train_bars=750), bars[:750]).fits[0].fitted
        return fitted.count, MMDR().rules_by_chance(fitted).max()

    assert np.subtract(*found_and_chance(weekly_relation(1))) > 0
    assert np.subtract(*found_and_chance(simulate_bars(750))) <= 0


def test_mmdr_declines_and_says_why():
    bars = simulate_bars(700, seed=1)
    bars = bars.drop(bars.index[650])
    walk = walk_forward(MMDR(), bars)
    fitted, later = walk.fits[-1].fitted, walk.features[624:]
    forecasts = MMDR().forecast(fitted, later)
    assert ((forecasts.declined != "") == (targets_of(walk)[624:] == 0)).all()
    assert "too few past weeks" in MMDR().reason(fitted, walk.features[650:651])
    assert "the sign is unclear" in set(forecasts.declined)
    strict = MMDR(min_probability=1)
    assert strict.reason(walk_forward(strict, bars).fits[-1].fitted, later[-1:]).endswith("fires")


def test_mmdr_trades_only_on_agreement_and_never_on_contradictory_bounds():
    walk = walk_forward(MMDR(), weekly_relation(0)[:700])
    fitted, later = walk.fits[-1].fitted, walk.features[624:]
    forecasts = MMDR(agreement=0.8).forecast(fitted, later)
    rise = forecasts.for_rise / (forecasts.for_rise + forecasts.for_fall)
    assert ((forecasts.sign == 1) == (rise >= 0.8)).all() and (forecasts.sign == 1).any()
    assert ((forecasts.sign == -1) == (rise <= 0.2)).all() and (forecasts.sign == -1).any()
    # Rules that get the order of the past objects backwards put lower bounds above upper ones.
    for rule_set in fitted.by_pattern.values():
        rule_set.terms[:] = rule_set.terms[::-1].copy()
    forecasts = MMDR(confidence=0.5).forecast(fitted, later)
    crossed = forecasts[forecasts.lower > forecasts.upper]
    assert set(crossed.sign) == {0} and crossed.declined.str.contains("contradict").all()


def test_mmdr_uses_a_users_own_term():
    class WithNews(MMDR):
        def terms(self, bars):
            return super().terms(bars).assign(good_news=bars.news > 0)

    class WithText(MMDR):
        def terms(self, bars):
            return bars.assign(mood="good")

    noise, news = np.random.default_rng(0).normal(0, 0.01, (2, 1000))
    bars = bars_from(noise + 2 * np.roll(news, 1)).assign(news=news)
    assert skill(WithNews(), bars) > 6 > 3 > skill(MMDR(), bars)
    assert "higher good_news -> higher return" in explained(WithNews(), bars).rules
    with pytest.raises(InputError, match="numbers or bools"):
        WithText().generate(bars)


@pytest.mark.parametrize("settings", [{"train_bars": 100}, {"horizon": 60}, {"max_objects": 10}])
def test_mmdr_refuses_settings_that_could_find_nothing(settings):
    with pytest.raises(ValidationError, match="min_objects"):
        MMDR(**settings)


def test_mmdr_fits_once_on_ten_years_of_the_sp500(real_data):
    days = pd.read_csv(real_data / "daily/GSPC.csv", index_col=0, parse_dates=True)
    bars = days.rename(columns=str.lower)["1985":"1996"]
    assert (len(bars[:"1994"]), len(bars["1995":])) == (2528, 506)
    model = MMDR(min_train_bars=2528, train_bars=None, refit_bars=1000, trend_bars=0)
    walk = walk_forward(model, bars)
    (fit,) = walk.fits
    weeks = [each for each in fit.fitted.by_pattern.values() if len(each.targets) > 400]
    singles = [rule for each in weeks for rule in each.rules if rule.family == "H1"]
    assert len(weeks) == 5 and singles[0].probability == approx(0.551, abs=5e-4)
    assert explain_walk("GSPC", walk).held_up.bars.sum() == 502
