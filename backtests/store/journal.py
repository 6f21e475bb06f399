"""The journal: every forecast that `backtests next` has made, a line each."""

import json
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

import feeds
from backtests.core.records import Forecast
from feeds.errors import InputError


def journal_path() -> Path:
    return feeds.home() / "journal.jsonl"


def append(forecast: Forecast) -> None:
    path = journal_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), path.open("a", encoding="utf-8") as file:
            # The leading line break keeps a line that was cut short from spoiling this one.
            file.write("\n" + forecast.model_dump_json())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Set BACKTESTS_HOME.") from None


def read() -> tuple[list[Forecast], int]:
    """The first forecast of each strategy for each date, and the number of damaged lines."""
    forecasts: dict[str, Forecast] = {}
    damaged, path = 0, journal_path()
    for line in filter(None, path.read_bytes().splitlines() if path.exists() else []):
        try:
            entry = Forecast.model_validate_json(line)
        except ValidationError:
            damaged += 1
            continue
        key = [
            entry.strategy,
            entry.params,
            entry.origin.source_sha256,
            entry.data.tickers,
            entry.as_of,
        ]
        forecasts.setdefault(json.dumps(key), entry)
    return list(forecasts.values()), damaged
