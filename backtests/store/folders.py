"""Writes output folders whole or not at all, and never over files that are not ours."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from feeds.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

RUNS_FOLDER = Path("runs")
RESULT_FILE, PAGE_FILE = "result.json", "report.html"
_MANIFEST = ".files"  # names what we wrote, so that a later run replaces only that
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def check_output(folder: Path | None) -> None:
    """Raise unless `folder`, or else ./runs, can be written, and holds nothing of anyone else's."""
    with _writing(place := folder or RUNS_FOLDER):
        nearest = next(path for path in (place, *place.resolve().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(
                f"{nearest} is a file, so {place} cannot be made. Give --out a folder."
            )
        # A trial of the same names finds a lack of rights or of room, and a name that is too long.
        base = place.resolve().parent if nearest == folder else nearest.resolve()
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=base) as trial:
            Path(trial, place.resolve().relative_to(base), "x").mkdir(parents=True)
        if nearest == folder and (foreign := sorted(set(_files(folder)) - _ours(folder))):
            raise InputError(
                f"{folder} holds files that are not from an earlier run, such as {foreign[0]}. "
                "Give --out a new or empty folder."
            )


def write_folder(
    folder: str | os.PathLike[str] | None, files: Iterable[tuple[str, Any]], names: list[str]
) -> Path:
    """Each file is text, bytes or a table. Without `folder`, a new one is made from `names`."""
    check_output(asked := None if folder is None else Path(folder))
    parent = asked.resolve().parent if asked else RUNS_FOLDER
    contents = dict(files)  # first, so that an OSError below is surely the disk's
    contents[_MANIFEST] = json.dumps(sorted(contents))
    with _writing(asked or parent), ExitStack() as cleanup:
        parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".writing-", dir=parent))
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        draft = scratch / "new"
        for name, content in contents.items():
            (path := draft / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str | bytes):
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            else:
                write_csv(content, path)
        if asked is None:
            return _take_a_free_name(draft, names)
        check_output(asked)
        if (target := asked.resolve()) == Path.cwd():  # or the shell is left in a deleted folder
            _move_contents(target, scratch / "old")
            _move_contents(draft, target)
        else:
            with suppress(FileNotFoundError):
                target.rename(scratch / "old")
            draft.rename(target)
    return asked


def _take_a_free_name(draft: Path, names: list[str]) -> Path:
    """Another process may want the same name, and a rename never replaces a folder with files."""
    slug = re.sub(r"[^\w.]+", "-", "-".join(names)).strip("-.")[:60]
    base, count = f"{datetime.now():%Y%m%d-%H%M%S}-{slug}", 1
    while True:
        target = RUNS_FOLDER / (base if count == 1 else f"{base}-{count}")
        try:
            return draft.rename(target)
        except OSError:
            if not target.exists():
                raise
        count += 1


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = str(folder)[:200]
        raise InputError(f"Cannot write {name}: {error.strerror}. Use another --out.") from None


def _ours(folder: Path) -> set[str]:
    try:
        return {_MANIFEST, *json.loads((folder / _MANIFEST).read_bytes())}
    except FileNotFoundError:
        return set()
    except (ValueError, TypeError):
        raise InputError(
            f"{folder / _MANIFEST} is damaged, so it is not known which files there are ours. "
            "Give --out a new folder, or delete that one."
        ) from None


def write_csv(table: "pd.DataFrame", path: Path | TextIO, index: bool = False) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    table = table.reset_index() if index else table.copy(deep=False)
    for position, kind in enumerate(table.dtypes):
        if kind.kind == "O":
            table.isetitem(position, table.iloc[:, position].astype(object).map(_as_text))
    table.rename(columns=_as_text).to_csv(path, index=False, lineterminator="\n")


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
