"""The evidence in one word and one sentence."""

from backtests.evidence.luck import LEAST_BARS_IN_MARKET, LEAST_TRADES
from backtests.records import Luck, Metrics, Verdict
from backtests.text import counted, percent

SIGNIFICANCE = 0.05


def verdict_of(luck: Luck | None, metrics: Metrics, held: Metrics) -> tuple[Verdict, str]:
    """`luck` is None if the test was skipped. A corrected p-value, if there is one, decides."""
    gap = _gap(metrics, held)
    if luck is None:
        return "not_tested", f"Not tested for luck, so do not rely on it yet: {gap}."
    if luck.p_value is None:
        if metrics.trades < LEAST_TRADES:
            had, needed = f"made {counted(metrics.trades, 'trade')}", f"{LEAST_TRADES} or more"
        else:
            had, needed = "was seldom in the market", f"{LEAST_BARS_IN_MARKET} or more bars there"
        return "too_few_trades", (
            f"Too little to judge: it {had}, and telling skill from luck takes {needed}; {gap}."
        )
    p_value = luck.p_value if luck.p_adjusted is None else luck.p_adjusted
    odds = f"p = {_rounded(p_value)}" + (
        "" if luck.p_adjusted is None else ", allowing for all that were compared"
    )
    gain, costs = luck.timing_gain or 0.0, luck.cost_drag or 0.0
    faded = gain > 0 and (luck.latest_third_gain or 0.0) <= 0
    ending = f"{gap}{', and its gain is gone in the latest third of the period' if faded else ''}."
    if p_value <= SIGNIFICANCE and gain <= 0:
        return "no_evidence", (
            f"Do not count on it: its timing beat luck ({odds}) but earned nothing; {ending}"
        )
    if p_value > SIGNIFICANCE:
        reach = luck.detectable_gain
        limit = f", though an edge under {percent(reach)} a year could hide in this much data"
        return "no_evidence", (
            f"Do not count on it: its timing cannot be told from luck ({odds})"
            f"{limit if reach else ''}; {ending}"
        )
    earned = f"its timing earned {percent(gain)} a year, which luck rarely matches ({odds})"
    if gain > costs:
        return "edge", f"Probably skill: {earned}, against costs of {percent(costs)}; {ending}"
    return "eaten_by_costs", (
        f"Not worth trading at these costs: {earned}, but costs took {percent(costs)}; {ending}"
    )


def _rounded(p_value: float) -> str:
    """A near miss must not read as 0.05."""
    near_miss = p_value > SIGNIFICANCE and round(p_value, 3) == SIGNIFICANCE
    return f"{p_value:.{3 if near_miss else 2}g}"


def _gap(metrics: Metrics, held: Metrics) -> str:
    gap, unit = metrics.total_return - held.total_return, "in all"
    # A yearly rate from a few weeks is absurd, and there it is larger than the whole gap.
    if metrics.cagr is not None and held.cagr is not None:
        long_enough = abs(held.cagr) + abs(metrics.cagr) <= abs(held.total_return) + abs(
            metrics.total_return
        )
        if long_enough:
            gap, unit = metrics.cagr - held.cagr, "a year"
    if abs(gap) < 5e-4:
        return "after costs it matched buy-and-hold"
    outcome = "beat" if gap > 0 else "trailed"
    return f"after costs it {outcome} buy-and-hold by {percent(abs(gap))} {unit}"
