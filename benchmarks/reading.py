"""Time and memory of loading a clean file of minute bars, beside `pandas.read_csv`.

python benchmarks/reading.py [ROWS...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from feeds import load_market

READERS = {
    "load_market": load_market,
    "read_csv": lambda path: pd.read_csv(path, parse_dates=["Date"], index_col="Date"),
}


def write_bars(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    steps = 100 * np.exp(random.normal(0, 1e-4, 2 * rows).cumsum())
    open_, close = steps[::2], steps[1::2]
    prices = {
        "Open": open_,
        "High": np.maximum(open_, close) * 1.0002,
        "Low": np.minimum(open_, close) * 0.9998,
        "Close": close,
        "Adj Close": close * 0.9,
    }
    table = {"Date": pd.date_range("2000-01-03", periods=rows, freq="min", unit="s")}
    table |= {name: values.round(4) for name, values in prices.items()}
    table["Volume"] = random.integers(100, 100_000, rows)
    pyarrow.csv.write_csv(pyarrow.table(table), path)


def measure(reader: str, path: str) -> None:
    started = time.process_time()
    READERS[reader](path)
    print(time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def in_a_new_process(*arguments: object) -> list[float]:
    command = [sys.executable, __file__, *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


def compare(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bars.csv")
        in_a_new_process("--write", path, rows)  # a child would inherit this process's peak
        print(f"{rows:,} rows, {path.stat().st_size / 2**20:,.0f} MB")
        seconds = {}
        for reader in READERS:
            runs = [in_a_new_process(reader, path) for _ in range(5 if rows <= 10**6 else 1)]
            seconds[reader], megabytes = np.median(runs, axis=0)
            print(f"  {reader:<12} {seconds[reader]:6.2f} s of CPU, peak {megabytes:,.0f} MB")
        print(f"  ratio        {seconds['load_market'] / seconds['read_csv']:6.2f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--write", path, rows]:
            write_bars(Path(path), int(rows))
        case [reader, path] if reader in READERS:
            measure(reader, path)
        case sizes:
            for size in sizes or ["1000000"]:
                compare(int(size))
