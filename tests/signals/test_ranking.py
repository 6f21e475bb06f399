"""Scores into portfolios, and one model for many tickers."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import Ridge

from backtests import InputError, LookAheadError, backtest, next_order, sweep
from backtests.report.ranking import ranking_section
from feeds import load_market, simulate_market
from feeds.simulator import simulate_stocks
from signals import BiasTree, BoostedRank, Model, Ranking, RankingModel, Scores, features
from tests.helpers import FREE, ragged

pytestmark = pytest.mark.usefixtures("few_random_purchases")

SIX = simulate_market(70, 6)
RAGGED = ragged(simulate_market(420, 12, seed=1), np.random.default_rng(1))
SHORT = {"min_train_bars": 120, "refit_bars": 100}


def chosen(*rows, market=SIX, **fields):
    """The weights after the ends of January and February."""
    table = pd.DataFrame(
        rows, pd.to_datetime(["2000-01-31", "2000-02-29"])[: len(rows)], market.tickers
    )
    return Scores(table, **fields).generate(market.panel()).dropna().to_numpy()


class Linear(RankingModel):
    def features(self, panel):
        return {f"rise {n}": features.rank(panel.close.pct_change(n)) for n in (5, 60)}

    def fit(self, X, y):
        return Ridge().fit(X, y)


class Drift(Model):
    def features(self, bars):
        return bars.close.pct_change(5).to_frame("rise")

    def label(self, bars):
        return bars.close.shift(-5) / bars.close - 1

    def fit(self, X, y):
        return X.rise.corr(y)

    def decide(self, fitted, X):
        return fitted * X.rise > 0


@pytest.mark.parametrize(
    ("fields", "weights"),
    [
        ({}, [0, 0, 0, 0, 1, 0]),
        ({"top": 0.4}, [0, 0, 0, 0.5, 0.5, 0]),
        ({"top": 2, "bottom": 1}, [-0.5, 0, 0, 0.25, 0.25, 0]),
        ({"top": 0, "bottom": 2}, [-0.5, -0.5, 0, 0, 0, 0]),
        ({"top": 9, "bottom": 9}, [-0.25, -0.25, 0, 0.25, 0.25, 0]),
        ({"top": 2, "weighting": "score"}, [0, 0, 0, 0.4, 0.6, 0]),
    ],
)
def test_the_portfolio_by_hand(fields, weights):
    assert chosen([1, 2, 3, 4, 6, np.nan], **fields)[0] == approx(weights)


def test_a_buffer_keeps_a_holding_that_has_slipped_a_little():
    rows = [6, 5, 4, 3, 2, 1], [4, 1, 6, 5, 3, 2]
    assert chosen(*rows, top=2, buffer=1)[1] == approx([0.5, 0, 0.5, 0, 0, 0])
    assert chosen(*rows, top=2)[1] == approx([0, 0, 0.5, 0.5, 0, 0])


def test_groups_volatility_and_members():
    market = load_market(SIX, labels=dict(zip(SIX.tickers, "aaabbb", strict=True)))
    assert chosen(range(6), market=market, top=2, within_groups=True)[0] == approx([0, 0, 0.5] * 2)
    calm = 1 / SIX.panel().close.pct_change()[:"2000-01-31"].std().to_numpy()[4:]
    assert chosen(range(6), top=2, weighting="inverse_volatility")[0, 4:] == approx(
        calm / calm.sum()
    )
    members = replace(SIX, members=np.tile(np.arange(6) < 4, (70, 1)))
    assert chosen(range(6), market=members, top=1)[0] == approx([0, 0, 0, 1, 0, 0])
    with pytest.raises(InputError, match="--labels"):
        chosen(range(6), within_groups=True)


@pytest.mark.parametrize("schedule", ["day", "week", "month"])
def test_the_diagnostics_equal_pandas(schedule):
    market = simulate_stocks(400, 23, alpha=0.5)
    panel, code = market.panel(), schedule[0].upper()
    scores = panel.close.pct_change(60).round(4).mask(lambda table: table > 0.3)
    result = backtest(
        Scores(scores, schedule=schedule, top=5), market, quick=True, engine="compiled"
    )
    is_last = ~market.index.to_period(code).duplicated("last")
    traded = scores[is_last][:-1].dropna(how="all")
    later = panel.open.shift(-1).loc[traded.index].pct_change().shift(-1)
    ics = traded.corrwith(later, axis=1, method="spearman").dropna()
    fifths = traded.apply(pd.qcut, axis=1, q=5, labels=False)
    means = [later.where(fifths == fifth).mean(axis=1).mean() for fifth in range(5)]
    held = traded.rank(axis=1, ascending=False, method="first") <= 5
    found = result.ranking
    assert (found.ic, found.ic_t) == approx((ics.mean(), ics.mean() / ics.sem()))
    assert found.quantile_returns == approx(means)
    assert found.turnover == approx(
        (held & ~held.shift(fill_value=False))[1:].sum(axis=1).mean() / 5
    )
    assert [one.label for one in found.by_year] == ["2000", "2001"]
    assert result.weights.iloc[-1].sum() == approx(1) and "IC by horizon" in str(result)


@pytest.mark.parametrize(
    "signal",
    [
        Linear(**SHORT),
        BoostedRank(trees=5, **SHORT),
        Drift(pooled=True, **SHORT),
        BiasTree(pooled=True, max_rows=900, **SHORT),
    ],
    ids=lambda signal: type(signal).__name__,
)
def test_cutting_the_panel_leaves_all_that_came_before(signal):
    whole = signal.targets_on(RAGGED).tables()
    assert np.nanstd(whole["target"]) > 0
    for count in (119, 120, 131, 219, 220, 300, 391):
        for name, table in signal.targets_on(RAGGED.head(count)).tables().items():
            np.testing.assert_allclose(table, whole[name][:count], 1e-6, err_msg=f"{name} {count}")


@pytest.mark.parametrize("kind", [Linear, Drift])
def test_one_fit_sees_every_member_and_no_label_that_is_not_known(kind):
    seen, market = [], simulate_market(330, 5)

    class Spy(kind):
        def fit(self, X, y):
            seen.append(X.index.get_level_values(0))
            return super().fit(X, y)

    signal = Spy(**SHORT, **({"pooled": True} if kind is Drift else {"horizon": 5}))
    signal.targets_on(replace(market, members=np.tile(np.arange(5) < 4, (330, 1))))
    for dates, refit in zip(seen, (119, 219, 319), strict=True):
        assert market.index[refit - 10] < dates.max() <= market.index[refit - 5]
        assert set(dates.value_counts()) == {4}


def test_a_pool_of_one_is_that_ticker_alone():
    alone, pooled = (
        Drift(pooled=pooled, **SHORT).targets_on(RAGGED.select(["SIM3"]))
        for pooled in (False, True)
    )
    np.testing.assert_array_equal(alone.values, pooled.values)


@pytest.mark.parametrize(
    ("peek", "message"),
    [
        (lambda close: close / close.mean(), "'odd' on"),
        (lambda close: close.shift(-1), "'odd' on"),
        (lambda close: close.rank(axis=1) / close.shape[1], "'odd' counts tickers that were not"),
        (lambda close: close.pct_change(9).fillna(0).rank(axis=1), "not yet listed on .* \\(SIM"),
    ],
)
def test_a_leak_is_caught_and_named(peek, message):
    class Learned(Linear):
        def features(self, panel):
            return super().features(panel) | {"odd": peek(panel.close)}

    class Plain(Ranking):
        def score(self, panel):
            return peek(panel.close)

    with pytest.raises(LookAheadError, match=message):
        backtest(Learned(**SHORT), RAGGED, quick=True)
    with pytest.raises(
        LookAheadError, match=message.replace("'odd'", "its score").removesuffix(" on")
    ):
        backtest(Plain, RAGGED, quick=True)


def test_a_model_finds_a_planted_feature_and_names_it():
    result = backtest(
        Linear(**SHORT),
        simulate_stocks(700, 60, alpha=0.7),
        members="all",
        reruns=19,
        engine="compiled",
    )
    assert result.verdict == "edge" and next(iter(result.ranking.added_ic)) == "rise 60"
    assert result.ranking.added_ic["rise 60"] > 0.1 > abs(result.ranking.added_ic["rise 5"])
    assert "What each feature added" in str(list(ranking_section(result)))


def test_a_pooled_fit_says_when_it_samples_and_gives_its_reason():
    options = {"params": SHORT | {"pooled": True, "max_rows": 1500}, "end": RAGGED.index[-1]}
    market = simulate_market(420, 12)
    result = backtest("bias_tree", market, quick=True, **options)
    assert "3 of 4 fits learned from a random 1,500 rows" in " ".join(result.notes)
    assert [one.ticker for one in result.explanations] == ["all tickers"]
    assert any(
        "Layer 1" in order.rule for order in next_order("bias_tree", market, **options).orders
    )


def test_what_was_given_is_unproven_until_it_has_a_date():
    market = simulate_stocks(500, 30)
    foresight = market.panel().close.pct_change(21).shift(-21).resample("ME").last()
    options = {"members": "all", "reruns": 19, "engine": "compiled"}
    for strategy in (Scores(foresight), (foresight.rank(axis=1) > 27) / 3):
        result = backtest(strategy, market, **options)
        assert (result.verdict, result.doubts) == ("unproven", ["not_rerun"])


@pytest.mark.parametrize(
    "text",
    [
        "date,MSFT,ibm,CASH\n2005-01-31,0.6,0.4,0\n2005-04-30,,0.5,0.5\n",
        "Date;Symbol;Weight\n31.01.2005;MSFT;0,6\n31.01.2005;IBM;0,4\n30.04.2005;IBM;0,5\n",
        "date,MSFT,IBM\n2005-04-30,0%,50%\n2005-01-31,60%,40%\n",
        "month,MSFT,IBM\n2005-01,0.6,0.4\n2005-04,0,0.5\n",
        ",date,MSFT,IBM,Remarks\n0,2005-01-31,0.6,0.4,start\n1,2005-04-30,0,0.5,cut\n",
        "date,name,ticker,w\n2005-01-31,M,MSFT,.6\n2005-01-31,I,IBM,.4\n2005-04-30,I,IBM,.5\n",
    ],
)
def test_a_file_of_weights_is_traded_on_its_own_tickers(cli, text):
    Path("mine.csv").write_text(text)
    free = [f"--{name.replace('_', '-')}=0" for name in FREE]
    assert (
        cli("run", "--strategy", "mine.csv", "--end=2005-12-31", "--quick", "--out=o", *free).status
        == 0
    )
    panel = load_market(["MSFT", "IBM"], end="2005-12-31").panel()
    opens, last = panel.open.loc[["2005-02-01", "2005-05-02"]], panel.close.IBM.iloc[-1]
    growth = (opens.iloc[1] / opens.iloc[0]) @ [0.6, 0.4] * (0.5 + 0.5 * last / opens.IBM.iloc[1])
    assert pd.read_csv("o/equity.csv").strategy.iloc[-1] == approx(100_000 * growth)
    assert pd.read_csv("o/weights.csv").MSFT.iloc[-1] == 0


def test_a_ranking_is_swept_and_gives_orders_with_its_ranks():
    market = simulate_market(400, 10)
    swept = sweep("momentum_rank", market, params={"top": [1, 3], "bottom": [0, 2]}, quick=True)
    assert swept.ranking.dates > 3 and len(swept.table) == 4
    orders = next_order(
        "momentum_rank", market, params={"top": 2}, end=market.index[147 + 210]
    ).orders
    assert {order.rule for order in orders} & {
        f"the target is 0.5, as it ranks {n} of 10" for n in (1, 2)
    }


def weights_of(strategy, market=SIX, **options):
    return backtest(strategy, market, quick=True, engine="compiled", **FREE, **options).weights


def first_held(table, market=SIX, **options):
    return str((weights_of(table, market, **options).SIM1 > 0).idxmax())


def test_a_period_is_known_at_its_end():
    wide = pd.DataFrame(
        np.eye(2), pd.period_range("2000-01", periods=2, freq="M"), ["SIM0", "SIM1"]
    )
    long = wide.stack().rename_axis(["month", "ticker"])
    Path("w.csv").write_text("date,SIM0,SIM1\n1999Q4,1,0\n2000Q1,0,1\n")
    for table in (wide, long, long.reset_index(name="weight")):
        assert first_held(table) == "2000-03-01 00:00:00"
    assert first_held("w.csv") == "2000-04-03 00:00:00"


def test_a_file_of_weights_takes_the_date_format():
    Path("w.csv").write_text("date,SIM0,SIM1\n01/02/2000,1,0\n01/03/2000,0,1\n")
    assert first_held("w.csv", date_format="%d/%m/%Y") == "2000-03-02 00:00:00"


def test_a_table_is_known_at_its_instants_or_at_the_end_of_its_dates():
    hours = simulate_market(200, 2, freq="h")
    hours = replace(hours, index=pd.date_range("2020-01-06", periods=200, freq="h"))
    table = pd.DataFrame(np.eye(2), pd.to_datetime(["2020-01-07", "2020-01-08"]), hours.tickers)
    assert first_held(table, hours) == "2020-01-09 00:00:00"
    table = table.set_axis(table.index + pd.Timedelta(hours=9)).tz_localize("America/New_York")
    table = table.reindex(pd.date_range(*table.index, freq="h"), method="ffill")
    table.to_csv("w.csv")
    for given in (table, "w.csv"):
        assert first_held(given, replace(hours, timezone="UTC")) == "2020-01-08 15:00:00"


class Sometimes(Ranking):
    every: int = 1

    def score(self, panel):
        return panel.close[:: self.every].loc[:"2000-02-15"].reindex(panel.close.index)


def test_a_row_without_a_score_or_weight_holds_nothing_unless_it_only_pads():
    table = pd.DataFrame({"SIM0": [1, np.nan]}, pd.to_datetime(["2000-01-31", "2000-02-29"]))
    for strategy in (Sometimes(), Scores(table), table):
        gross = weights_of(strategy).sum(axis=1)
        assert (gross["2000-02-29"], gross["2000-03-01"]) == approx((1, 0))
    for strategy in (Sometimes(every=7), table.reindex(SIX.index)):
        assert weights_of(strategy).sum(axis=1).iloc[-1] == approx(1)


def test_a_monthly_feature_stands_until_the_next():
    class Monthly(Linear):
        def features(self, panel):
            return {"rise": panel.close.resample("ME").last().pct_change()}

    panel = simulate_market(200, 4).panel()
    cases = Monthly().cases((panel, np.array([199])))
    months = panel.close.resample("ME").last().pct_change()
    assert list(cases.features.rise["2000-04-10"]) == approx(list(months.loc["2000-03-31"]))
    assert cases.complete.mean() > 0.75
