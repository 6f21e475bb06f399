"""`backtests runs`."""

from pathlib import Path
from typing import Annotated

import typer

from backtests.cli.console import announce, console
from backtests.core.errors import InputError
from backtests.core.text import counted, printable
from backtests.store.folders import RUNS_FOLDER, json_text

_PAGE = "past-runs.html"


def runs_command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to look.")] = RUNS_FOLDER,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this strategy.")
    ] = None,
    ticker: Annotated[str | None, typer.Option(metavar="T", help="Only this ticker.")] = None,
    last: Annotated[int, typer.Option(metavar="N", min=1, help="How many to print.")] = 30,
    json: Annotated[bool, typer.Option("--json", help="Print them all as JSON.")] = False,
    html: Annotated[
        bool, typer.Option("--html", help=f"Write them all to FOLDER/{_PAGE}.")
    ] = False,
    open_page: Annotated[bool, typer.Option("--open", help="Write that page and open it.")] = False,
) -> None:
    """List past runs, sweeps and comparisons, newest first.

    Example: backtests runs --ticker MSFT
    """
    from backtests.store.runs import list_runs

    if folder != RUNS_FOLDER and not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Leave it out to look in ./runs.")
    runs = list_runs(folder, strategy, ticker)
    if json:
        print(json_text(runs))
    elif not runs:
        which = "such runs" if strategy or ticker else "runs yet"
        print(
            printable(
                f"{folder} holds no {which}. Try: backtests run --strategy bias_tree --ticker MSFT"
            )
        )
    else:
        from backtests.report.search_terminal import past_runs_table

        console().print(past_runs_table(runs[:last], folder))
        more = f" The {last} newest are shown; see --last." if len(runs) > last else ""
        print(printable(f"{counted(len(runs), 'run')} in {folder}.{more}"))
        print(printable(f"To repeat a single run: backtests run --from {folder / 'FOLDER'}"))
    if runs and (html or open_page):
        from backtests.report.search_pages import runs_page

        try:
            (folder / _PAGE).write_text(runs_page(runs, folder), "utf-8")
        except OSError as error:
            raise InputError(f"Cannot write in {folder}: {error.strerror}. Use --json.") from None
        announce(folder, _PAGE, open_page, quiet=json)
