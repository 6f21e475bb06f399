"""What a model learned, in words, and how each fit held up on the bars that followed it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signals.walk import ALL_TICKERS, Walk, known_labels


@dataclass(frozen=True)
class Explanation:
    """All text is plain: whoever renders it escapes it."""

    ticker: str
    fits: int
    fitted_on: pd.Timestamp | None  # the date of the latest fit
    rules: str | None  # the latest fit, one rule to a line
    summary: str | None
    held_up: pd.DataFrame | None  # every fit's `assess` table, with its date in column `fit`
    now: str | None = None  # the rule that decides the last bar


def explain_walk(ticker: str, walk: Walk) -> Explanation:
    model, dates = walk.model, walk.cases.dates
    if not walk.fits:
        return Explanation(ticker, 0, None, None, None, None)
    labels = walk.cases.labels(0, len(dates) - 1)
    known, most = labels.notna().to_numpy(), model.most_rows()
    tables = []
    for fit in walk.fits:
        rows = walk.rows(fit)
        if not len(rows := rows[known[rows]]):
            continue
        if most and len(rows) > most:
            rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
        table = model.assess(fit.fitted, walk.features.take(rows), known_labels(labels, rows))
        if table is not None and len(table := pd.DataFrame(table)):
            table = table.reset_index(drop=pd.api.types.is_integer_dtype(table.index))
            table.insert(0, "fit", dates[fit.start], allow_duplicates=True)
            tables.append(table)
    held_up = pd.concat(tables, ignore_index=True) if tables else None
    latest = walk.fits[-1]
    rules = model.explain(latest.fitted)
    return Explanation(
        ticker,
        fits=len(walk.fits),
        fitted_on=dates[latest.start],
        rules="\n".join(map(str, rules)) if isinstance(rules, list | tuple) else rules,
        summary=None if held_up is None else model.summarise(held_up),
        held_up=held_up,
        now=None if ticker == ALL_TICKERS else walk.reason_on(dates[-1]),
    )
