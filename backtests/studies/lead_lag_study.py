"""`mine lead-lag`: price discovery between two markets, after Flad and Jung (2007)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.core.text import counted
from backtests.studies.result import Findings
from backtests.studies.source import StudyInput
from backtests.studies.study import SIGNIFICANT, StudyOptions, study
from backtests.studies.wording import p_phrase
from feeds.errors import InputError
from feeds.wording import some
from signals.mining.price_discovery import (
    ErrorCorrection,
    choose_lags,
    fit_error_correction,
    usable_rows,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LAGS_TRIED = 10
_FEWEST_ROWS = 100
_LEVEL = SIGNIFICANT / 3  # for the trend, and for a lead each way


class LeadLagOptions(StudyOptions):
    lags: int | None = Field(None, ge=1, le=100, description="by default the BIC picks 1 to 10")
    response_bars: int = Field(30, ge=1, le=5000, description="length of the impulse responses")


@study()
def lead_lag(source: StudyInput, options: LeadLagOptions) -> Findings:
    """Test whether two markets share a trend, and which of them moves first.

    `data` is the prices of two tickers. It takes no `labels`. Parameters go in as keyword
    `options`, or in `params`.

    Example:
        import backtests
        print(backtests.studies.lead_lag(["MSFT", "IBM"], lags=2).headline)
    """
    prices, follows = _in_step(source)
    names, logs = list(prices.columns), np.log(prices.to_numpy())
    most = options.lags or _MOST_LAGS_TRIED
    if (rows := len(usable_rows(follows, most))) < _FEWEST_ROWS + 4 * most:
        needed = f"{_FEWEST_ROWS + 4 * most} shared bars, each after {most + 1} in a row"
        raise source.too_few(needed, rows, "Give more bars, or fewer lags.")
    changes = np.diff(logs, axis=0)[follows[1:]]
    if not changes.std(axis=0).all() or abs(np.corrcoef(changes.T)[0, 1]) > 1 - 1e-9:
        raise InputError(
            f"{names[0]} and {names[1]} move exactly alike, or one never moves, so neither can "
            "lead. Give two different markets."
        )
    lags = options.lags or choose_lags(logs, follows, most)
    fit = fit_error_correction(logs, follows, lags)
    tied = fit.cointegration_p <= _LEVEL
    findings = _verdict(fit, names, tied)
    findings.say(
        f"The test for a common trend gives {p_phrase(fit.cointegration_p)}, on {fit.rows:,} bars "
        f"with {counted(lags, 'lag')}. As one of three tests, it needs {_LEVEL:.3f} or less.",
        cointegrated=tied,
        cointegration_p=fit.cointegration_p,
        lags=lags,
    )
    for leader, follower, p in zip(names, names[::-1], fit.lead_p, strict=True):
        helps = "help" if p <= _LEVEL else "do not clearly help"
        findings.say(f"Past changes of {leader} {helps} to forecast {follower} ({p_phrase(p)}).")
    still = (changes == 0).mean(axis=0)
    if findings.measures["leader"]:
        findings.say(
            f"A price that trades less often is stale, and seems to follow though nobody can trade "
            f"on the lag. {names[0]} is unchanged on {still[0]:.0%} of the bars, and {names[1]} on "
            f"{still[1]:.0%}."
        )
    _report_model(findings, fit, prices, tied, options.response_bars)
    return findings


def _in_step(source: StudyInput) -> tuple[pd.DataFrame, np.ndarray]:
    """The stamps that both markets have, and which of them come straight after the one before."""
    both = source.prices(least=2)
    if both.shape[1] > 2:
        raise InputError(
            f"lead-lag compares 2 tickers, but the data holds {both.shape[1]:,}: {some(both)}. "
            "Name two with --ticker A,B."
        )
    prices = source.using(both.dropna(), least_rows=_FEWEST_ROWS)
    steps = prices.index.diff()
    follows = np.diff(both.index.get_indexer(prices.index), prepend=-2) == 1
    if steps.median() < pd.Timedelta(hours=20):
        follows &= steps <= steps.median()
    if len(both) > len(prices) or not follows[1:].all():
        source.note(
            f"Left out {counted(len(both) - len(prices), 'bar')} that only one market has. No "
            f"change or lag reaches across the {(~follows[1:]).sum():,} nights and holes."
        )
    return prices, follows


def _verdict(fit: ErrorCorrection, names: list[str], tied: bool) -> Findings:
    """With a common trend, the leader is the market that alone does not adjust to the gap."""
    leads = np.abs(fit.alpha_t[::-1]) > 1.96 if tied else fit.lead_p <= _LEVEL
    leader = names[int(leads.argmax())] if leads.sum() == 1 else None
    if leader:
        who = f"{leader} leads"
    else:
        who = "each follows the other" if leads.all() else "neither is seen to lead"
    pair = " and ".join(names)
    findings = Findings(
        bool(tied or leads.any()),
        f"{pair} share a trend, and {who}."
        if tied
        else f"{pair} show no common trend. From bar to bar, {who}.",
    )
    findings.measures["leader"] = leader
    return findings


def _report_model(
    findings: Findings, fit: ErrorCorrection, prices: pd.DataFrame, tied: bool, bars: int
) -> None:
    names = list(prices.columns)
    markets = pd.DataFrame(
        {
            "ticker": names,
            "adjustment": fit.alpha,
            "t": fit.alpha_t,
            "trend_weight": fit.common_trend_weights,
            "share_low": fit.information_shares[:, 0],
            "share_high": fit.information_shares[:, 1],
            "forecasts_other_p": fit.lead_p,
        }
    )
    if tied:
        (low, high), half_life = fit.information_shares[0], fit.half_life()
        closes = f" Half of a gap closes in {counted(half_life, 'bar')}." if half_life else ""
        findings.say(
            f"{names[0]} brings {low:.0%} to {high:.0%} of the news in the trend, and {names[1]} "
            f"the rest.{closes}",
            information_shares=dict(zip(names, fit.information_shares.tolist(), strict=True)),
            half_life_bars=half_life,
        )
    doubt = "" if tied else " (if they had a common trend, which the test does not find)"
    findings.table(
        "markets",
        f"Adjustment to the gap, and information shares{doubt}",
        markets,
        ("share_low", "share_high"),
        note="The bounds are wide when the markets move together within a bar.",
    )
    logs = np.log(prices)
    permanent = pd.DataFrame(fit.permanent_parts(logs.to_numpy()), logs.index, names)
    transitory = logs - permanent
    parts = pd.concat(
        [permanent.add_suffix(" permanent"), transitory.add_suffix(" transitory")], axis=1
    )
    findings.table("parts", "Parts of the log prices", parts.reset_index(), shown=False)
    findings.picture(
        f"Prices, the common trend and the transitory parts{doubt}",
        partial(_draw_parts, logs, permanent),
        height=5.5,
    )
    responses = pd.DataFrame(
        fit.impulse_responses(bars).reshape(-1, 4),
        columns=[f"{moved} after {shocked}" for moved in names for shocked in names],
    )
    findings.table("responses", "Responses", responses.reset_index(names="bars"), shown=False)
    findings.picture(
        "Each price's response to a shock of 1 in one market alone",
        partial(_draw_responses, responses.to_numpy().reshape(-1, 2, 2), names),
    )


def _draw_parts(logs: pd.DataFrame, permanent: pd.DataFrame, figure: "Figure") -> None:
    levels, gaps = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    for name, values in logs.items():
        levels.plot(100 * (values - values.iloc[0]).to_numpy(), linewidth=0.8, label=name)
        gaps.plot(100 * (values - permanent[name]).to_numpy(), linewidth=0.8)
    trend = permanent.iloc[:, 0].to_numpy() - logs.iloc[0, 0]
    levels.plot(100 * trend, color="0.3", linewidth=0.6, label="common trend")
    levels.set(ylabel="change in log price (%)")
    levels.legend()
    marks = np.linspace(0, len(logs) - 1, 6).astype(int)  # by bar, so that nights take no room
    gaps.set_xticks(marks, logs.index[marks].strftime("%Y-%m-%d"))
    gaps.set(ylabel="transitory part (%)")


def _draw_responses(responses: np.ndarray, names: list[str], figure: "Figure") -> None:
    for shocked, axes in enumerate(figure.subplots(1, 2, sharey=True)):
        axes.legend(axes.plot(responses[:, :, shocked]), names)
        axes.set(title=f"shock to {names[shocked]}", xlabel="bars later")
