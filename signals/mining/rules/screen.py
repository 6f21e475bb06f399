"""Scores every rule of up to three conditions.

One pass over the rows fills a table of the steps of three features, and each rule on those three is
a box in that table. So hundreds of rules cost little more than one.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from signals.compiled import compiled
from signals.mining.rules.conditions import MOST_STEPS, Condition
from signals.mining.rules.vectors import add_four

MOST_DEPTH, HORIZONS = 3, 3
LEAST_OCCASIONS = 30
_GRID = 64  # of chances that a rule which holds still does on the next bar


class Found(NamedTuple):
    conditions: tuple[Condition, ...]
    side: int
    horizon: int
    score: float


class SteppedRows(NamedTuple):
    """What is searched: a row for each bar of each ticker, with a ticker's bars together."""

    steps: np.ndarray  # features x rows
    conditions: Sequence[Sequence[Condition]]  # of each feature
    gains: np.ndarray  # rows x horizons: what followed, in units of one bar's noise, less its mean
    horizons: tuple[int, ...]
    cost: float = 0.0  # of a round trip, in the same units


def feature_sets(features: int, depth: int, deep: int) -> np.ndarray:
    """Sets x 3, padded with `features`. Three conditions draw on only the first `deep`."""
    sets = [
        (features,) * (MOST_DEPTH - size) + chosen
        for size in range(1, depth + 1)
        for chosen in combinations(range(min(deep, features) if size == 3 else features), size)
    ]
    return np.array(sets, np.int64).reshape(-1, MOST_DEPTH)


def rule_count(cells: SteppedRows, sets: np.ndarray) -> int:
    counts = np.array([*map(len, cells.conditions), 1])
    return int(counts[sets].prod(axis=1).sum()) * 2 * len(cells.horizons)


def screen(cells: SteppedRows, sets: np.ndarray, keep: int) -> list[Found]:
    """The best `keep` of each length and horizon, and at most one from each set of features.

    A score is a t-statistic after costs. Neighbouring occasions share most of what follows them,
    so it allows for how long the rule's conditions tend to last.
    """
    steps = np.vstack([cells.steps, np.ones((1, cells.steps.shape[1]), np.uint8)])
    spans, lasts = (
        np.zeros((len(steps), MOST_STEPS, 2), np.int64),
        np.ones((len(steps), MOST_STEPS)),
    )
    spans[-1, 0], counts = (1, 1), np.array([*map(len, cells.conditions), 1])
    for feature, conditions in enumerate(cells.conditions):
        row = steps[feature, :200_000].astype(np.int64)
        moves = np.bincount(row[:-1] * MOST_STEPS + row[1:], minlength=MOST_STEPS**2)
        for number, (*_, first, last) in enumerate(conditions):
            leaving = moves.reshape(MOST_STEPS, -1)[first : last + 1]
            spans[feature, number] = first, last
            lasts[feature, number] = leaving[:, first : last + 1].sum() / max(leaving.sum(), 1)
    gains = np.zeros((len(cells.gains), HORIZONS + 1), np.float32)
    gains[:, : len(cells.horizons)], gains[:, -1] = cells.gains, 1.0
    noise = np.ones((_GRID + 1, HORIZONS))
    noise[:, : len(cells.horizons)] = _noise(cells.horizons)
    scores, rules = _best_of_each(steps, gains, sets, spans, counts, lasts, 1 / noise, cells.cost)

    found, lengths = [], (sets < len(cells.conditions)).sum(axis=1)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for at, horizon in enumerate(cells.horizons):
            for row in rows[np.argsort(-scores[rows, at], kind="stable")[:keep]]:
                *picks, side = rules[row, at].tolist()
                chosen = list(zip(sets[row], picks, strict=True))[-length:]
                if side:
                    conditions = tuple(cells.conditions[feature][pick] for feature, pick in chosen)
                    found.append(Found(conditions, side, horizon, scores[row, at]))
    return found


def _noise(horizons: Sequence[int]) -> np.ndarray:
    """Chances x horizons: the standard deviation that one more occasion brings to a sum."""
    chances = np.linspace(0, 1, _GRID + 1)[:, None]
    shared = ((bars - np.arange(1, bars)) * chances ** np.arange(1, bars) for bars in horizons)
    return np.sqrt(
        np.transpose([bars + 2 * more.sum(1) for bars, more in zip(horizons, shared, strict=True)])
    )


@compiled
def _best_of_each(
    steps: np.ndarray, gains: np.ndarray, sets: np.ndarray, spans: np.ndarray, counts: np.ndarray,
    lasts: np.ndarray, sureness: np.ndarray, cost: float,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """For each set and horizon, the best score, and its three conditions and side."""
    scores = np.full((len(sets), HORIZONS), -np.inf)
    rules = np.zeros((len(sets), HORIZONS, MOST_DEPTH + 1), np.int8)
    sizes, pairs = np.zeros(len(steps), np.int64), np.empty(steps.shape[1], np.int32)
    for feature in range(len(steps)):
        sizes[feature] = max(steps[feature].max(), spans[feature].max()) + 1
    table = np.empty((MOST_STEPS**3, 4))
    plane, line = np.empty((MOST_STEPS**2, 4)), np.empty((MOST_STEPS, 4))
    for number in range(len(sets)):
        a, b, c = sets[number, 0], sets[number, 1], sets[number, 2]
        if not number or a != sets[number - 1, 0] or b != sets[number - 1, 1]:
            for row in range(len(pairs)):
                pairs[row] = (steps[a, row] * sizes[b] + steps[b, row]) * MOST_STEPS
        area = sizes[b] * MOST_STEPS
        table[: sizes[a] * area] = 0.0
        for row in range(len(pairs)):
            add_four(table, pairs[row] + steps[c, row], gains, row)
        for cell in range(area, sizes[a] * area):  # running totals, one feature at a time
            for k in range(4):
                table[cell, k] += table[cell - area, k]
        for i in range(counts[a]):
            high, low = spans[a, i, 1] * area, (spans[a, i, 0] - 1) * area
            for cell in range(area):
                for k in range(4):
                    before = plane[cell - MOST_STEPS, k] if cell >= MOST_STEPS else 0.0
                    plane[cell, k] = before + table[high + cell, k] - table[low + cell, k]
            for j in range(counts[b]):
                high, low = spans[b, j, 1] * MOST_STEPS, (spans[b, j, 0] - 1) * MOST_STEPS
                for cell in range(sizes[c]):
                    for k in range(4):
                        before = line[cell - 1, k] if cell else 0.0
                        line[cell, k] = before + plane[high + cell, k] - plane[low + cell, k]
                for m in range(counts[c]):
                    top, bottom = spans[c, m, 1], spans[c, m, 0] - 1
                    count = line[top, 3] - line[bottom, 3]
                    stays = lasts[a, i] * lasts[b, j] * lasts[c, m]
                    if count * (1 - stays) < LEAST_OCCASIONS:
                        continue
                    paid, root = cost * count * (1 - stays), 1 / np.sqrt(count)
                    for k in range(HORIZONS):
                        gain = line[top, k] - line[bottom, k]
                        score = (abs(gain) - paid) * root * sureness[int(stays * _GRID + 0.5), k]
                        if score > scores[number, k]:
                            scores[number, k], rule = score, rules[number, k]
                            rule[0], rule[1], rule[2], rule[3] = i, j, m, 1 if gain > 0 else -1
    return scores, rules
