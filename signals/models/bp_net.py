"""A back-propagation network that forecasts the trend, after Zhang, Jiang and Li (2004)."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pydantic import Field

from signals import indicators
from signals.models.labels import ForwardModel, bar_numbers, forward_mean_return, purged_split
from signals.models.network import Network, Scaler, train
from signals.models.scorecard import percent

_SKILL = "error saved over the training mean"
_DIRECTION = "direction right"
_RISES = "share that rose"
_SPREAD = "standard deviation between networks"
_IMPORTANCE = "importance of "


@dataclass(frozen=True, eq=False)
class NetworkFit:
    names: tuple[str, ...]
    inputs: Scaler
    target: Scaler
    networks: tuple[Network, ...]
    threshold: float
    training: tuple[np.ndarray, np.ndarray]  # standardised inputs, and returns; for reports

    def forecasts(self, standardised: np.ndarray) -> np.ndarray:
        """Each network's forecast return, as networks x rows."""
        outputs = np.array([network.predict(standardised) for network in self.networks])
        return self.target.centre + self.target.scale * outputs

    def forecast(self, standardised: np.ndarray) -> np.ndarray:
        return self.forecasts(standardised).mean(axis=0)

    def forecasts_with(self, standardised: np.ndarray, deviation: float) -> np.ndarray:
        """Forecasts as inputs x rows, with each input in turn held this far from its mean."""
        held = np.eye(len(self.names), dtype=bool)
        return np.array([self.forecast(np.where(one, deviation, standardised)) for one in held])


class BPNet(ForwardModel):
    """Forecasts the mean close of the next bars; a clear rise is a buy sign, a clear fall a sell.

    Between the two the last sign stands. A sell sign is a target of -1: flat, unless the trading
    rules allow short sales.

    Example:
        from feeds import load_market
        from signals import BPNet
        targets = BPNet(networks=1).generate(load_market("MSFT", end="2002").bars())
    """

    train_bars: int | None = Field(2000, ge=2, description="the training window grows to this")
    max_rows: int | None = Field(
        30_000, ge=20, description="a pooled fit samples this many at most"
    )
    horizon: int = Field(5, ge=1, description="bars whose mean close is forecast")
    threshold: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="forecast return that gives a sign; by default a quarter of their spread",
    )
    lags: int = Field(5, ge=1, le=60, description="latest one-bar returns among the inputs")
    hidden_units: int = Field(10, ge=1, le=1000, description="units in the hidden layer")
    networks: int = Field(3, ge=1, le=100, description="networks averaged, each from its own seed")
    epochs: int = Field(40, ge=1, description="gradient steps, each over the whole window")
    learning_rate: float = Field(0.3, gt=0, le=10, description="step size; halved if it overshoots")
    momentum: float = Field(0.9, ge=0, lt=1, description="share of the last step that is repeated")
    weight_decay: float = Field(0.01, ge=0, le=10, description="penalty on squared weights")
    holdout: float = Field(
        0.0, ge=0, le=0.5, description="latest share of the window that picks the best epoch"
    )

    def features(self, bars: pd.DataFrame) -> pd.DataFrame:
        close = bars["close"]
        latest = np.log1p(indicators.past_return(close))
        fractions = [
            latest.shift(lag).rename(f"log return of bar t-{lag}".removesuffix("-0"))
            for lag in range(self.lags)
        ]
        fractions += [indicators.average_gap(close, window) for window in (5, 10, 20, 60)]
        volume = indicators.volume_ratio(bars["volume"], 20)
        return indicators.table(*map(indicators.in_percent, fractions), volume)

    def label(self, bars: pd.DataFrame) -> pd.Series:
        return forward_mean_return(bars["close"], self.horizon)

    def fit(self, X: pd.DataFrame, y: pd.Series) -> NetworkFit:
        values, returns = X.to_numpy(float), y.to_numpy(float)
        inputs, target = Scaler.of(values), Scaler.of(returns)
        rows = inputs.standardise(values).astype(np.float32, order="C")
        wanted = target.standardise(returns).astype(np.float32)
        end, held_out = len(rows), None
        clear, split = purged_split(bar_numbers(X.index), self.holdout, self.horizon)
        if split < len(rows) and clear >= self.min_labels:
            end, held_out = clear, (rows[split:], wanted[split:])
        networks = tuple(
            train(
                rows[:end],
                wanted[:end],
                held_out,
                self.epochs,
                self.learning_rate,
                hidden_layer_sizes=(self.hidden_units,),
                momentum=self.momentum,
                alpha=self.weight_decay * end,  # scikit-learn divides it by the rows
                random_state=int(seed),
            )
            for seed in np.random.SeedSequence(self.seed).generate_state(self.networks)
        )
        fitted = NetworkFit(tuple(X.columns), inputs, target, networks, 0.0, (rows, returns))
        usual = float(fitted.forecast(rows).std() / 4)
        return replace(fitted, threshold=usual if self.threshold is None else self.threshold)

    def forecast(self, fitted: NetworkFit, X: pd.DataFrame) -> np.ndarray:
        """The forecast return from each row's close to the mean of the next `horizon`."""
        return fitted.forecast(fitted.inputs.standardise(X.to_numpy(float)))

    def decide(self, fitted: NetworkFit, X: pd.DataFrame) -> np.ndarray:
        forecast = self.forecast(fitted, X)
        return np.where(np.abs(forecast) > fitted.threshold, np.sign(forecast), np.nan)

    def explain(self, fitted: NetworkFit) -> str:
        rows, limit = fitted.training[0], percent(fitted.threshold)
        swings = (fitted.forecasts_with(rows, 1) - fitted.forecasts_with(rows, -1)).mean(axis=1)
        lines = [
            f"The mean of {self.networks} networks, each of {self.hidden_units} hidden units, "
            f"forecasts the return to the mean close of the next {self.horizon} bars.",
            f"forecast > {limit} -> buy; forecast < -{limit} -> sell; else the last sign stands",
            "What each input does, from one standard deviation below its mean to one above:",
        ]
        for column in np.argsort(-np.abs(swings), kind="stable"):
            name, unit = indicators.name_and_unit(fitted.names[column])
            centre, scale = fitted.inputs.centre[column], fitted.inputs.scale[column]
            if scale:
                moves = "rises" if swings[column] > 0 else "falls"
                lines.append(
                    f"{name} from {centre - scale:.3g}{unit} to {centre + scale:.3g}{unit} -> "
                    f"the forecast {moves} by {percent(abs(swings[column]))}"
                )
        return "\n".join(lines)

    def reason(self, fitted: NetworkFit, row: pd.DataFrame) -> str:
        standardised = fitted.inputs.standardise(row.to_numpy(float))
        forecast, limit = fitted.forecast(standardised)[0], percent(fitted.threshold)
        if abs(forecast) <= fitted.threshold:
            return (
                f"The forecast, {percent(forecast)}, is within {limit} of 0: the last sign stands."
            )
        pushes = np.sign(forecast) * (forecast - fitted.forecasts_with(standardised, 0)[:, 0])
        name, unit = indicators.name_and_unit(fitted.names[pushes.argmax()])
        sign = f"above {limit} -> buy" if forecast > 0 else f"below -{limit} -> sell"
        return (
            f"The forecast, {percent(forecast)}, is {sign}. The input that pushes it furthest "
            f"that way is {name}, at {row.iloc[0, pushes.argmax()]:.3g}{unit}."
        )

    def assess(self, fitted: NetworkFit, X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
        """An input's importance is the error added by holding it at its training mean.

        Squared errors are in units of the training target's variance, so that fits can be pooled.
        """
        training = _measures(fitted, *fitted.training)
        later = _measures(fitted, fitted.inputs.standardise(X.to_numpy(float)), y.to_numpy(float))
        table = pd.DataFrame({"training": training, "later": later, "later_cases": len(y)})
        return table.reset_index(names="measure")

    def summarise(self, assessments: pd.DataFrame) -> str:
        cases, measure = assessments["later_cases"], assessments["measure"]
        training, later = (
            (assessments[period] * cases).groupby(measure).sum() / cases.groupby(measure).sum()
            for period in ("training", "later")
        )
        importance = later[later.index.str.startswith(_IMPORTANCE)].nlargest(3)
        helpful = [
            f"{name.removeprefix(_IMPORTANCE)} ({value:.1%})"
            for name, value in importance[importance >= 0.0005].items()
        ]
        return (
            f"On the bars that followed each fit, the forecast had the right direction "
            f"{later[_DIRECTION]:.0%} of the time ({training[_DIRECTION]:.0%} in training), and "
            f"{later[_RISES]:.0%} of the outcomes were rises. Beside forecasting the training "
            f"mean, it {'saved' if later[_SKILL] >= 0 else 'added'} squared error worth "
            f"{abs(later[_SKILL]):.1%} of the target's variance (it saved {training[_SKILL]:.1%} "
            "in training). "
        ) + (
            f"The inputs whose loss would add most error there: {', '.join(helpful)}."
            if helpful
            else "No input lowered the error there."
        )


def _measures(
    fitted: NetworkFit, standardised: np.ndarray, returns: np.ndarray
) -> dict[str, float]:
    def error(forecast: np.ndarray) -> np.ndarray:
        return np.square((forecast - returns) / (fitted.target.scale or np.nan)).mean(axis=-1)

    forecasts = fitted.forecasts(standardised)
    forecast = forecasts.mean(axis=0)
    importance = error(fitted.forecasts_with(standardised, 0)) - error(forecast)
    return {
        _SKILL: float(error(fitted.target.centre) - error(forecast)),
        _DIRECTION: np.mean((forecast > 0) == (returns > 0)),
        _RISES: np.mean(returns > 0),
        _SPREAD: forecasts.std(axis=0).mean(),
    } | {
        _IMPORTANCE + indicators.name_and_unit(name)[0]: value
        for name, value in zip(fitted.names, importance, strict=True)
    }
