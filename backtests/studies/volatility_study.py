"""`mine volatility`: after Roh (2007) and Bentes and others (2008)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import Field

from backtests.core.text import stamp
from backtests.studies.result import Findings
from backtests.studies.source import StudyInput
from backtests.studies.study import SIGNIFICANT, StudyOptions, study
from backtests.studies.wording import p_phrase
from feeds.errors import InputError
from feeds.frequency import bars_per_year
from feeds.wording import some
from signals.mining.information import renyi, shannon, tsallis
from signals.mining.volatility import CONSTANT, forecast_volatility, score_forecasts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_TRAINING_BARS = 250
_FEWEST_TEST_HORIZONS = 5


class VolatilityOptions(StudyOptions):
    horizon: int = Field(22, ge=1, le=250, description="bars whose volatility is forecast")
    holdout: float = Field(
        0.3, gt=0, le=0.9, description="share of the bars, the latest, on which models are scored"
    )
    bins: int = Field(50, ge=2, le=10_000, description="bins of the histogram behind the entropies")
    orders: tuple[float, ...] = Field((1.4, 1.45, 1.5), description="Renyi's and Tsallis's q")


@study()
def volatility(source: StudyInput, options: VolatilityOptions) -> Findings:
    """Score volatility forecasts, from a constant to GARCH and networks, on later bars.

    `data` is the prices of one ticker or a few. It takes no `labels`. Parameters go in as keyword
    `options`, or in `params`.

    Example:
        import backtests
        scores = backtests.studies.volatility("MSFT", end="2002", horizon=5).tables["scores"]
    """
    findings, scores, parameters, forecasts = Findings(False, ""), [], [], []
    least = max(
        (_FEWEST_TRAINING_BARS + options.horizon) / (1 - options.holdout),
        _FEWEST_TEST_HORIZONS * options.horizon / options.holdout,
    )
    series = source.separate_series(least_rows=int(least) + 2)
    returns = {ticker: 100 * np.log(prices).diff().iloc[1:] for ticker, prices in series.items()}
    forecastable = []
    for ticker, changes in returns.items():
        train_bars = round(len(changes) * (1 - options.holdout))
        if changes.iloc[:train_bars].std() == 0:
            raise InputError(f"{ticker} never moves in the training bars. Use a later --start.")
        made = forecast_volatility(changes, train_bars, options.horizon, options.seed)
        if made.failed:
            source.note(f"{ticker}: {some(made.failed)} did not converge, and got no score.")
        yearly = bars_per_year(changes.index) ** 0.5 / 100
        table = score_forecasts(made, options.horizon)
        table[["mae", "rmse"]] *= yearly
        best, constant = table.iloc[0], table.set_index("model").loc[CONSTANT]
        if table["p"].min() * len(returns) <= SIGNIFICANT:
            forecastable.append(ticker)
        findings.say(
            f"{ticker}, scored from {stamp(made.models.index[0])}: "
            + (
                "no model beats a constant."
                if best["model"] == CONSTANT
                else f"{best['model']} is best, with QLIKE {best['qlike']:.3f} against "
                f"{constant['qlike']:.3f} for a constant ({p_phrase(best['p'])})."
            )
        )
        findings.measures[ticker] = {"best": best["model"], "p_value": table["p"].min()}
        scores.append(table.assign(ticker=ticker))
        parameters += [{"ticker": ticker, "model": k, **v} for k, v in made.parameters.items() if v]
        shown = made.models.assign(realised=made.realised) * yearly
        forecasts.append(shown.rename_axis("date").reset_index().assign(ticker=ticker))
        findings.picture(
            f"{ticker}: volatility of the next {options.horizon} bars, as forecast and as it came",
            partial(_draw, shown[["realised", best["model"]]], table),
        )
    findings.found = bool(forecastable)
    findings.headline = (
        f"Volatility can be forecast better than by a constant for {some(forecastable)}."
        if forecastable
        else "No model forecasts volatility clearly better than a constant does."
    )
    findings.table(
        "scores",
        "Scores on bars that no model was fitted to, best first",
        _stacked(scores),
        ("mae", "rmse", "hit_rate"),
        note="Errors are in yearly volatility. A hit is a right call that volatility will be above "
        "or below its trailing value; compare with the constant's hit rate, not with 50%. p tests "
        "a model against the constant, not against the next best.",
    )
    findings.table(
        "entropy",
        "Entropy of the returns, in nats",
        _entropies(returns, options),
        note="All tickers share one set of bins, so compare only within this table.",
    )
    findings.table("parameters", "Estimates, for returns in percent", pd.DataFrame(parameters))
    findings.table("forecasts", "Forecasts of yearly volatility", _stacked(forecasts), shown=False)
    return findings


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).set_index("ticker").reset_index()


def _entropies(returns: dict[str, pd.Series], options: VolatilityOptions) -> pd.DataFrame:
    edges = np.histogram_bin_edges(np.concatenate(list(returns.values())), options.bins)
    rows = []
    for ticker, changes in returns.items():
        shares = np.histogram(changes, edges)[0] / len(changes)
        shares = shares[shares > 0]
        row = {"ticker": ticker, "shannon": shannon(shares)}
        for entropy in (renyi, tsallis):
            row |= {f"{entropy.__name__}_{q:g}": entropy(shares, q) for q in options.orders}
        rows.append(row)
    return pd.DataFrame(rows)


def _draw(paths: pd.DataFrame, scores: pd.DataFrame, figure: "Figure") -> None:
    time, bars = figure.subplots(1, 2, width_ratios=(3, 1))
    for (name, path), colour in zip(paths.items(), ("0.6", "C0"), strict=True):
        time.plot(100 * path, color=colour, linewidth=0.9, label=name)
    time.set(ylabel="yearly volatility (%)", ylim=(0, None))
    time.legend()
    worst_first = scores[::-1]
    bars.barh(worst_first["model"], worst_first["qlike"])
    bars.set(xlabel="QLIKE (lower is better)")
