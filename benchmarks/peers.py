"""The same work, as each peer's documentation would have it done at its fastest.

Every function takes what is already in memory and returns a function that does the timed work.
"""

import os
import warnings

import numpy as np
import pandas as pd

os.environ["RAPTORBT_NO_VERSION_CHECK"] = "1"

CASH = 1e9  # so large that rounding to cents or whole shares changes nothing
FEE = 0.0005
_BATCH = 1000


def entries_and_exits(held):
    before = np.vstack([np.zeros((1, held.shape[1]), bool), held[:-1]])
    return np.asfortranarray(held & ~before), np.asfortranarray(~held & before)


def _raptor_inputs(bars):
    import raptorbt

    arrays = [bars.index.as_unit("ns").asi8, *(bars[name].to_numpy().copy() for name in bars)]
    config = raptorbt.BacktestConfig(initial_capital=CASH, fees=FEE, fill_timing="next_bar_open")
    return raptorbt, arrays, config


def raptorbt_many(bars, held):
    raptorbt, arrays, config = _raptor_inputs(bars)
    entries, exits = entries_and_exits(held)

    def work():
        scores = []
        for first in range(0, held.shape[1], _BATCH):
            items = [
                raptorbt.BatchSingleItem(str(column), entries[:, column], exits[:, column])
                for column in range(first, min(first + _BATCH, held.shape[1]))
            ]
            for _, result in raptorbt.batch_single_backtest(*arrays, items, config):
                metrics = result.metrics
                scores.append(
                    (metrics.total_return_pct, metrics.sharpe_ratio, metrics.max_drawdown_pct)
                )
        return 1 + np.array(scores)[:, 0] / 100

    return work


def raptorbt_one(bars, held):
    raptorbt, arrays, config = _raptor_inputs(bars)
    entries, exits = (side[:, 0] for side in entries_and_exits(held[:, None]))

    def work():
        result = raptorbt.run_single_backtest(*arrays, entries, exits, config=config)
        result.trades()
        return result.equity_curve()[-1] / CASH

    return work


def _vectorbt_portfolios(bars, held):
    import vectorbt

    # vectorbt fills on the signal's own bar, so the delay is ours to add.
    entries, exits = entries_and_exits(np.vstack([np.zeros_like(held[:1]), held[:-1]]))

    def portfolios():
        for first in range(0, held.shape[1], _BATCH):
            columns = slice(first, first + _BATCH)
            yield vectorbt.Portfolio.from_signals(
                bars.close, entries[:, columns], exits[:, columns], price=bars.open,
                fees=FEE, init_cash=CASH, freq="D",
            )  # fmt: skip

    return portfolios


def vectorbt_many(bars, held):
    portfolios = _vectorbt_portfolios(bars, held)

    def work():
        scores = [(p.total_return(), p.sharpe_ratio(), p.max_drawdown()) for p in portfolios()]
        return 1 + np.concatenate([score[0] for score in scores])

    return work


def vectorbt_one(bars, held):
    portfolios = _vectorbt_portfolios(bars, held[:, None])

    def work():
        (portfolio,) = portfolios()
        _ = portfolio.trades.records
        return np.ravel(portfolio.value())[-1] / CASH

    return work


def backtrader_one(bars, held):
    import backtrader as bt

    class Follow(bt.Strategy):
        def next(self):
            wanted = held[len(self) - 1]
            if wanted and not self.position:
                self.buy(
                    size=self.broker.getcash() / (self.data.close[0] * (1 + FEE)) * (1 - 1e-12)
                )
            elif self.position and not wanted:
                self.close()

    def work():
        cerebro = bt.Cerebro(stdstats=False)
        cerebro.adddata(bt.feeds.PandasData(dataname=bars))
        cerebro.broker.setcash(CASH)
        cerebro.broker.setcommission(commission=FEE)
        cerebro.addstrategy(Follow)
        cerebro.run()
        return cerebro.broker.getvalue() / CASH

    return work


def backtesting_py_one(bars, held):
    with warnings.catch_warnings(action="ignore"):
        import backtesting

    class Follow(backtesting.Strategy):
        def init(self):
            pass

        def next(self):
            wanted = held[len(self.data) - 1]
            if wanted and not self.position:
                self.buy()
            elif self.position and not wanted:
                self.position.close()

    table = bars.rename(columns=str.title)

    def work():
        stats = backtesting.Backtest(table, Follow, cash=CASH, commission=FEE).run()
        return stats["Equity Final [$]"] / CASH

    return work


def _pybroker_strategy(table, fee):
    import pybroker

    pybroker.disable_logging()
    pybroker.disable_progress_bar()
    pybroker.register_columns(
        table.columns.difference(["date", "symbol", "open", "high", "low", "close", "volume"])
    )
    config = pybroker.StrategyConfig(
        initial_cash=CASH,
        fee_mode=pybroker.FeeMode.ORDER_PERCENT,
        fee_amount=fee * 100,
        enable_fractional_shares=True,
        round_fill_price=False,
        round_test_result=False,
    )
    return pybroker, pybroker.Strategy(table, table.date.min(), table.date.max(), config)


def _pybroker_follow(context, wanted, share):
    from pybroker import PriceType

    if wanted and not context.long_pos():
        context.buy_shares = float(context.total_market_value) * share / context.close[-1]
        context.buy_fill_price = PriceType.OPEN
    elif not wanted and context.long_pos():
        context.sell_all_shares()
        context.sell_fill_price = PriceType.OPEN


def pybroker_one(bars, held):
    _, strategy = _pybroker_strategy(bars.reset_index().assign(symbol="X"), FEE)
    share = (1 - 1e-12) / (1 + FEE)
    strategy.add_execution(
        lambda context: _pybroker_follow(context, held[context.bars - 1], share), ["X"]
    )
    return lambda: strategy.backtest().portfolio.market_value.iloc[-1] / CASH


def pybroker_walk_forward(market, model, windows, share):
    """Also returns the bars before the first test, in each training window, and in each test."""
    tables = []
    for ticker in market.tickers:
        bars = market.bars(ticker)
        features = model.features(bars)
        tables.append(bars.join(features).assign(label=model.label(bars), symbol=ticker))
    table, names = pd.concat(tables).reset_index(), list(features)
    pybroker, strategy = _pybroker_strategy(table, fee=0.0)

    def train(symbol, train_data, test_data):
        known = train_data.dropna()
        return model.fit(known[names], known.label), names

    source = pybroker.model(
        "tree", train, predict_fn=lambda fitted, X: model.decide(fitted, X[names])
    )
    strategy.add_execution(
        lambda context: _pybroker_follow(context, context.preds("tree")[-1], share),
        market.tickers,
        models=source,
    )
    first = next(strategy.walkforward_split(tables[0].reset_index(), windows, 1, 0.8))

    def work():
        result = strategy.walkforward(windows, lookahead=1, train_size=0.8, parallel_models=True)
        return result.portfolio.market_value.iloc[-1] / CASH

    return work, (int(first.test_data[0]), len(first.train_data), len(first.test_data))


def pybroker_slots(market, setup, slots, share):
    tables = []
    for ticker in market.tickers:
        bars = market.bars(ticker)
        leave = setup.exits(bars)
        enter, rank = setup.entries(bars) & ~leave, setup.priority(bars)
        tables.append(bars.assign(enter=enter, leave=leave, rank=rank, symbol=ticker))
    _, strategy = _pybroker_strategy(pd.concat(tables).reset_index(), fee=0.0)

    def trade(context):
        if context.long_pos():
            _pybroker_follow(context, not context.leave[-1], share)
        elif context.enter[-1]:
            _pybroker_follow(context, True, share)
            context.long_score = context.rank[-1]

    strategy.set_max_long_positions(slots)
    strategy.add_execution(trade, market.tickers)
    return lambda: strategy.backtest().portfolio.market_value.iloc[-1] / CASH


def bt_monthly(closes):
    """bt trades at the close that it decides on, which is the next open if there are no gaps."""
    import bt

    def work():
        when = bt.algos.RunMonthly(run_on_first_date=False, run_on_end_of_period=True)
        steps = [when, bt.algos.SelectAll(), bt.algos.WeighEqually(), bt.algos.Rebalance()]
        test = bt.Backtest(
            bt.Strategy("equal", steps), closes, initial_capital=CASH, integer_positions=False
        )
        test.run()
        return test.strategy.values.iloc[-1] / CASH

    return work
