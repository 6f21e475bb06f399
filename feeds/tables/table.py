"""A file or DataFrame as typed columns on a date index."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from feeds.errors import InputError


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    header_rows: dict[str, pd.Series] = field(default_factory=dict)


def read_table(source: Any, *, date_format: str | None = None, columns: Any = None) -> Table:
    if isinstance(source, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(source).copy()
    elif not Path(source).is_file():
        raise InputError(f"There is no file {source}.")
    elif ".arff" in str(source):
        import gzip

        from scipy.io import arff

        with (gzip.open if str(source).endswith("gz") else open)(source, "rt") as text:
            frame = pd.DataFrame(arff.loadarff(text)[0])
        for name in frame.select_dtypes(object):
            frame[name] = pd.to_numeric(frame[name].str.decode("utf-8"))
    else:
        frame = pd.read_csv(source, comment="#")
    rows = {}
    if str(frame.iloc[0, 0]) == "Transform:":
        rows["Transform:"], frame = frame.iloc[0, 1:].astype(float), frame.iloc[1:]
    for name in frame.columns:
        if str(name).lower() in ("date", "datetime", "dt", "sasdate", "yyyymm", "timestamp"):
            text = (
                frame.pop(name)
                .astype(str)
                .str.replace(r"(?<=:\d\d)[-+]\d\d:\d\d$|Z$", "", regex=True)
            )
            index = pd.to_datetime(text, format="%Y%m" if name == "yyyymm" else date_format)
            frame = frame.set_axis(pd.DatetimeIndex(index, name="date")).sort_index(kind="stable")
            break
    return Table(frame, (), rows)
