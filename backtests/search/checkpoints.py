"""Keeps a search's finished work on disk, so that the same command picks up where it stopped."""

import pickle
import shutil
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from backtests.core.progress import Progress
from backtests.engine.window import Terms
from backtests.running.origin import versions
from backtests.search.walk import Search
from backtests.workers import Workers
from feeds.folders import home
from feeds.market import Market

SAVE_EVERY_SECONDS = 2.0
_KEPT_SECONDS = 14 * 24 * 3600
_PACKAGES = ("backtests", "feeds", "signals", "strategies")


class ResumingWorkers(Workers):
    """The n-th call of `map` replays what the n-th call had finished when it was interrupted.

    `key` names all that the outcomes depend on. If it gives None, nothing is kept.
    """

    def __init__(self, workers: Workers, key: Callable[[], str | None], progress: Progress) -> None:
        vars(self).update(vars(workers))
        self.key, self.progress, self._calls = key, progress, count()

    def map(
        self, task: Callable[[Any], Any], items: Sequence[Any], slow: bool = False
    ) -> Generator[Any, None, None]:
        call = next(self._calls)
        done = 0
        for outcome in self._saved(call, task, items):
            done += 1
            yield outcome
        fresh: list[Any] = []
        saved_at, finished = time.monotonic(), False
        try:
            with closing(super().map(task, items[done:], slow)) as outcomes:
                for outcome in outcomes:
                    fresh.append(outcome)
                    if time.monotonic() - saved_at >= SAVE_EVERY_SECONDS:
                        self._save(call, done, fresh)
                        done, fresh, saved_at = done + len(fresh), [], time.monotonic()
                    yield outcome
        except GeneratorExit:
            finished = True
            raise
        finally:
            if fresh and (done or (sys.exception() and not finished)):
                self._save(call, done, fresh)

    def discard(self) -> None:
        """The sweep is done. What others left long ago goes too."""
        for folder in _sweeps().glob("*"):
            with suppress(OSError):
                if (
                    folder.name == self.key()
                    or time.time() - folder.stat().st_mtime > _KEPT_SECONDS
                ):
                    shutil.rmtree(folder)

    def _saved(self, call: int, task: Any, items: Sequence[Any]) -> Iterator[Any]:
        import joblib

        if not any(_sweeps().glob("*")) or (key := self.key()) is None:
            return
        done = 0
        while outcomes := _load(_sweeps() / key / f"{call}-{done}.pickle"):
            # A plugin may read files that the key knows nothing of, so one result is made again.
            if not done and joblib.hash(_copy(task(items[0]))) != joblib.hash(outcomes[0]):
                shutil.rmtree(_sweeps() / key, ignore_errors=True)
                return
            if not done:
                self.progress.say("Resuming from where this search was interrupted.")
            yield from outcomes[: len(items) - done]
            done += len(outcomes)

    def _save(self, call: int, first: int, outcomes: list[Any]) -> None:
        if (key := self.key()) is not None:
            with suppress(OSError):  # a full or read-only disk must not end the sweep
                (_sweeps() / key).mkdir(parents=True, exist_ok=True)
                (_sweeps() / key / f"{call}-{first}.pickle").write_bytes(pickle.dumps(outcomes))


def resuming_workers(
    workers: Workers,
    market: Market,
    terms: Terms,
    asked: Callable[[], Any],
    files: Sequence[Path],
    progress: Progress,
) -> ResumingWorkers:
    """`asked` gives the rest of what the outcomes depend on, or None if that cannot be known.

    `files` are the user's code.
    """
    started = time.time_ns()

    @cache
    def key() -> str | None:
        import joblib

        code, choices = _changes(files), asked()
        if choices is None or any(started < changed < time.time_ns() for _, changed in code):
            return None  # or it was edited as it ran
        prices = (
            market.sha256,
            market.tickers,
            market.true_open,
            market.unadjusted,
            market.members,
            market.halted,
            market.groups,
        )
        extras = [(extra.name, extra.is_price, extra.table) for extra in market.extras]
        account = (
            terms.cash,
            dict(terms.costs),
            terms.cash_rate,
            terms.contribution,
            sorted(terms.typed & {"cash", *dict(terms.costs)}),
        )
        return joblib.hash((prices, extras, account, choices, code, versions()))

    return ResumingWorkers(workers, key, progress)


def resuming_sweep(
    workers: Workers, search: Search, market: Market, progress: Progress, *settings: Any
) -> ResumingWorkers:
    pipeline, grid, plugin = search.pipeline, search.grid, search.grid.plugin

    def asked() -> Any:
        if plugin.spec is None:  # made in Python, from code and globals that we cannot see
            return None
        source = plugin.spec, plugin.source and plugin.source.text
        what = repr(
            (
                plugin.record(),
                grid.axes,
                pipeline.sizer,
                pipeline.intervals,
                pipeline.engine,
                source,
            )
        )
        dates = str(pipeline.start), str(search.holdout), search.stretch_bars
        return what, grid.picks, search.objective, dates, settings

    modules = (sys.modules.get(kind.__module__) for kind in (plugin.strategy, type(plugin.signal)))
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    return resuming_workers(workers, market, pipeline.terms, asked, files, progress)


def _changes(files: Sequence[Path]) -> list[tuple[str, int]]:
    """When each source file was changed: ours, these, and those beside them."""
    root = Path(__file__).resolve().parents[2]
    paths = [path for name in _PACKAGES for path in (root / name).rglob("*.py")]
    for file in files:
        paths += [*file.parent.glob("*.py"), *file.parent.glob("*/*.py")]
    return sorted((str(path), path.stat().st_mtime_ns) for path in set(paths) if path.exists())


def _sweeps() -> Path:
    return home() / "sweeps"


def _copy(outcome: Any) -> Any:
    return pickle.loads(pickle.dumps(outcome))


def _load(path: Path) -> list[Any]:
    try:
        return pickle.loads(path.read_bytes())
    except Exception:  # missing, or cut short by the interruption
        return []
