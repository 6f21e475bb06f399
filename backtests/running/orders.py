"""A plan for the next open as orders that a person can place."""

import numpy as np

from backtests.core.records import Order
from backtests.engine.plan import Plan, PlannedOrder
from signals.targets import REBALANCE, SCORE, Targets
from signals.walk import ALL_TICKERS
from strategies.core.trading.book import REASONS, SIGNAL


def orders_of(plan: Plan, targets: Targets | None) -> list[Order]:
    """In quoted shares and prices, with a line for each holding that stays as it is."""
    market, mark = plan.window.market, plan.window.tape.mark[-1]
    quoted = market.last_known(market.unadjusted)
    untouched = np.setdiff1d(np.flatnonzero(plan.held), [order.ticker for order in plan.orders])
    holds = [PlannedOrder(int(at), plan.held[at], 0.0, kind="none") for at in untouched]
    orders = []
    for order in (*plan.orders, *holds):
        at, after = order.ticker, order.before + order.shares
        levels = plan.levels[at] if plan.levels is not None and after else (0, 0)
        contract = quoted[at] * (1 if plan.units is None else plan.units[at])
        stop, limit = (level * quoted[at] or None for level in levels)
        orders.append(
            Order(
                ticker=market.tickers[at],
                action=order.action,
                shares=abs(order.shares) / contract,
                kind=order.kind,
                price=(order.price or mark[at]) * quoted[at],
                position_after=after / contract,
                weight_after=after * mark[at] / plan.equity if plan.equity > 0 else 0.0,
                stop_price=stop,
                take_profit_price=limit,
                rule=_why(order, plan, targets),
            )
        )
    return orders


def _why(order: PlannedOrder, plan: Plan, targets: Targets | None) -> str:
    left = plan.book.positions[order.ticker].free_at - len(plan.window) if plan.book else 0
    if order.follows_entry:
        return "the exits apply once the entry has filled"
    if order.reason != SIGNAL:
        return REASONS[order.reason].replace("_", " ")
    if left > 0 and not order.shares:
        return f"the holding period runs for {left} more bars"
    if targets and targets.are_entries and not order.shares:
        return "no exit has come"
    if targets and targets.are_entries and order.before * order.shares < 0:
        return "its exit has come"
    if not (targets or order.shares):
        return "no order is waiting"
    return rule_fired(targets, order.ticker, plan.window.market.tickers[order.ticker])


def rule_fired(targets: Targets | None, column: int, ticker: str) -> str:
    """Why the latest target is what it is, in words."""
    if targets is None:
        return "the strategy's own order"
    target, walk = (
        targets.values[-1, column],
        targets.walks.get(ticker, targets.walks.get(ALL_TICKERS)),
    )
    if targets.are_entries and not np.isnan(target):
        return "its entry has come" if target else "there is no entry"
    said = f"the target is {target + 0.0:.4g}" if not np.isnan(target) else "still warming up"
    if SCORE in targets.parts and len(chosen := np.flatnonzero(targets.parts[REBALANCE][:, 0] > 0)):
        scores = targets.parts[SCORE][chosen[-1]]
        place, ranked = (scores > scores[column]).sum() + 1, np.count_nonzero(~np.isnan(scores))
        said += (
            ", as it is not ranked"
            if np.isnan(scores[column])
            else f", as it ranks {place} of {ranked}"
        )
    if walk and walk.fits and walk.fits[-1].stop == len(walk.cases.dates):
        rows, cases = walk.rows(walk.fits[-1]), walk.cases
        rows = rows[rows >= cases.between(len(cases.dates) - 1, len(cases.dates)).start]
        rows = rows if ticker in targets.walks else rows[cases.columns[rows] == column]
        why = len(rows) and walk.model.reason(walk.fits[-1].fitted, walk.features.take(rows))
        return f"{said}: {why}" if why else said
    return said
