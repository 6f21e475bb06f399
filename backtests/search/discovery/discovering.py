"""A discovery from start to finish: search, mirror, choose, doubt, and trade the holdout once."""

import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from math import comb
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import feeds
from backtests.core.errors import InputError
from backtests.core.progress import SILENT, Progress, hushed
from backtests.core.records import Origin
from backtests.core.settings import AccountSettings, DiscoverySettings
from backtests.core.text import counted, stamp
from backtests.engine.account import Account
from backtests.engine.engine import buy_and_hold
from backtests.engine.metrics import metrics_of
from backtests.engine.pipeline import Pipeline
from backtests.engine.window import Terms, Window
from backtests.evidence.guard import guard
from backtests.evidence.luck import SIGNIFICANCE
from backtests.evidence.random_purchase import random_purchases
from backtests.running.measuring import charges_of, data_of, period_of
from backtests.running.origin import origin_of, versions
from backtests.running.preparation import market_for, start_for, terms_for
from backtests.search.checkpoints import ResumingWorkers, resuming_workers
from backtests.search.discovery.chance import Chance, best_scores, chance_of
from backtests.search.discovery.judging import (
    HeldSearch,
    distinct,
    judged,
    verdict_text,
)
from backtests.search.discovery.mining import HORIZONS, Finalist, Mine, Miner
from backtests.search.discovery.records import DiscoveryRecord, Holdout, MinedRule
from backtests.search.discovery.rule_files import rule_files
from backtests.store.tries import configuration_of, remember, tried_on
from backtests.workers import Workers
from feeds.market import Market
from signals.features.catalogue import CATALOGUE
from signals.features.others import CALENDAR, own_columns
from signals.mining.rules.model import in_words
from signals.mining.rules.screen import MOST_DEPTH
from signals.model import Model
from strategies.core.plugins.discovery import load_plugin, plugin_of, read_source
from strategies.core.plugins.source import Source
from strategies.core.trading.inputs import holdable

MOST_WORK = 30_000_000_000  # sets of features times rows, in one search
_HOLDOUT_SHARE = 0.3
_LEAST_BARS, _LEAST_HOLDOUT_BARS = 250, 20
_SECONDS_A_CELL, _LONG_SECONDS = 2e-9, 30
_LEAST_SCORE, _FOUR_IN_FIVE, _USUAL_SHARE = 1.645, 0.842, 0.1
_RANDOM_RUNS = 1000


def discover_rules(
    data: Any, settings: DiscoverySettings, progress: Progress = SILENT
) -> tuple[DiscoveryRecord, ResumingWorkers]:
    workers, terms = Workers(settings.jobs, settings.scheduler), terms_for(settings)
    own = None if settings.features is None else _own_features(Path(settings.features).expanduser())
    with progress.task("Reading prices"):
        market = market_for(data, settings)
    seen, start = _searched_part(market, settings)
    miner, names = Miner(terms, start, settings.depth, own), list[str]()
    if own:
        with progress.task("Checking your features for look-ahead"):
            names = _guarded(own, market)
    _check_size(miner, seen, names, settings.reruns, workers, progress)

    with progress.task("Searching"):
        mine = miner(seen)
        finalists = mine.finalists()
    if not finalists:
        raise InputError(
            f"No rule has 30 separate occasions in the {len(seen) - start:,} bars that are "
            "searched. Use more history, or a later --holdout."
        )
    asked = settings.depth, start, len(seen), settings.seed, own and own.text
    files = [Path(own.path)] if own else []
    workers = resuming_workers(workers, market, terms, lambda: asked, files, progress)
    real = best_scores(finalists, settings.depth)

    @cache
    def chance(held: bool) -> Chance:
        return chance_of(real, miner, seen, settings.seed, settings.reruns, workers, progress, held)

    luck, window = chance(False), Window(seen, start, terms)
    listed = distinct(mine, finalists, luck)
    params = {
        "depth": settings.depth,
        "seed": settings.seed,
        **period_of(window).model_dump(include={"start", "end"}),
    }
    origin = _origin(data, settings, own)
    tried = {configuration_of({"strategy": "discover", "origin": origin, "params": params})}
    others = sum(name == "discover" for name, _ in tried_on(market.sha256) - tried)
    remember(market.sha256, tried.copy)

    def tried_out(one: Finalist, pipeline: Pipeline) -> tuple[MinedRule, Finalist, list[str]]:
        held = HeldSearch(pipeline, settings.seed, p_value=lambda: chance(True).p_of(one.rule))
        with hushed():
            verdict, doubts = judged(held, pipeline, mine, luck.p_of(one.rule), others)
            holdout = _holdout(pipeline(market).account, settings.seed)
        rule = MinedRule(
            text=in_words(one.rule),
            features=[condition.feature for condition in one.rule.conditions],
            side="long" if one.rule.side > 0 else "short",
            horizon=one.rule.horizon,
            p_adjusted=luck.p_of(one.rule),
            verdict=verdict,
            doubts=list(doubts),
            score=one.rule.score,
            lead=luck.lead_of(one.rule),
            trades=one.trades,
            mean_gain=one.gain,
            holdout=holdout,
            file="",
        )
        return rule, one, list(doubts.values())

    with (
        _loaded(rule_files(listed, mine, names), len(listed), terms) as pipelines,
        progress.task("Trading the best rules"),
    ):
        outcomes = list(map(tried_out, listed, pipelines))
    sources = rule_files([one for _, one, _ in outcomes], mine, names)
    rules = [one[0].updated(file=file) for one, file in zip(outcomes, sources, strict=False)]
    # Where costs leave luck nothing, a real gain must still stand out from its own noise.
    needed = max(luck.needed(min(2, settings.depth)), _LEAST_SCORE)
    detectable = (needed + _FOUR_IN_FIVE) * mine.noise(_USUAL_SHARE)
    record = DiscoveryRecord(
        verdict=rules[0].verdict,
        verdict_text=verdict_text(mine.rules_searched, rules, outcomes[0][2], detectable),
        doubts=rules[0].doubts,
        rules_searched=mine.rules_searched,
        survivors=sum(rule.p_adjusted <= SIGNIFICANCE for rule in rules),
        rules=rules,
        features=len(mine.stepped),
        deep_features=mine.deep if settings.depth == MOST_DEPTH else 0,
        mirror_leads=luck.leads.tolist(),
        needed_score=needed,
        detectable_gain=detectable,
        params=params,
        costs=charges_of(window),
        seed=settings.seed,
        versions=versions(),
        data=data_of(market),
        window=period_of(window),
        notes=_notes(mine, others),
        origin=origin,
        run_command=_run_command(data, settings, rules[0].file),
        sources=sources,
    )
    return record, workers


def _own_features(path: Path) -> Source:
    source = read_source(path, "It needs a function `features(bars)`.")
    if not callable(getattr(source.module(), "features", None)):
        raise InputError(
            f"{path} needs a function `features(bars)` that returns a DataFrame or a dict, with a "
            "column for each feature."
        )
    return source


def _guarded(own: Source, market: Market) -> list[str]:
    """Their names, once they have passed the guard as a model's features would."""

    class YourFeatures(Model):
        def features(self, bars: pd.DataFrame) -> pd.DataFrame:
            return own_columns(own.module().features, bars)

        def label(self, bars: pd.DataFrame) -> pd.Series:
            return bars["close"] * np.nan

    signal = YourFeatures(min_train_bars=2, refit_bars=len(market))
    pipeline = Pipeline(plugin_of(signal), terms_for(DiscoverySettings()))
    guard(pipeline, market, run := pipeline(market, keep_walks=True))
    walks = run.targets.walks.values() if run.targets else ()
    names = list(dict.fromkeys(name for walk in walks for name in walk.features))
    for name in set(names) & {*CATALOGUE, *CALENDAR}:
        raise InputError(f"There is a feature '{name}' already. Give yours another name.")
    return names


def _searched_part(market: Market, settings: DiscoverySettings) -> tuple[Market, int]:
    """The bars before the holdout, which starts with a day; and the first row that is scored."""
    first, index = start_for(settings), market.index
    start = 0 if first is None else int(index.searchsorted(first))
    start = max(start, int(holdable(market).any(axis=1).argmax()))
    day = index[min(start + round((len(index) - start) * (1 - _HOLDOUT_SHARE)), len(index) - 1)]
    if settings.holdout is not None:
        day = feeds.parse_date(settings.holdout, "--holdout")
    count = int(index.searchsorted(day.normalize()))
    if count - start < _LEAST_BARS or len(index) - count < _LEAST_HOLDOUT_BARS:
        raise InputError(
            f"A search needs {_LEAST_BARS} bars and its holdout {_LEAST_HOLDOUT_BARS}. Holding out "
            f"from {stamp(day.normalize())} leaves {max(count - start, 0):,} and "
            f"{len(index) - count:,}. Use more history, or another --holdout."
        )
    return market.head(count), start


def _check_size(
    miner: Miner, seen: Market, own: list[str], reruns: int, workers: Workers, progress: Progress
) -> None:
    count, rows = len(miner.candidates(seen, own)), int(seen.has_bar[miner.start :].sum())
    deep = miner.deep(seen, rows, count) if miner.depth == MOST_DEPTH else count
    sets = [comb(deep if size == MOST_DEPTH else count, size) for size in range(1, miner.depth + 1)]
    rules = sum(some * 6**size for size, some in enumerate(sets, 1)) * 2 * len(HORIZONS)
    if miner.depth > MOST_DEPTH or sum(sets) * rows > MOST_WORK:
        raise InputError(
            f"That search is too large: about {rules:,} rules, from {sum(sets):,} sets of "
            "features, "
            f"on {rows:,} rows. The limits are --depth {MOST_DEPTH}, and {MOST_WORK:,} for sets "
            "times rows. Use a lower --depth, a later --start, or fewer tickers or features."
        )
    seconds = sum(sets) * rows * _SECONDS_A_CELL / workers.count
    if seconds * reruns > 2 * _LONG_SECONDS:
        least, most = (math.ceil(seconds * searches / 60) for searches in (20, reruns))
        progress.say(
            f"About {rules:,} rules, searched up to {reruns + 1} times. That should take "
            f"{counted(least, 'minute')} if nothing stands out, and {most} if something does. If "
            "it is interrupted, the same command resumes it."
        )


@contextmanager
def _loaded(sources: dict[str, str], count: int, terms: Terms) -> Iterator[list[Pipeline]]:
    """The first `count` files, as a user would run them."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name).resolve() for name in sources]
        for path, text in zip(paths, sources.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        try:
            yield [Pipeline(load_plugin(path), terms) for path in paths[:count]]
        finally:  # so that the saved copies are the ones that a later run imports
            sys.path[:] = [place for place in sys.path if place != str(paths[0].parent)]
            for path in paths[count : count + 1]:
                sys.modules.pop(path.stem, None)


def _holdout(account: Account, seed: int) -> Holdout:
    return Holdout(
        window=period_of(account.window),
        metrics=metrics_of(account),
        buy_and_hold=metrics_of(buy_and_hold(account.window)),
        random_purchase=random_purchases(account, seed, _RANDOM_RUNS).summary,
    )


def _notes(mine: Mine, others: int) -> list[str]:
    crowd = "Among so many tickers it looks for those that beat the others, not for market timing."
    again = f"This data was searched with {counted(others, 'other setting')} before."
    return [*[crowd] * mine.is_crowd, *[again] * bool(others)]


def _origin(data: Any, settings: DiscoverySettings, own: Source | None) -> Origin:
    return origin_of(None, data, settings, "discover").updated(source_sha256=own and own.sha256)


def _run_command(data: Any, settings: DiscoverySettings, file: str) -> str | None:
    """On the same prices and terms. It leaves out --start, as the rule sets its own."""
    shared = {name: getattr(settings, name) for name in AccountSettings.model_fields}
    command = origin_of(None, data, AccountSettings(**shared | {"start": None})).command
    return command and f"{command} --strategy FOLDER/{file}"
