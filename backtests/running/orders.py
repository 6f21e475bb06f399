"""The orders for the open after the last bar, from the same rules that a backtest follows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from backtests.core.records import Order
from backtests.engine.account import Account
from backtests.engine.broker import Placed
from backtests.engine.compiled import run_changes
from backtests.engine.pipeline import Pipeline, Run
from backtests.engine.reference import run_backtrader
from backtests.engine.window import Window
from backtests.evidence.luck import hushed
from feeds.market import Market
from signals.targets import Targets
from strategies.core.trading.inputs import NO_SCALE, changes_of
from strategies.core.trading.rules import NEVER, REASONS, SIGNAL, Book, Changes, new_book, plan_open

_NEAR_ENOUGH = 0.01  # a real holding this close to the right size is not worth an order


def orders_after(
    pipeline: Pipeline,
    run: Run,
    holdings: tuple[np.ndarray, float] | None = None,
    trade: Callable[[Window, Targets, Book], Account] | None = None,
) -> list[Order]:
    """`holdings` are quoted shares of each ticker and cash; by default, the backtest's own.

    The next open is not known, so shares and new stops are worked out at the last close.
    `trade` replays a run whose trading rules changed on the way.
    """
    window = run.account.window
    if run.targets is None or (trade and not pipeline.plugin.compilable):
        return _pending_orders(pipeline, run)
    trading, ahead = pipeline.plugin.trading, _one_bar_on(window)
    targets = Targets(np.vstack([run.targets.values, run.targets.values[-1:]]), run.targets.share)
    desk, rules, bar = new_book(len(window.market.tickers)), window.rules(trading), len(window)
    if not pipeline.plugin.compilable:
        with hushed():
            account, log = run_backtrader(pipeline.plugin, ahead, targets, pipeline.sizer)
        desk = cast(Book, log.desk)
        desk.shares[:] = _held(account)
    elif trade:
        account = trade(ahead, targets, desk)
    else:
        changes = changes_of(targets, trading, ahead.market, ahead.start)
        account = run_changes(ahead, changes, rules, desk)
    fills, equity = account.fills[account.fills["bar"] == bar], account.equity[-1]
    mark, quoted = ahead.tape.mark[-1], ahead.tape.unadjusted[-1]
    if holdings is not None:
        shares, cash = holdings[0] * quoted, holdings[1]
        desk, fills = _catch_up_with(desk, account.weights[-1], shares, cash, ahead, rules)
        equity = cash + shares @ mark

    orders = []
    for column in np.union1d(fills["ticker"], np.flatnonzero(desk.shares)):
        mine, entry = fills[fills["ticker"] == column], desk.book[column]
        position = desk.shares[column] - mine["shares"].sum()
        steps = list(zip(mine["shares"], mine["reason"], strict=True)) or [(0.0, SIGNAL)]
        for number, (shares_moved, reason) in enumerate(steps, 1):
            final = number == len(steps)
            after = desk.shares[column] if final else 0.0
            levels = [entry[name] * quoted[column] if after else None for name in ("stop", "limit")]
            orders.append(
                Order(
                    ticker=window.market.tickers[column],
                    action=_action(position, shares_moved, after),
                    shares=abs(shares_moved) / quoted[column],
                    kind="market" if shares_moved else "none",
                    price=mark[column] * quoted[column],
                    position_after=after / quoted[column],
                    weight_after=after * mark[column] / equity if equity > 0 else 0.0,
                    stop_price=levels[0],
                    take_profit_price=levels[1],
                    rule=REASONS[reason].replace("_", " ")
                    if reason != SIGNAL
                    else _holding_rule(entry, bar, shares_moved) or rule_fired(run, column),
                )
            )
            position = after
    return sorted(
        orders, key=lambda order: ("sell", "cover", "buy", "short", "hold").index(order.action)
    )


def rule_fired(run: Run, column: int) -> str:
    """Why the latest target is what it is, in words."""
    if run.targets is None:
        return "the strategy's own order"
    target = run.targets.values[-1, column]
    walk = run.targets.walks.get(run.account.window.market.tickers[column])
    said = f"the target is {target + 0.0:.4g}" if not np.isnan(target) else "still warming up"
    if walk and walk.fits and walk.complete[-1]:
        fit = walk.fits[-1]
        if fit.stop == len(walk.features) and (
            why := walk.model.reason(fit.fitted, walk.features.iloc[-1:])
        ):
            return f"{said}: {why}"
    return said


def _holding_rule(entry: Any, bar: int, shares_moved: float) -> str | None:
    left = int(entry["free_at"]) - bar
    return (
        f"the holding period runs for {left} more bars" if left > 0 and not shares_moved else None
    )


def _action(before: float, moved: float, after: float) -> Any:
    if moved > 0:
        return "cover" if before < 0 and after <= 0 else "buy"
    if moved < 0:
        return "sell" if before > 0 and after >= 0 else "short"
    return "hold"


def _one_bar_on(window: Window) -> Window:
    """The window with one more bar, on which each listed ticker stands at its last close."""
    market, tape = window.market, window.tape
    close = np.where(tape.delisted_at == NEVER, market.last_known(market.close), np.nan)
    row = dict.fromkeys(("open", "high", "low", "close", "volume"), close)
    row |= {
        "true_open": np.ones(len(close), bool),
        "unadjusted": market.last_known(market.unadjusted),
    }
    arrays: dict[str, Any] = {name: np.vstack([getattr(market, name), row[name]]) for name in row}
    if market.members is not None:
        arrays["members"] = np.vstack([market.members, market.members[-1]])
    index = market.index.insert(
        len(market), market.index[-1] + (market.index[-1] - market.index[-2])
    )
    return replace(window, market=Market(index, market.tickers, **arrays))


def _catch_up_with(
    model: Book, weights: np.ndarray, shares: np.ndarray, cash: float, ahead: Window, rules: Any
) -> tuple[Book, np.ndarray]:
    """Move real holdings to the backtest's weights. Its stops hold for them too."""
    desk, count = new_book(len(shares)), len(shares)
    values = shares * ahead.tape.mark[-1]
    near_enough = np.isclose(values, weights * (cash + values.sum()), rtol=_NEAR_ENOUGH, atol=0)
    desk.shares[:], desk.book["acted_on"] = shares, np.where(near_enough, weights, np.nan)
    changes = Changes(np.zeros(count, np.int64), np.arange(count), weights.copy(), NO_SCALE)
    plain = rules._replace(fixed_stake=0.0, rebalance_bars=0.0)
    planned, _ = plan_open(len(ahead) - 1, float(cash), ahead.tape, changes, plain, desk)
    orders = desk.orders[:planned]
    np.add.at(desk.shares, orders["ticker"], orders["shares"])
    return desk._replace(book=model.book), orders


def _held(account: Account) -> np.ndarray:
    shares = np.bincount(account.fills["ticker"], account.fills["shares"], account.weights.shape[1])
    return np.where(account.weights[-1] != 0, shares, 0.0)


def _pending_orders(pipeline: Pipeline, run: Run) -> list[Order]:
    """What a backtrader strategy left with its broker at the last close, or sends at the open."""
    account, pending = run.account, list(run.orders.pending if run.orders else [])
    window, held = account.window, _held(account)
    if run.orders and any(order.at_open for order in run.orders.placed):
        with hushed():
            log = run_backtrader(pipeline.plugin, _one_bar_on(window), None, pipeline.sizer)[1]
        pending += [o for o in log.placed if o.at_open and o.bar == len(window.market)]
    waiting = {order.ticker for order in pending}
    idle = (int(column) for column in np.flatnonzero(held) if column not in waiting)
    pending += [Placed(0, False, column, "none", 0.0, 0.0, 0.0) for column in idle]
    mark, units = window.tape.mark[-1], window.market.last_known(window.market.unadjusted)
    orders = []
    for order in pending:
        column, before = order.ticker, held[order.ticker] + order.follows
        quoted, after = units[column], before + order.shares
        rule = "the strategy's own order" if order.shares else "no order is waiting"
        orders.append(
            Order(
                ticker=window.market.tickers[column],
                action=_action(before, order.shares, after),
                shares=abs(order.shares) / quoted,
                kind=order.kind.lower(),
                price=(order.price or mark[column]) * quoted,
                position_after=after / quoted,
                weight_after=after * mark[column] / account.equity[-1],
                rule="the exits apply once the entry has filled" if order.follows else rule,
            )
        )
    return orders
