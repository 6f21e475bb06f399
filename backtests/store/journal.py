"""The journal: every forecast that `backtests next` has made, a line each."""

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
    """The forecasts in the order in which they were made, and the number of damaged lines."""
    forecasts, damaged, path = [], 0, journal_path()
    for line in filter(None, path.read_bytes().splitlines() if path.exists() else []):
        try:
            forecasts.append(Forecast.model_validate_json(line))
        except ValidationError:
            damaged += 1
    return forecasts, damaged
