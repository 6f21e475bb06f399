"""`backtests run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from backtests.cli import options as flags
from backtests.cli.console import TerminalProgress, announce, console, plugin_output
from backtests.core.errors import InputError
from backtests.core.settings import checked
from backtests.store.folders import check_output, new_run_folder

From = Annotated[
    Path | None, typer.Option("--from", metavar="RUN_FOLDER", help="Take the settings of this run.")
]


@flags.with_flags(flags.ALL_FLAGS)
def run(
    strategy: flags.Strategy = None,
    data: flags.Data = None,
    past_run: From = None,
    out: flags.Out = None,
    json: flags.Json = False,
    open_page: flags.Open = False,
    **options: Any,
) -> None:
    """Backtest one strategy, and test whether its result is skill or luck.

    Example: backtests run --strategy bias_tree --ticker MSFT
    """
    if strategy is None and past_run is None:
        raise InputError(
            "Name a strategy, as in --strategy bias_tree. `backtests list` shows them."
        )
    checked(options)
    if out is not None:
        check_output(out)

    from backtests.report import terminal
    from backtests.running.measuring import measure
    from backtests.running.origin import differences, read_record, recorded_call

    past, progress = None if past_run is None else read_record(past_run), TerminalProgress()
    if past is not None:
        strategy, data, options = recorded_call(past, strategy, data, options, same_dates=True)
    screen = console()
    with plugin_output(json):
        measured = measure(strategy, data, checked(options), progress)
    if not json:
        screen.print(terminal.figures(measured.result))
    with measured.sheet_meanwhile() as sheet:
        with plugin_output(json):
            result = (
                measured.with_tuning() if measured.options["quick"] else measured.judged(progress)
            )
        if not json:
            screen.print(terminal.verdict(result))
        with progress.task("Drawing the tear sheet"):
            result = result.updated(sheet=sheet())
    if past is not None:
        changes = "; ".join(differences(past, result))
        progress.say(
            f"Not the same as {past_run}: {changes}." if changes else f"Same as {past_run}."
        )
    tickers = result.data.tickers
    subject = tickers if len(tickers) <= 3 else [f"{len(tickers)}-tickers"]
    with progress.task("Writing the report"):
        folder = result.save(out or new_run_folder(result.strategy, *subject), open_page or None)
    if json:
        print(result.to_json())
    announce(folder, open_page=open_page, quiet=json)
