import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

from backtests import InputError, backtest
from feeds import simulate_market

MARKET = simulate_market(900, 3)
FACTORS = MARKET.panel().close.pct_change().dropna().assign(RF=0.0001).drop(columns="SIM2")


def fit(factors):
    return backtest("sma_cross", MARKET, factors=factors, quick=True, engine="compiled")


@pytest.mark.parametrize("unit", [1, 100])
@pytest.mark.parametrize("monthly", [False, True])
def test_it_equals_statsmodels_in_percent_or_fractions_by_day_or_month(unit, monthly):
    factors = (1 + FACTORS).resample("MS").prod() - 1 if monthly else FACTORS
    result = fit(factors * unit)
    own = result.equity.strategy
    own = (own.resample("MS").last()[:-1] if monthly else own).pct_change().dropna()
    given = factors.loc[own.index]
    lags = {"maxlags": int(4 * (len(own) / 100) ** (2 / 9))}
    line = sm.OLS(own - given.RF, sm.add_constant(given.drop(columns="RF"))).fit(
        cov_type="HAC", cov_kwds=lags
    )
    found = result.factors
    assert found.alpha == approx(line.params.const * (12 if monthly else 252))
    assert [one.beta for one in found.loadings] == approx(list(line.params[1:]))
    assert [found.alpha_t, *(one.t for one in found.loadings)] == approx(list(line.tvalues))
    assert (found.r_squared, found.periods) == approx((line.rsquared, len(own)))


def test_prices_and_other_years_are_refused():
    with pytest.raises(InputError, match="like a price"):
        fit(np.exp(FACTORS))
    with pytest.raises(InputError, match="too few periods"):
        fit(FACTORS.set_axis(FACTORS.index - pd.Timedelta(weeks=520)))


def test_spy_is_the_market_factor(real_data):
    factors = real_data / "french" / "F-F_Research_Data_Factors_daily.CSV.gz"
    found = backtest(
        "buy_and_hold", real_data / "daily" / "SPY.csv", factors=factors, quick=True
    ).factors
    assert found.loadings[0].beta == approx(1, abs=0.03) and abs(found.alpha) < 0.01


def held(factors, market=MARKET):
    options = {"quick": True, "engine": "compiled", "ticker": "SIM0"}
    return backtest("buy_and_hold", market, factors=factors, **options).factors


@pytest.mark.parametrize("rule", ["W-SUN", "W-WED", "W-FRI", "monday"])
def test_weeks_are_matched_on_whichever_day_they_are_dated(rule):
    weeks = (1 + FACTORS).resample("W-SUN" if rule == "monday" else rule).prod() - 1
    weeks = weeks.set_axis(weeks.index - pd.Timedelta(days=6 * (rule == "monday")))
    assert held(weeks).r_squared > 0.9999


def test_a_blank_or_a_missing_row_costs_only_its_own_periods():
    months = (1 + FACTORS).resample("ME").prod() - 1
    whole, months.iloc[10, 1] = held(months), np.nan
    found = held(months.drop(months.index[20]))
    assert (found.periods, found.r_squared) == (whole.periods - 3, approx(1, abs=1e-4))


def test_a_count_of_the_rows_is_no_factor_and_a_copy_is_named(tmp_path):
    FACTORS.reset_index().to_csv(tmp_path / "f.csv")
    assert [one.factor for one in held(tmp_path / "f.csv").loadings] == ["SIM0", "SIM1"]
    with pytest.raises(InputError, match="add up"):
        held(FACTORS.assign(both=FACTORS.SIM0 + FACTORS.SIM1))
