"""Which rules are listed, what else would explain each survivor, and the verdict on them all."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from backtests.core.records import Doubt, Luck, Verdict
from backtests.core.text import counted, percent
from backtests.engine.account import Account
from backtests.engine.pipeline import Pipeline
from backtests.evidence.doubts import DoubtChecks
from backtests.evidence.gain import gains_of
from backtests.evidence.luck import SIGNIFICANCE, LuckTest
from backtests.search.discovery.chance import Chance
from backtests.search.discovery.mining import Finalist, Mine
from backtests.search.discovery.records import MinedRule

LISTED = 10
_ALIKE, _NEAR_COPY = 0.5, 0.6  # correlations of two rules' holdings
_CLEARLY_WORSE = 2 * np.log(20)  # a gap between two squared scores: odds of 20 to 1
_COMPARED_CELLS = 200_000


def distinct(mine: Mine, finalists: list[Finalist], luck: Chance) -> list[Finalist]:
    """The best first. A short rule stands for its near copies, unless it is clearly worse.

    The top score of a family is also its luckiest, so of the shortest it is the one most like the
    other good rules that stands for them.
    """
    ranked = sorted(finalists, key=lambda one: -luck.lead_of(one.rule))
    step = mine.counted.size // _COMPARED_CELLS | 1
    holdings = np.array(
        [one.rule.side * mine.held(one.rule).ravel()[::step] for one in ranked], np.float32
    )
    with np.errstate(all="ignore"):
        alike = np.nan_to_num(np.atleast_2d(np.corrcoef(holdings, dtype=np.float32)))
    odds = np.array([luck.odds_of(one.rule) for one in ranked])
    listed, left = list[Finalist](), list(range(len(ranked)))
    while left and len(listed) < LISTED:
        leader = ranked[best := left[0]].rule
        copies = [
            at
            for at in left
            if at == best
            or (
                alike[best, at] >= _NEAR_COPY
                and leader.score**2 - ranked[at].rule.score ** 2 <= _CLEARLY_WORSE
                and luck.p_of(ranked[at].rule) <= max(luck.p_of(leader), SIGNIFICANCE)
            )
        ]
        support = alike[:, left] @ np.exp((odds[left] - odds[best]) / 2)
        shortest = min(copies, key=lambda at: (len(ranked[at].rule.conditions), -support[at]))
        listed.append(ranked[shortest])
        left = [at for at in left[1:] if max(alike[best, at], alike[shortest, at]) < _ALIKE]
    return sorted(listed, key=lambda one: luck.p_of(one.rule))


@dataclass(frozen=True)
class HeldSearch(LuckTest):
    """For the doubt about survivors, it is the whole search that must pass the held mirror."""

    p_value: Callable[[], float] = lambda: 1.0

    def __call__(self, account: Account, held: bool = False) -> Luck:
        return Luck(p_value=self.p_value())


def judged(
    test: HeldSearch, pipeline: Pipeline, mine: Mine, p_value: float, others: int
) -> tuple[Verdict, dict[Doubt, str]]:
    """A rule's file in the engine, on the searched bars. Its p allows for its being mined there."""
    if p_value > SIGNIFICANCE:
        return "no_evidence", {}
    signal = pipeline.plugin.signal.model_copy(update={"known_from": None})
    start = mine.market.index[mine.miner.start]
    pipeline = replace(pipeline, plugin=replace(pipeline.plugin, signal=signal), start=start)
    account = pipeline(mine.market).account
    score, paid = gains_of(account).score, account.trading_costs + account.borrow_costs
    gain, costs = score.selection + score.timing, paid.sum() / account.window.years
    if gain <= costs:  # the search knows nothing of a minimum fee, lots or impact
        return "eaten_by_costs", {}
    luck = Luck(p_value=p_value, gain=gain, cost_drag=costs, rerun_statistics=[0.0])
    doubts = DoubtChecks(account, pipeline, luck, test, others).doubts()
    if "searched" in doubts:
        doubts["searched"] = (
            f"This data was searched with {counted(others, 'other setting')}, and allowing for "
            f"that p = {min(p_value * (others + 1), 1):.2g}: raise --reruns, or test it forward."
        )
    return "unproven" if doubts else "edge", doubts


def verdict_text(
    searched: int, rules: list[MinedRule], doubts: list[str], detectable: float
) -> str:
    """`doubts` are those of the first rule."""
    best, lead = rules[0], f"Of {searched:,} rules searched,"
    if not (survivors := sum(rule.p_adjusted <= SIGNIFICANCE for rule in rules)):
        impostor = (
            f"luck explains them all. The best looks good, with {percent(best.mean_gain, True, 2)} "
            f"a trade over {best.trades:,} trades (t = {best.score:.1f}), but "
            f"{best.p_adjusted:.0%} of markets with nothing to find gave one as good"
        )
        return (
            f"{lead} none survives: {impostor if best.score > 0 else 'not one covers its costs'}. "
            "A rule that is held a tenth of the time would have been found if it gained "
            f"{100 * detectable:.2g}% a bar beyond its costs."
        )
    how_many = f"{survivors}{' or more' * (survivors == LISTED)} survive{'s' * (survivors == 1)}"
    later, rank = best.holdout.metrics.total_return, best.holdout.random_purchase.percentile
    beaten = "" if rank is None else f", and beat {rank:.0%} of random purchases"
    clear = sum(rule.verdict == "edge" for rule in rules)
    doubted = survivors - clear
    sentences = [
        f"{lead} {how_many}: luck seldom does as well (p = {best.p_adjusted:.2g} for the best).",
        *["In this account its costs take the whole gain."] * (best.verdict == "eaten_by_costs"),
        *doubts,
        f"On the holdout it returned {percent(later, True)} after costs{beaten}.",
        *[f"Do not rely on {doubted} of the others: see each one's verdict."]
        * bool(doubted and best.verdict == "edge"),
        *[f"No doubt was found about {clear} of the others."]
        * bool(clear and best.verdict != "edge"),
    ]
    return " ".join(sentences)
