"""The terminal: results on stdout, progress on stderr, and plain text when either is piped."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backtests.core.progress import Progress
from backtests.core.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_PIPED_WIDTH = 100


def console(stderr: bool = False) -> "Console":
    """Markup is off, so that users' text stays text. Style with `rich.text.Text`."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPED_WIDTH
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


def plugin_output(json: bool) -> AbstractContextManager[Any]:
    """With --json, what a plugin prints goes to stderr."""
    return redirect_stdout(sys.stderr) if json else nullcontext()


def announce(
    folder: Path, page: str = "report.html", open_page: bool = False, quiet: bool = False
) -> None:
    """Say where the files went, and open the page if asked."""
    has_page = (folder / page).exists()
    if not quiet:
        print(printable(f"Report: {folder / page}" if has_page else f"Saved in {folder}"))
    if open_page and has_page:
        import webbrowser

        webbrowser.open((folder / page).resolve().as_uri())


class _SaidOnce(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from backtests.workers.job import in_a_worker

        logging.getLogger(record.name).removeHandler(self)
        if not in_a_worker():  # or each of them would say it
            print(record.getMessage(), file=sys.stderr)


_COMPILING = logging.getLogger("signals.compiled")
_NOTICE = _SaidOnce()


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._busy = False
        _COMPILING.setLevel(logging.INFO)
        _COMPILING.propagate = False
        _COMPILING.addHandler(_NOTICE)

    @contextmanager
    def task(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        if self._busy or not sys.stderr.isatty():
            yield lambda steps: None
            return
        from rich import progress

        columns = [
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            *([] if total is None else [progress.MofNCompleteColumn()]),
        ]
        bar = progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=console(stderr=True), transient=True,
            redirect_stdout=sys.stdout.isatty(), refresh_per_second=5,
        )  # fmt: skip
        self._busy = True
        try:
            with bar:
                task = bar.add_task(printable(label), total=total)
                yield lambda steps: bar.advance(task, steps)
        finally:
            self._busy = False

    def say(self, message: str) -> None:
        print(printable(message), file=sys.stderr)
