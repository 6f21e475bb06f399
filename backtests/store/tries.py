"""The configurations that have been tried on the same data, in ./runs and in this process."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from backtests.core.records import Luck, RunRecord, Tuning
from backtests.core.text import counted
from backtests.store.folders import RESULT_FILE, RUNS_FOLDER

Configuration = tuple[str, str]  # a strategy's name, and a hash of its settings

DAMAGED = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_SWEPT_FILE = ".configurations.json"  # a sweep's hashes, by the fingerprint of its data
_DEEPEST = 3

# By the fingerprint of the data. A sweep's take time to list, so that waits until it is needed.
_in_this_process: dict[str, list[Callable[[], Iterable[Configuration]]]] = defaultdict(list)


def remember(sha256: str, configurations: Callable[[], Iterable[Configuration]]) -> None:
    _in_this_process[sha256].append(configurations)


def forget() -> None:
    _in_this_process.clear()


def configuration_of(record: Any, params: Any = None) -> Configuration:
    """The plugin's source, parameters and sizer; but not the costs or the start."""
    origin = record["origin"]
    chosen = None, origin["options"].get("sizer"), params or record["params"]  # as sweeps stored it
    text = json.dumps(
        [record["strategy"], origin["source_sha256"], chosen], sort_keys=True, default=str
    )
    return record["strategy"], hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def tried_on(sha256: str) -> set[Configuration]:
    found = {one for listed in _in_this_process.get(sha256, ()) for one in listed()}
    for path in run_folders(RUNS_FOLDER):
        try:
            if sha256.encode() in (content := (path / RESULT_FILE).read_bytes()):
                found.update(_stored(path, json.loads(content), sha256))
        except DAMAGED:
            continue
    return found


def _stored(path: Path, record: dict[str, Any], sha256: str) -> Iterator[Configuration]:
    if record["kind"] == "compare":
        for cell in record["cells"]:
            if cell["folder"] and cell["data"]["sha256"] == sha256:
                yield configuration_of(
                    json.loads((path / cell["folder"] / RESULT_FILE).read_bytes())
                )
    elif record["kind"] == "sweep":
        swept = json.loads((path / _SWEPT_FILE).read_bytes())[sha256]
        yield from ((record["strategy"], settings) for settings in swept)
    elif record["data"]["sha256"] == sha256:
        yield configuration_of(record)


def swept_file(record: RunRecord, swept: Iterable[Configuration]) -> tuple[str, str]:
    return _SWEPT_FILE, json.dumps({record.data.sha256: sorted(settings for _, settings in swept)})


def tuning_of(luck: Luck, own: int, others: int) -> Tuning:
    """Bonferroni's bound, which holds however alike the configurations are."""
    p_value = luck.p_adjusted or luck.p_value
    corrected = None if p_value is None else min(1.0, p_value * (others + 1))
    text = f"{counted(own + others, 'configuration')} tried on this data"
    if not others:
        text += "; ./runs holds no other"
    elif p_value is None:
        text += ", here and in ./runs; the best of many looks good by luck alone"
    else:
        text += (
            f", here and in ./runs; if you chose among them by results, read p = {p_value:.2g} as "
            f"{corrected:.2g}"
        )
    return Tuning(configurations=own + others, p_corrected=corrected, text=text)


def run_folders(root: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    if os.path.isfile(root / RESULT_FILE):  # noqa: PTH113 (it raises no PermissionError)
        yield root
    elif depth:
        for name in next(os.walk(root), ("", [], []))[1]:
            if not name.startswith("."):
                yield from run_folders(root / name, depth - 1)
