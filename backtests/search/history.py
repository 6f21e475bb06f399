"""Past runs in the runs folder, and how many configurations they have tried on the same data."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from backtests.records import Luck, Number, Record, Tuning, Verdict
from backtests.storage import RESULT_FILE, RUNS_FOLDER
from backtests.text import counted

if TYPE_CHECKING:
    from backtests.result import Result

AnyResult = TypeVar("AnyResult", bound="Result")

# A sweep's or a comparison's configurations, by the fingerprint of their data.
_CONFIGURATIONS_FILE = ".configurations.json"
_DEEPEST = 3
_DAMAGED = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class PastRun(Record):
    """A comparison has no figures of its own, and its verdict is the best among its cells."""

    folder: str
    saved: str
    kind: str
    strategy: str
    params: dict[str, Any]  # those that were given
    tickers: list[str]
    start: str
    end: str
    verdict: Verdict
    total_return: Number
    buy_and_hold_return: Number
    sharpe: Number
    p_value: Number
    configurations: int
    report: str | None
    command: str | None


def list_runs(
    folder: str | os.PathLike[str] = RUNS_FOLDER,
    strategy: str | None = None,
    ticker: str | None = None,
) -> list[PastRun]:
    """The runs, sweeps and comparisons under `folder`, newest first. Other folders are skipped."""
    runs = []
    for path in _run_folders(Path(folder)):
        try:
            runs.append(_past_run(path, json.loads((path / RESULT_FILE).read_bytes())))
        except _DAMAGED:
            continue
    wanted = [
        run
        for run in runs
        if strategy in (None, *run.strategy.split(", "))
        and (ticker is None or ticker.upper() in map(str.upper, run.tickers))
    ]
    return sorted(wanted, key=lambda run: (run.saved, run.folder), reverse=True)


def _past_run(path: Path, record: dict[str, Any]) -> PastRun:
    saved = datetime.fromtimestamp((path / RESULT_FILE).stat().st_mtime)
    given = (text.partition("=") for text in record["origin"]["options"].get("params", ()))
    cells = [cell for cell in record.get("cells", [record]) if cell.get("window")]
    figures = record if "metrics" in record else {"metrics": {}, "buy_and_hold": {}, "luck": {}}
    return PastRun(
        folder=str(path),
        saved=saved.isoformat(" ", "seconds"),
        kind=record["kind"],
        strategy=", ".join(record.get("strategies") or [record["strategy"]]),
        params={name: value for name, _, value in given},
        tickers=record.get("tickers") or record["data"]["tickers"],
        start=min(cell["window"]["start"] for cell in cells),
        end=max(cell["window"]["end"] for cell in cells),
        verdict=record["verdict"],
        total_return=figures["metrics"].get("total_return"),
        buy_and_hold_return=figures["buy_and_hold"].get("total_return"),
        sharpe=figures["metrics"].get("sharpe"),
        p_value=figures["luck"].get("p_adjusted") or figures["luck"].get("p_value"),
        configurations=record["search"]["combinations"] if "search" in record else len(cells),
        report=str(path / "report.html") if (path / "report.html").exists() else None,
        command=record["origin"]["command"],
    )


def with_tuning(result: AnyResult, own: set[str] | None = None) -> AnyResult:
    """Fill `tuning`. `own` are the configurations that the result's p-value allows for already."""
    own = own or {configuration_of(result)}
    others = len(configurations_tried(result.data.sha256) - own)
    return result.model_copy(update={"tuning": tuning_of(result.luck, len(own), others)})


def tuning_of(luck: Luck, own: int, others: int) -> Tuning:
    """Bonferroni's bound, which holds however alike the configurations are."""
    p_value = luck.p_adjusted or luck.p_value
    corrected = None if p_value is None else min(1.0, p_value * (others + 1))
    text = f"{counted(own + others, 'configuration')} tried on this data, counting those in ./runs"
    if not others:
        text = f"{counted(own, 'configuration')} tried on this data; ./runs holds no other"
    elif p_value is None:
        text += "; the best of many looks good by luck alone"
    else:
        text += f"; if you chose among them by results, read p = {p_value:.2g} as {corrected:.2g}"
    return Tuning(configurations=own + others, p_corrected=corrected, text=text)


def configurations_tried(sha256: str, folder: Path = RUNS_FOLDER) -> set[str]:
    found: set[str] = set()
    for path in _run_folders(folder):
        try:
            content = (path / RESULT_FILE).read_bytes()
            if sha256.encode() not in content:
                continue
            if (path / _CONFIGURATIONS_FILE).exists():
                found.update(json.loads((path / _CONFIGURATIONS_FILE).read_bytes())[sha256])
            elif (record := json.loads(content))["data"]["sha256"] == sha256:
                found.add(configuration_of(record))
        except _DAMAGED:
            continue
    return found


def configuration_of(record: Any, params: Any = None, options: Any = None) -> str:
    """Names the plugin's source, parameters and sizer, and the start; but not the costs."""
    origin = record["origin"]
    options = origin["options"] if options is None else options
    chosen = options.get("start"), options.get("sizer"), params or record["params"]
    text = json.dumps(
        [record["strategy"], origin["source_sha256"], chosen], sort_keys=True, default=str
    )
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def write_configurations(folder: Path, by_data: Mapping[str, set[str]]) -> None:
    content = {sha256: sorted(names) for sha256, names in by_data.items()}
    (folder / _CONFIGURATIONS_FILE).write_text(json.dumps(content), "utf-8")


def _run_folders(root: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    if os.path.isfile(root / RESULT_FILE):  # noqa: PTH113 (it raises no PermissionError)
        yield root
    elif depth:
        for name in next(os.walk(root), ("", [], []))[1]:
            if not name.startswith("."):
                yield from _run_folders(root / name, depth - 1)
