"""`backtests sweep`."""

from typing import Any

from backtests.cli import options as flags
from backtests.cli.console import TerminalProgress, announce, console, plugin_output
from backtests.core.errors import InputError
from backtests.core.settings import checked
from backtests.search.options import SweepOptions
from backtests.store.folders import check_output, new_run_folder

_FIRST = ("params", "where", "samples", "objective", "holdout", "stretch_bars")


@flags.with_flags(dict.fromkeys([*_FIRST, *SweepOptions.__annotations__]), SweepOptions)
def sweep_command(
    strategy: flags.Strategy = None,
    data: flags.Data = None,
    out: flags.Out = None,
    json: flags.Json = False,
    open_page: flags.Open = False,
    **options: Any,
) -> None:
    """Search a strategy's parameters, and test the choice that the past would have made.

    If it is interrupted, the same command resumes it.

    \b
    Examples:
      backtests sweep --strategy sma_cross --ticker MSFT --param fast=5:50:5 --param slow=100,200
      backtests sweep --strategy sma_cross --ticker MSFT --param fast=2:100 --param slow=10:300 \\
        --param stop_loss=none,0.1 --where "fast<slow" --samples 500 --holdout 2016-01-01
    """
    if strategy is None:
        raise InputError("Name a strategy, as in --strategy sma_cross --param fast=5:50:5.")
    settings: Any = checked(options, SweepOptions)
    if out is not None:
        check_output(out)

    from backtests.report.search_terminal import sweep_figures, sweep_verdict
    from backtests.search.sweeping import search_grid

    progress, screen = TerminalProgress(), console()
    with plugin_output(json):
        searched = search_grid(strategy, data, settings, progress)
        if not json:
            screen.print(sweep_figures(searched.result))
        result = searched.judged(progress)
    if settings["quick"]:
        result = result.updated(tuning=searched.measured.with_tuning().tuning)
    if not json:
        screen.print(sweep_verdict(result))
    with progress.task("Writing the report"):
        folder = out or new_run_folder("sweep", result.strategy, *result.data.tickers[:3])
        result.save(folder, open_page or None)
    searched.workers.discard()
    if json:
        print(result.to_json())
    announce(folder, open_page=open_page, quiet=json)
