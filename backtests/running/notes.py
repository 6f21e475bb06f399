"""What a reader must know about a run before trusting its figures."""

import numpy as np

from backtests.core.text import counted, percent, stamp
from backtests.engine.account import Account
from backtests.engine.pipeline import Pipeline, Run
from backtests.evidence.doubts import only_survivors
from feeds.wording import some
from strategies.core.trading.book import CASH_FLOW, CLOSE, DELISTED, MARGIN_CALL, STILL_OPEN
from strategies.core.trading.playbook import is_rebalanced, scaled_down

_BARELY_INVESTED = 0.05
_MATERIAL_DRIFT = 0.05  # of the account, in one ticker


def sizing_of(run: Run) -> list[str]:
    """How the weights that were held differ from those that the signal asked for."""
    if run.targets is None:
        return []
    account, said = run.account, []
    trading, window = account.trading, account.window
    if not trading.allow_short and (run.targets.values[window.start :] < 0).any():
        said.append(
            "long only, so negative targets were held as cash (allow_short=true sells short)"
        )
    if len(asked := scaled_down(run.targets, trading, window.market, window.start)):
        said.append(
            f"scaled down to fit on {counted(len(asked), 'bar')}, where they added up to "
            f"{percent(asked.max(), digits=0)} at most (leverage={trading.leverage:g} is the cap)"
        )
    if cut := int(account.book.status[0].cut_short):
        said.append(f"{counted(cut, 'order')} scaled down to fit the cash that was free")
    if (
        not is_rebalanced(run.targets, trading, window.start)
        and (drift := _drift(account)) > _MATERIAL_DRIFT
    ):
        said.append(
            f"not rebalanced, so they drift, by up to {percent(drift, digits=0)} of the account "
            "(rebalance=month holds them)"
        )
    return said


def _drift(account: Account) -> float:
    """The furthest that a weight has moved from where its last order left it."""
    fills, weights = account.fills, account.weights
    fills = fills[fills["reason"] != CASH_FLOW]
    rows = np.zeros(weights.shape, np.int32)
    rows[fills["bar"], fills["ticker"]] = fills["bar"]
    left_at = np.take_along_axis(weights, np.maximum.accumulate(rows), 0)
    return float(np.abs(weights - left_at).max())


def notes_on(pipeline: Pipeline, run: Run) -> list[str]:
    return [*_on_orders(pipeline, run), *_on_signal(pipeline, run), *_on_prices(run)]


def notes_for_orders(pipeline: Pipeline, run: Run) -> list[str]:
    """Those that bear on what is traded next."""
    return [*_on_script(pipeline), *_on_signal(pipeline, run)]


def _on_script(pipeline: Pipeline) -> list[str]:
    left = [one.method for one in pipeline.plugin.settings if one.matters and not one.taken]
    return [
        f"Not taken from the script, in whole or in part: {', '.join(dict.fromkeys(left))}. "
        "Give what you need with flags, such as --cash, --commission-bps, --sizer and --param."
    ] * bool(left)


def _on_orders(pipeline: Pipeline, run: Run) -> list[str]:
    account, costs, notes = run.account, pipeline.terms.costs, []
    if run.log:
        for cause, count in run.log.rejected.items():
            notes.append(f"Rejected: {counted(count, 'order')} that {cause}.")
    notes += _on_script(pipeline)
    if account.equity.min() <= 0:
        day = account.window.index[int((account.equity <= 0).argmax())]
        notes.append(f"The account was ruined on {stamp(day)}, and trading stopped.")
    if len(called := np.unique(account.fills["bar"][account.fills["reason"] == MARGIN_CALL])):
        first = stamp(account.window.index[called[0]])
        notes.append(f"The book was cut in {counted(len(called), 'margin call')}, from {first} on.")
    if len(unpaid := account.window.tape.flow_bars[:-1][account.flows == 0]):
        first, kind = (
            stamp(account.window.index[unpaid[0]]),
            "deposit" if account.window.tape.flow > 0 else "withdrawal",
        )
        notes.append(
            f"The money ran out on {first}: {counted(len(unpaid), kind)} could not be made."
        )
    if not len(account.trades):
        wanted = run.targets and (run.targets.values[account.window.start : -1] > 0).any()
        cause = (
            ": the cash does not cover one --lot or the --min-fee"
            if wanted and (costs.lot or costs.min_fee)
            else ""
        )
        notes.append(f"The strategy never traded{cause}.")
    elif run.targets is None:
        invested = np.abs(account.weights).sum() / account.bars_in_market
        if invested < _BARELY_INVESTED:
            notes.append(
                f"The account was barely invested: {percent(invested, digits=2)} of it on average "
                "while in a trade. backtrader buys one share unless told; try --sizer percent:95."
            )
    if (unseen := pipeline.plugin.first_unseen_day) and account.window.index[0] < unseen:
        fixed = stamp(pipeline.plugin.known_from)
        notes.append(f"Up to {fixed} (known_from), it trades bars that it was made from.")
    if costs.lot and not pipeline.plugin.signals:
        notes.append("--lot applies to the baselines only: a backtrader strategy sizes its orders.")
    if still_open := int((account.trades["reason"] == STILL_OPEN).sum()):
        notes.append(f"Still open, and valued at the last close: {counted(still_open, 'trade')}.")
    return notes


def _on_signal(pipeline: Pipeline, run: Run) -> list[str]:
    if run.targets is None:
        return []
    notes = []
    unfitted = [ticker for ticker, walk in run.targets.walks.items() if not walk.fits]
    if unfitted:
        features = run.targets.walks[unfitted[0]].features
        empty = features.columns[features.isna().all()]
        cause = (
            f"the feature '{empty[0]}' is always NaN"
            if len(empty)
            else "too few labelled rows, or one class"
        )
        notes.append(f"The model was never fitted on {some(unfitted, 3)}: {cause}.")
    fits = [fit for walk in run.targets.walks.values() for fit in walk.fits]
    if sampled := [fit for fit in fits if fit.used_rows < fit.labelled_rows]:
        notes.append(
            f"{len(sampled)} of {counted(len(fits), 'fit')} learned from a random "
            f"{sampled[0].used_rows:,} rows, of up to "
            f"{max(fit.labelled_rows for fit in sampled):,}."
        )
    start = run.account.window.start
    values = run.targets.values[start:]
    members = run.account.window.market.members
    chooses = run.targets.share == 1 and values.shape[1] > 1
    if chooses and members is not None and (np.abs(values[~members[start:]]) > 0).any():
        notes.append(
            "Weights given to tickers that were no members were held as cash. Choose among "
            "`panel.members` to stay invested."
        )
    return notes


def _on_prices(run: Run) -> list[str]:
    window, fills, notes = run.account.window, run.account.fills, []
    market = window.market
    early = fills[fills["kind"] != CLOSE]
    if at_close := int((~market.true_open[window.start :][early["bar"], early["ticker"]]).sum()):
        notes.append(
            f"Filled at the close, as the bar has no true open: {counted(at_close, 'order')}."
        )
    if window.terms.costs.lot and (market.unadjusted == 1).all():
        notes.append("Lots are rounded on the prices as given: no unadjusted prices are known.")
    if window.years < 1:
        notes.append("The window is under a year, so yearly figures are extrapolated.")
    if len(market.tickers) > 1:
        if delisted := int((fills["reason"] == DELISTED).sum()):
            notes.append(
                f"Closed at the last price when its prices ended: {counted(delisted, 'trade')}. "
                "A real delisting often pays less."
            )
        if market.members is None and only_survivors(run.account):
            notes.append(
                "Hardly a ticker ends early, so the list looks like survivors. That flatters the "
                "strategy and its baselines; see --members."
            )
    return notes
