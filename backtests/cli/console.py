"""The terminal: results on stdout, progress on stderr, and plain text when either is piped."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

from backtests.core.document import Document
from backtests.core.progress import Progress
from backtests.core.text import printable
from backtests.store.folders import PAGE_FILE, json_text
from backtests.workers.job import in_a_worker
from feeds.watching import watcher


class _Pipe(io.FileIO):
    """A reader that has seen enough, such as `head`, must not cost the run."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


class _KeptOpen(io.BufferedWriter):
    """A plugin's own wrapper around it closes it on being dropped."""

    def close(self) -> None:
        self.flush()


def _sturdy(descriptor: int, encoding: str) -> Any:
    pipe = _KeptOpen(_Pipe(descriptor, "w", closefd=False))
    return io.TextIOWrapper(pipe, encoding, "replace", line_buffering=True)


@contextmanager
def own_streams() -> Iterator[None]:
    """For the length of a command. A terminal may lack a ticker's letters."""
    streams: list[Any] = [sys.stdout, sys.stderr]
    for at, stream in enumerate(streams):
        if stream in (sys.__stdout__, sys.__stderr__):
            stream.reconfigure(errors="replace")
            if not (stream.isatty() and sys.platform == "win32"):  # whose console is no file
                streams[at] = _sturdy(stream.fileno(), stream.encoding)
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        try:
            yield
        finally:
            sys.stdout.flush()  # it may be a plugin's own by now


def _console(stream: Any) -> Any:
    """Markup is off, so that users' text stays text."""
    from rich.console import Console

    width = None if stream.isatty() else 100
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


class _SaidOnce(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger(record.name).removeHandler(self)
        if not in_a_worker():  # or each of them would say it
            print(record.getMessage(), file=sys.stderr)


_COMPILING = logging.getLogger("signals.compiled")
_NOTICE = _SaidOnce()


class Terminal(Progress):
    """With `json`, stdout gets that alone, and all that a plugin prints goes to stderr."""

    def __init__(self, json: bool = False) -> None:
        self._bar: Any = None
        self._json, self._out = json, sys.stdout
        watcher.set(partial(self.task, nests=True))
        self.is_watched = sys.stdout.isatty()
        _COMPILING.setLevel(logging.INFO)
        _COMPILING.propagate = False
        _COMPILING.addHandler(_NOTICE)
        if json:
            with suppress(OSError):  # a stream in memory has no descriptor
                if sys.stdout.fileno() == 1:  # for good, as C's buffers are emptied only at exit
                    self._out = _sturdy(os.dup(1), sys.stdout.encoding)
                    os.dup2(2, 1)
            sys.stdout = sys.stderr

    def figures(self, document: Document) -> None:
        self._render(document, "figures")

    def verdict(self, document: Document) -> None:
        self._render(document, "verdict")

    def show(self, document: Document, content: Any = None) -> None:
        """`content` is the same for `json`, if there is no result to be saved."""
        self.figures(document)
        self.verdict(document)
        if self._json and content is not None:
            print(json_text(content), file=self._out)

    def save(self, result: Any, out: Path | None, open_page: bool, report: Any = None) -> None:
        with self.task("Writing the report"):
            folder = result.save(out, open_page or report)
        if self._json:
            print(result.to_json(), file=self._out)
        self.announce(folder / PAGE_FILE, open_page)

    def announce(self, page: Path, open_page: bool) -> None:
        """Say where the files went, and open the page if asked."""
        if not self._json:
            print(printable(f"Report: {page}" if page.exists() else f"Saved in {page.parent}"))
        if open_page:
            import webbrowser

            webbrowser.open(page.resolve().as_uri())

    def _render(self, document: Document, part: str) -> None:
        from backtests.report import terminal

        if not self._json:
            terminal.show(getattr(terminal, part)(document), _console(self._out))

    @contextmanager
    def task(
        self, label: str, total: int | None = None, nests: bool = False
    ) -> Iterator[Callable[[int], None]]:
        """One inside another is drawn only if it `nests`, and then takes the other's place."""
        if (self._bar and not nests) or not sys.stderr.isatty():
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
            *columns, progress.TimeElapsedColumn(), console=_console(sys.stderr), transient=True,
            redirect_stdout=sys.stdout.isatty(), refresh_per_second=5,
        )  # fmt: skip
        outer, self._bar = self._bar, bar
        try:
            if outer:
                outer.stop()
            with bar:
                task = bar.add_task(printable(label), total=total)
                yield lambda steps: bar.advance(task, steps)
        finally:
            self._bar = outer
            if outer:
                outer.start()

    def say(self, message: str) -> None:
        print(printable(message), file=sys.stderr)
