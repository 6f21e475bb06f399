"""A plan for the next open as orders that a person can place, and why each trade was made."""

from dataclasses import replace

import numpy as np

from backtests.core.records import Order
from backtests.core.text import counted
from backtests.engine.account import Account
from backtests.engine.plan import Plan, PlannedOrder
from backtests.engine.window import Window
from feeds.market import Market
from signals.targets import REBALANCE, SCORE, Targets
from signals.walk import ALL_TICKERS
from strategies.core.trading.book import REASONS, SIGNAL

MOST_MODEL_REASONS = 3000
_RECENT_BARS = 20_000


def trades_whole_shares(window: Window) -> bool:
    """Unless a lot is part of a share, or the market is one of coins or currencies."""
    market, lot = window.market, window.terms.costs.lot
    is_open_all_week = market.index[-_RECENT_BARS:].day_of_week.nunique() == 7
    is_currency = all(ticker.endswith(("=X", "-USD")) for ticker in market.tickers)
    return not (lot % 1 if lot else is_open_all_week or is_currency)


def orders_of(plan: Plan, targets: Targets | None, exact: bool = False) -> list[Order]:
    """In quoted shares and prices, with a line for each holding that stays as it is.

    Positions are cut to whole shares, unless they are `exact` or a backtrader class sized them.
    """
    market, mark = plan.window.market, plan.window.tape.mark[-1]
    quoted = market.last_known(market.unadjusted)
    is_whole = targets is not None and not exact and trades_whole_shares(plan.window)
    untouched = np.setdiff1d(np.flatnonzero(plan.held), [order.ticker for order in plan.orders])
    holds = [PlannedOrder(int(at), plan.held[at], 0.0, kind="none") for at in untouched]
    orders = []
    for order in (*plan.orders, *holds):
        at, after = order.ticker, order.before + order.shares
        levels = plan.levels[at] if plan.levels is not None and after else (0, 0)
        contract = quoted[at] * (1 if plan.units is None else plan.units[at])
        listing = market.listings.get(market.tickers[at])
        rate = listing.rates.asof(market.index[market.last_rows[at]]) if listing else 1.0
        stop, limit = (level * quoted[at] / rate or None for level in levels)
        before, then, why = order.before / contract, after / contract, _why(order, plan, targets)
        if is_whole:
            before, then = (float(int(count * (1 + 1e-9))) for count in (before, then))
        before, then = round(before, 9), round(then, 9)
        is_dropped = before == then and bool(order.shares)
        sent = order._replace(before=before, shares=then - before)
        orders.append(
            Order(
                ticker=market.tickers[at],
                action=sent.action,
                shares=abs(sent.shares),
                kind="none" if is_dropped else order.kind,
                price=(order.price or mark[at]) * quoted[at] / rate,
                position_after=then,
                weight_after=after * mark[at] / plan.equity if plan.equity > 0 else 0.0,
                stop_price=stop,
                take_profit_price=limit,
                currency=listing.currency if listing else None,
                rule=f"its order is for less than a share: {why}" if is_dropped else why,
            )
        )
    return orders


def _why(order: PlannedOrder, plan: Plan, targets: Targets | None) -> str:
    left = plan.book.positions[order.ticker].free_at - len(plan.window) if plan.book else 0
    if order.follows_entry:
        return "the exits apply once the entry has filled"
    if order.reason != SIGNAL:
        return REASONS[order.reason].replace("_", " ")
    if targets is None:
        return "the strategy's own order" if order.shares else "no order is waiting"
    after, last = order.before + order.shares, targets.values[-2:, order.ticker]
    is_kept = order.before * after > 0
    if targets.are_entries and not is_kept and order.before * order.shares < 0:
        return "its exit has come"
    if left > 0 and is_kept:
        why = f"the holding period runs for {counted(left, 'more bar')}"
    elif targets.are_entries and is_kept:
        why = "no exit has come"
    elif after and not after * last[-1] > 0:  # after a holiday, or a bar that lacked the volume
        return "an earlier order is still to be filled"
    else:
        why = rule_fired(targets, order.ticker, plan.window.market)
        if last[0] != last[-1] and order.shares:
            return why
    why = why.replace("-> buy", "-> stay in") if is_kept else why
    return f"to bring it to its weight, while {why}" if is_kept and order.shares else why


def entry_reasons(account: Account, targets: Targets | None) -> list[str]:
    """Of each trade, at the close before it. A model is asked about the latest ones only."""
    window, trades = account.window, account.trades
    places = zip(
        trades["ticker"].tolist(), (trades["entry_bar"] + window.start - 1).tolist(), strict=True
    )
    unasked, bare = len(trades) - MOST_MODEL_REASONS, targets and replace(targets, walks={})
    return [
        rule_fired(bare if number < unasked else targets, column, window.market, row)
        for number, (column, row) in enumerate(places)
    ]


def rule_fired(targets: Targets | None, column: int, market: Market, row: int = -1) -> str:
    """Why the target at the close of `row` was what it was, in words."""
    if targets is None:
        return "the strategy's own order"
    row %= len(market)
    target = targets.values[row, column]
    if targets.are_entries and not np.isnan(target):
        return "its entry has come" if target or row < len(market) - 1 else "there is no entry"
    said = f"the target is {target + 0.0:.4g}" if not np.isnan(target) else "still warming up"
    if SCORE in targets.parts and len(
        chosen := np.flatnonzero(targets.parts[REBALANCE][: row + 1, 0])
    ):
        scores = targets.parts[SCORE][chosen[-1]]
        place, ranked = (scores > scores[column]).sum() + 1, np.count_nonzero(~np.isnan(scores))
        said += (
            ", as it is not ranked"
            if np.isnan(scores[column])
            else f", as it ranks {place} of {ranked}"
        )
    walk = targets.walks.get(market.tickers[column], targets.walks.get(ALL_TICKERS))
    why = walk and walk.reason_on(market.index[row], column if ALL_TICKERS in targets.walks else 0)
    return str(why) if why and row < len(market) - 1 else f"{said}: {why}" if why else said
