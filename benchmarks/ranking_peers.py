"""Ranking work, as each peer's documentation would have it done at its fastest.

The peers bring their own pandas, so this script imports nothing from the project and runs in a
virtualenv of its own. KunQuant also needs a C++ compiler.

    pip install pyqlib==0.9.7 lightgbm==4.7.0 KunQuant==0.1.12 alphalens-reloaded==0.5.1
    PEER_PYTHON benchmarks/ranking_peers.py JOB PANEL.npz

PANEL.npz holds `dates`, `tickers` and the dates x tickers arrays `open`, `high`, `low`, `close`,
`volume` and, for alphalens, `scores`, with NaN where a ticker has no bar. The last line printed
is JSON. Its `cpu` is the CPU seconds of the work alone, without imports, compiling or converting
the data. Every job uses one worker, since more would only add to the CPU time.
"""

import argparse
import json
import os
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

FIRST_FIT, REFIT, HORIZON = 504, 252, 21
# From qlib's workflow_config_lightgbm_Alpha158.yaml, which has 20 threads, and LGBModel's defaults.
LIGHTGBM = {
    "objective": "mse",
    "colsample_bytree": 0.8879,
    "learning_rate": 0.2,
    "subsample": 0.8789,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
    "max_depth": 8,
    "num_leaves": 210,
    "num_iterations": 1000,
    "early_stopping_round": 50,
    "num_threads": 1,
    "verbosity": -1,
}


def _timed(work):
    """Return the result of `work()` and its CPU seconds, threads and ended children included."""

    def clock():
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    start = clock()
    return work(), clock() - start


def _bars(panel):
    """Return Alpha158's inputs. The typical price stands in for VWAP, which the panel lacks."""
    bars = {name: panel[name] for name in ("open", "high", "low", "close", "volume")}
    return bars | {"vwap": (bars["high"] + bars["low"] + bars["close"]) / 3}


def _qlib_alpha158(panel):
    """Return the features, a row for each date from a ticker's first bar to its last, and `cpu`."""
    import qlib
    from qlib.contrib.data.loader import Alpha158DL
    from qlib.data import D

    days, bars, spans = panel["dates"].astype(str), _bars(panel), []
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        # Column numbers serve as names, as qlib makes a case-folded directory of each.
        for column in np.flatnonzero(np.isfinite(bars["close"]).any(axis=0)):
            first, last = np.flatnonzero(np.isfinite(bars["close"][:, column]))[[0, -1]]
            spans.append(f"S{column}\t{days[first]}\t{days[last]}")
            (home := root / "features" / f"s{column}").mkdir(parents=True)
            for name, values in bars.items():
                stored = np.r_[first, values[first : last + 1, column]]
                stored.astype("<f4").tofile(home / f"{name}.day.bin")
        for path, lines in (("calendars/day.txt", days), ("instruments/all.txt", spans)):
            (root / path).parent.mkdir()
            (root / path).write_text("\n".join(lines))
        qlib.init(provider_uri=folder, region="us", kernels=1)
        fields, _ = Alpha158DL.get_feature_config()
        return _timed(lambda: D.features(D.instruments("all"), fields, days[0], days[-1]))


def qlib_features(panel):
    features, cpu = _qlib_alpha158(panel)
    return {"cpu": cpu, "version": version("pyqlib"), "values": features.size}


def qlib_lightgbm(panel):
    import lightgbm

    features, features_cpu = _qlib_alpha158(panel)
    bar = pd.DatetimeIndex(panel["dates"]).get_indexer(features.index.get_level_values("datetime"))
    column = features.index.get_level_values("instrument").str[1:].astype(int)

    def work():
        close = pd.DataFrame(panel["close"])
        ahead = close.shift(-HORIZON) / close - 1
        label = ahead.sub(ahead.mean(axis=1), axis=0).div(ahead.std(axis=1), axis=0)
        x, y = features.to_numpy(), label.to_numpy()[bar, column]

        def rows(start, stop):
            chosen = (bar >= start) & (bar < stop) & np.isfinite(y)
            return lightgbm.Dataset(x[chosen], y[chosen])

        predictions = []
        for start in range(FIRST_FIT, len(close), REFIT):
            known = start - HORIZON  # later labels end in the rows to be predicted
            split = known * 4 // 5
            train, valid = rows(0, split - HORIZON), rows(split, known)
            model = lightgbm.train(LIGHTGBM, train, valid_sets=[valid])
            following = x[(bar >= start) & (bar < start + REFIT)]
            predictions.append(model.predict(following, num_threads=1))
        return predictions

    predictions, cpu = _timed(work)
    return {
        "cpu": features_cpu + cpu,
        "version": version("pyqlib"),
        "lightgbm_version": version("lightgbm"),
        "features_cpu": features_cpu,
        "fits": len(predictions),
    }


def kunquant_features(panel):
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit import cfake, env
    from KunQuant.Op import Builder, Input, Output
    from KunQuant.predefined.Alpha158 import AllData
    from KunQuant.runner import KunRunner
    from KunQuant.Stage import Function

    bars = _bars(panel)
    bars["amount"] = bars.pop("vwap") * bars["volume"]
    builder = Builder()
    with builder:
        data = AllData(**{name: Input(name) for name in bars})
        prices = [(name, getattr(data, name)) for name in ("open", "high", "low", "vwap")]
        groups = {"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {}}
        features, names = data.build(groups)
        for feature, name in zip(features, names, strict=True):
            Output(feature, name)
    # float32, as in qlib, with the tickers in whole SIMD blocks. AVX-512 measured no faster.
    lanes = 8 if env.cpu_arch == "x86_64" else 4
    config = KunCompilerConfig(blocking_len=lanes, allow_unaligned=False)
    graphs = [("alpha158", Function(builder.ops), config)]
    library = cfake.compileit(graphs, "alpha158", cfake.CppCompilerConfig())
    module, executor = library.getModule("alpha158"), KunRunner.createSingleThreadExecutor()
    dates, tickers = panel["close"].shape
    for name, values in bars.items():
        padded = np.pad(values, ((0, 0), (0, -tickers % lanes)), mode="edge")
        bars[name] = padded.reshape(dates, -1, lanes).swapaxes(0, 1).astype(np.float32, order="C")
    outputs, cpu = _timed(lambda: KunRunner.runGraph(executor, module, bars, 0, dates))
    return {"cpu": cpu, "version": version("KunQuant"), "values": dates * tickers * len(outputs)}


def alphalens(panel):
    from alphalens import performance, utils

    axes = {"index": pd.DatetimeIndex(panel["dates"]).as_unit("ns"), "columns": panel["tickers"]}
    scores = pd.DataFrame(panel["scores"], **axes).stack().dropna()
    prices = pd.DataFrame(panel["open"], **axes).shift(-1)

    def work(periods):
        data = utils.get_clean_factor_and_forward_returns(
            scores, prices, periods=periods, quantiles=5, filter_zscore=None, max_loss=1
        )
        ic = performance.factor_information_coefficient(data)
        returns, _ = performance.mean_return_by_quantile(data, demeaned=False)
        performance.quantile_turnover(data["factor_quantile"], 5)
        return ic, returns

    _, cpu = _timed(lambda: work((1, 5, 21)))
    ic, returns = work((1,))  # alone, as a row that lacks any period's return is dropped from all
    return {
        "cpu": cpu,
        "version": version("alphalens-reloaded"),
        "ic": ic.iloc[:, 0].mean(),
        "quantile_returns": returns.iloc[:, 0].sort_index().tolist(),
    }


if __name__ == "__main__":
    functions = (qlib_features, qlib_lightgbm, kunquant_features, alphalens)
    jobs = {job.__name__: job for job in functions}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("panel", type=Path)
    arguments = parser.parse_args()
    print(json.dumps(jobs[arguments.job](dict(np.load(arguments.panel)))))
