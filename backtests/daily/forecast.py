"""The orders for the next open."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from backtests.core.progress import SILENT, Progress
from backtests.core.records import Forecast, Order
from backtests.core.settings import Settings
from backtests.core.text import stamp
from backtests.daily.forward import promise_of
from backtests.daily.freshness import Freshness, now
from backtests.daily.holdings import Holdings, Owned, owned_in, parse_symbols
from backtests.engine.engine import Engine, plan_from_holdings
from backtests.engine.pipeline import Run
from backtests.engine.plan import Plan
from backtests.running.measuring import data_of, guarded_run
from backtests.running.notes import notes_for_orders
from backtests.running.orders import orders_of, rule_fired, trades_whole_shares
from backtests.running.origin import origin_of
from backtests.running.preparation import prepare
from feeds.errors import InputError
from feeds.intervals import Interval
from feeds.sessions import next_stamp
from strategies.core.trading.book import REASONS


def forecast(
    strategy: Any,
    data: Any,
    settings: Settings,
    holdings: Holdings | None = None,
    symbols: Mapping[str, str] | Iterable[str] = (),
    progress: Progress = SILENT,
) -> Forecast:
    pipeline, market = prepare(strategy, data, settings)
    (freshness := Freshness(market, settings)).require_fresh()
    plugin, named, bar = pipeline.plugin, parse_symbols(symbols), freshness.next_bar
    own = None if holdings is None else owned_in(holdings, named, market)
    if own is not None and not plugin.signals:
        raise InputError(
            f"{plugin.name} places its own orders, so they cannot start from your holdings. "
            "Leave out --holdings, and compare its positions with yours."
        )
    if not market.next_stamp and bar.stamp != next_stamp(market.index, market.timezone):
        market = replace(market, next_stamp=bar.stamp)  # which tells whether the month has ended
    is_new = False
    if pipeline.start is None and plugin.first_unseen_day and len(market) > 1:
        is_new = plugin.first_unseen_day > market.index[-2]
        # A rule that was fixed today has no history yet, and this is how it gets one.
        pipeline = replace(pipeline, start=min(plugin.first_unseen_day, market.index[-2]))
    run = guarded_run(pipeline.fastest(), market, settings, progress)
    is_owned = np.zeros(len(market.tickers), bool) if own is None else own.shares != 0
    notes = freshness.notes(_is_wanted(run), is_owned)
    plan, equity = run.plan(), run.account.balance[-1]
    if is_new and run.targets is not None:
        today = Engine(replace(run.account.window, start=len(market) - 1))
        plan, equity = today.follow(run.targets, plugin.trading).plan(), settings.cash
    orders, weights = orders_of(plan, run.targets), plan.weights_after
    if own is not None:
        plan = _from_holdings(plan, own)
        orders, equity = _explained(orders_of(plan, run.targets, exact=True), orders), plan.equity
    is_intraday = Interval.of(market.index).is_intraday
    return Forecast(
        strategy=plugin.name,
        params=plugin.record(),
        as_of=stamp(market.index[-1]),
        made_at=now().isoformat(" ", "seconds"),
        session=stamp(bar.stamp if is_intraday else bar.session),
        exchange=freshness.schedule.name,
        is_early=freshness.is_early,
        data=data_of(market),
        equity=equity,
        own_holdings=own is not None,
        holdings_file=None
        if isinstance(holdings, Mapping | None)
        else str(Path(holdings).resolve()),
        symbols=named,
        outside={} if own is None else own.outside,
        orders=orders,
        weights=dict(zip(market.tickers, weights.tolist(), strict=True)),
        rule=_rule(run) if len(market.tickers) == 1 else None,
        promise=promise_of(run.account),
        notes=[*notes, *(own.notes if own else ()), *notes_for_orders(pipeline, run)],
        origin=origin_of(plugin, data, settings),
    )


def _rule(run: Run) -> str:
    """Of a single ticker."""
    account = run.account
    rule, side = rule_fired(run.targets, 0, account.window.market), account.book.positions[0]
    if run.targets is None or not side.stopped_side * run.targets.values[-1, 0] > 0:
        return rule
    cause = REASONS[account.trades["reason"][-1]].replace("_", " ")
    return f"its {cause} ended the last trade, so it waits for a new signal, though {rule}"


def _is_wanted(run: Run) -> np.ndarray:
    targets = 0 if run.targets is None else np.nan_to_num(run.targets.values[-1])
    return (run.account.weights[-1] != 0) | (targets != 0)


def _from_holdings(plan: Plan, own: Owned) -> Plan:
    window, market = plan.window, plan.window.market
    if trades_whole_shares(window) and not window.terms.costs.lot:
        terms = replace(window.terms, costs=window.terms.costs.but(lot=1))
        plan = replace(plan, window=replace(window, terms=terms))
    shares = own.shares * market.last_known(market.unadjusted)
    if own.cash + shares @ np.nan_to_num(window.tape.mark[-1]) <= 0:
        raise InputError(
            "The holdings' cash and this strategy's positions are worth nothing together. Give it "
            "cash of its own in a file with the columns ticker,shares."
        )
    return plan_from_holdings(plan, shares, own.cash)


def _explained(orders: list[Order], backtests: list[Order]) -> list[Order]:
    """An order that the backtest does not send is caused by the holdings, not by a rule."""
    same = {(one.ticker, one.action, one.kind): one.rule for one in backtests}
    held = {one.ticker: one for one in backtests[::-1]}

    def reason(order: Order) -> str:
        if (order.ticker, order.action, order.kind) in same:
            return same[order.ticker, order.action, order.kind]
        weight = held[order.ticker].weight_after if order.ticker in held else 0.0
        holds = f"{weight:.1%} of its account in it" if weight else "none"
        cause = "to match the backtest" if order.shares else "you are close enough to the backtest"
        return f"{cause}, which holds {holds}"

    return [order.updated(rule=reason(order)) for order in orders]
