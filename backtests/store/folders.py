"""Writes output folders whole or not at all, and never over files that are not ours."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from feeds.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

RUNS_FOLDER = Path("runs")
RESULT_FILE = "result.json"
_MANIFEST = ".files"  # names what we wrote, so that a later run replaces only that
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def new_run_folder(*names: str) -> Path:
    """A name under ./runs that is not taken. Nothing is created."""
    slug = re.sub(r"[^\w.]+", "-", "-".join(names)).strip("-.")[:60]
    base = f"{datetime.now():%Y%m%d-%H%M%S}-{slug}"
    folder, count = RUNS_FOLDER / base, 1
    while folder.exists():
        count += 1
        folder = RUNS_FOLDER / f"{base}-{count}"
    return folder


def check_output(folder: Path) -> None:
    """Raise unless `folder` is new, empty, or holds only an earlier output of ours."""
    blocker = next((path for path in (folder, *folder.parents) if path.exists()), None)
    if blocker is not None and not blocker.is_dir():
        raise InputError(f"{blocker} is a file, so {folder} cannot be made. Give --out a folder.")
    if blocker != folder:
        return
    manifest = folder / _MANIFEST
    ours = set(json.loads(manifest.read_text("utf-8"))) if manifest.is_file() else set()
    if foreign := sorted(set(_files(folder)) - ours - {_MANIFEST}):
        raise InputError(
            f"{folder} holds files that are not from an earlier run, such as {foreign[0]}. "
            "Give --out a new or empty folder."
        )


@contextmanager
def output_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, which becomes `folder` only if the block ends without an error."""
    check_output(folder)
    target = folder.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".writing-", dir=target.parent))
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Use another --out.") from None
    try:
        (draft := scratch / "new").mkdir()
        yield draft
        (draft / _MANIFEST).write_text(json.dumps(sorted(_files(draft))), "utf-8")
        check_output(folder)
        if target == Path.cwd():  # replacing it would leave the user's shell in a deleted folder
            _move_contents(target, scratch / "old")
            _move_contents(draft, target)
        else:
            if target.exists():
                target.rename(scratch / "old")
            draft.rename(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_csv(table: "pd.DataFrame", path: Path | TextIO, index: bool = False) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    table = table.reset_index() if index else table.copy(deep=False)
    for position, kind in enumerate(table.dtypes):
        if kind.kind == "O":
            table.isetitem(position, table.iloc[:, position].astype(object).map(_as_text))
    table.rename(columns=_as_text).to_csv(path, index=False, lineterminator="\n")


def write_json(content: Any, path: Path) -> None:
    path.write_text(json_text(content) + "\n", "utf-8")


def json_text(content: Any) -> str:
    """Records, lists and dicts alike. NaN becomes null."""
    from pydantic_core import to_json

    return to_json(content, indent=2, inf_nan_mode="null", fallback=_plain).decode()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _as_text(cell: Any) -> Any:
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell


def _files(folder: Path) -> Iterator[str]:
    return (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def _move_contents(source: Path, destination: Path) -> None:
    destination.mkdir(exist_ok=True)
    for path in list(source.iterdir()):
        path.rename(destination / path.name)
