"""Past runs in the runs folder."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from backtests.core.records import FORMAT, Number, Record, RunRecord, Tested, Verdict
from backtests.core.settings import Settings
from backtests.core.text import value_text
from backtests.store.folders import RESULT_FILE, RUNS_FOLDER
from backtests.store.tries import DAMAGED, run_folders
from feeds.errors import InputError


class PastRun(Record):
    """A comparison's verdict is the best among its cells. A study has a `finding` in its place."""

    folder: str
    saved: str
    kind: str
    strategy: str
    params: dict[str, Any]  # those that were given
    tickers: list[str]
    start: str | None
    end: str | None
    verdict: Verdict | None = None
    finding: str | None = None
    total_return: Number = None
    buy_and_hold_return: Number = None
    sharpe: Number = None
    p_value: Number = None
    configurations: int = 1
    report: str | None
    command: str | None = None


def read_record(folder: str | os.PathLike[str]) -> RunRecord:
    """The result.json of a run folder."""
    with _opened(Path(folder)) as content:
        if content["kind"] != "run":
            raise InputError(
                f"That folder holds a {content['kind']}, not a run. Repeat it with: "
                f"{content.get('origin', content).get('command') or 'the script that made it'}"
            )
        return RunRecord.model_validate(content)


def read_tested(path: Path) -> Tested:
    """A run, a sweep's latest pick, or a discovery's first rule; or the rule in this file."""
    rule = path.resolve() if path.suffix == ".py" else None
    with _opened(folder := rule.parents[1] if rule else path) as content:
        origin, kind = content.get("origin", {}), content["kind"]
        if kind not in ("run", "sweep", "discovery"):
            raise InputError(f"{folder} holds a {kind}. Give the folder of one run inside it.")
        options = {k: v for k, v in origin["options"].items() if k in Settings.model_fields}
        if kind == "sweep":
            pick, given = content["search"]["picks"][-1]["params"], options.get("params", ())
            fixed = [text for text in given if text.partition("=")[0] not in pick]
            options["params"] = [*fixed, *(f"{k}={value_text(v)}" for k, v in pick.items())]
        elif kind == "discovery":
            files = {(folder / one["file"]).resolve(): one for one in content["rules"]}
            rule = rule or next(iter(files))
            origin |= {"strategy": str(rule), "source_sha256": None}
            content |= {"verdict": files[rule]["verdict"], "params": {}}
            options.pop("start", None)  # the rule sets its own
        return Tested.model_validate(content | {"origin": origin | {"options": options}})


@contextmanager
def _opened(folder: Path) -> Iterator[dict[str, Any]]:
    path = folder if folder.is_file() else folder / RESULT_FILE
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer release. Upgrade to open it.")
        yield content
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(
            f"{folder} holds no {RESULT_FILE}. `backtests runs` lists past runs."
        ) from None
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{path} is not the record of a run, or is damaged. Pick another."
        ) from None


def list_runs(
    folder: str | os.PathLike[str] = RUNS_FOLDER,
    strategy: str | None = None,
    ticker: str | None = None,
) -> list[PastRun]:
    """The runs, sweeps, comparisons, discoveries and studies under `folder`, newest first.

    `strategy` and `ticker` keep only the runs that have them.

    Example:
        from backtests import list_runs
        print([(run.folder, run.verdict) for run in list_runs(ticker="MSFT")])
    """
    runs = []
    for path in run_folders(Path(folder)):
        try:
            runs.append(_past_run(path, json.loads((path / RESULT_FILE).read_bytes())))
        except DAMAGED:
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
    report = str(path / "report.html") if (path / "report.html").exists() else None
    shared = {
        "folder": str(path),
        "saved": saved.isoformat(" ", "seconds"),
        "kind": record["kind"],
        "report": report,
    }
    if record["kind"] == "study":
        data, finding = record["data"], "structure found" if record["found"] else "no evidence"
        studied = {"tickers": data["series"], "start": data["first"], "end": data["last"]}
        return PastRun(**shared, **studied, strategy=record["study"], params={}, finding=finding)
    given = (text.partition("=") for text in record["origin"]["options"].get("params", ()))
    luck: dict[str, Any] = record.get("luck") or next(iter(record.get("rules", ())), {})
    cells = [cell for cell in record.get("cells", [record]) if cell.get("window")]
    figures = record if "metrics" in record else {"metrics": {}, "buy_and_hold": {}}
    return PastRun(
        **shared,
        strategy=", ".join(record.get("strategies") or [record["strategy"]]),
        params={name: value for name, _, value in given},
        tickers=record.get("tickers") or record["data"]["tickers"],
        start=min(cell["window"]["start"] for cell in cells),
        end=max(cell["window"]["end"] for cell in cells),
        verdict=record["verdict"],
        total_return=figures["metrics"].get("total_return"),
        buy_and_hold_return=figures["buy_and_hold"].get("total_return"),
        sharpe=figures["metrics"].get("sharpe"),
        p_value=luck.get("p_adjusted") or luck.get("p_value"),
        configurations=record.get("search", {}).get("combinations")
        or record.get("rules_searched")
        or len(cells),
        command=record["origin"]["command"],
    )
