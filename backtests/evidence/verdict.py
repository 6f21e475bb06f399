"""The evidence in one word and a few sentences."""

from collections.abc import Mapping

import numpy as np

from backtests.core.records import Doubt, Luck, Verdict
from backtests.core.text import percent
from backtests.engine.account import Account
from backtests.engine.metrics import yearly_rate
from backtests.evidence.luck import SIGNIFICANCE, too_little

_NEUTRAL = 0.25  # the most net exposure of a market-neutral book, as a part of its gross


def beats_luck(luck: Luck) -> bool:
    """A corrected p-value, if there is one, decides."""
    return (luck.p_adjusted or luck.p_value or 1) <= SIGNIFICANCE and (luck.gain or 0) > 0


def verdict_of(
    account: Account, held: Account, luck: Luck | None, doubts: Mapping[Doubt, str] | None = None
) -> tuple[Verdict, str]:
    """`luck` is None if the test was skipped. `doubts` has a sentence for each."""
    outcome = _outcome(account, held)
    if luck is None:
        return "not_tested", f"Not tested for luck, so do not rely on it yet. {outcome}"
    if luck.p_value is None:
        return "too_few_trades", f"Too little to judge: {too_little(account)}. {outcome}"
    skill = "timing" if len(account.window.market.tickers) == 1 else "selection and timing"
    gain, costs, odds = luck.gain or 0.0, luck.cost_drag or 0.0, _odds(luck)
    earned = f"its {skill} earned {percent(gain)} a year more than luck does ({odds})"
    verdict: Verdict = "no_evidence"
    if (luck.p_adjusted or luck.p_value) > SIGNIFICANCE:
        lead = f"Do not count on it: its {skill} cannot be told from luck ({odds})"
        if luck.detectable_gain:
            reach = percent(luck.detectable_gain)
            lead += f", though an edge under {reach} a year could hide in this much data"
    elif gain <= 0:
        lead = (
            f"Do not count on it: its {skill} beat luck in calm spells ({odds}), but gave all of "
            "that back in wild ones"
        )
    elif gain <= costs:
        verdict = "eaten_by_costs"
        lead = f"Not worth trading at these costs: {earned}, but costs took {percent(costs)}"
    elif doubts:
        verdict, lead = "unproven", f"Not proven: {earned}, but that may not be skill"
    else:
        verdict, lead = "edge", f"Probably skill: {earned}, against costs of {percent(costs)}"
    sentences = [f"{lead}.", *(doubts or {}).values(), outcome]
    if beats_luck(luck) and (luck.latest_third_gain or 0.0) <= 0:
        sentences.append(
            f"The gain from {skill} is gone in the latest third of the period, whatever the "
            "account itself made then."
        )
    return verdict, " ".join([*sentences, "Only return was tested; lower risk was not."])


def _odds(luck: Luck) -> str:
    p_value = luck.p_adjusted or luck.p_value or 1.0
    near_miss = p_value > SIGNIFICANCE and round(p_value, 3) == SIGNIFICANCE  # must not read 0.05
    odds = f"p = {p_value:.{3 if near_miss else 2}g}"
    if luck.p_adjusted is not None:
        odds += ", allowing for all that were compared"
    return odds if luck.matches else f"{odds}, the least that --reruns {luck.reruns} allows"


def _outcome(account: Account, held: Account) -> str:
    window, weights = account.window, account.weights
    own, other = (one.equity[-1] / one.equity[0] - 1 for one in (account, held))
    rival, aside = "buy-and-hold", ""
    if np.abs(weights.sum(axis=1)).sum() < _NEUTRAL * np.abs(weights).sum():
        rival, aside = "cash", " (it is market-neutral)"
        other = float(np.prod(1 + window.cash_return) - 1)
    gap, unit = own - other, "in all"
    if window.years >= 1:  # a yearly rate from a few weeks is absurd
        gap, unit = yearly_rate(own, window.years) - yearly_rate(other, window.years), "a year"
    if abs(gap) < 5e-4:
        return f"After costs it matched {rival}{aside}."
    lost = f", yet it lost {percent(-own)} in all" if own < 0 < gap else ""
    did = "beat" if gap > 0 else "trailed"
    return f"After costs it {did} {rival} by {percent(abs(gap))} {unit}{aside}{lost}."
