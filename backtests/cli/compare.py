"""`backtests compare`."""

from typing import Annotated, Any

import typer

from backtests.cli import options as flags
from backtests.cli.console import TerminalProgress, announce, console, plugin_output
from backtests.core.settings import checked
from backtests.store.folders import check_output, new_run_folder

Strategies = Annotated[
    list[str] | None,
    typer.Option(
        "--strategy", metavar="A,B,...", help="Names or files; the five mined models by default."
    ),
]


@flags.with_flags(flags.ALL_FLAGS)
def compare_command(
    strategies: Strategies = None,
    data: flags.Data = None,
    out: flags.Out = None,
    json: flags.Json = False,
    open_page: flags.Open = False,
    **options: Any,
) -> None:
    """Run several strategies on several tickers, and allow for having tried them all.

    A --param goes to every strategy that has it, or to one if written STRATEGY.NAME=VALUE.

    \b
    Examples:
      backtests compare --ticker MSFT
      backtests compare --strategy sma_cross,bias_tree --ticker MSFT,IBM --param sma_cross.fast=10
    """
    settings = checked(options)
    if out is not None:
        check_output(out)

    from backtests.report.search_terminal import (
        comparison_figures,
        comparison_table,
        comparison_verdict,
    )
    from backtests.search.comparing import measure_all

    progress, screen = TerminalProgress(), console()
    with plugin_output(json):
        contest = measure_all(strategies or None, data, settings, progress)
        early = screen.is_terminal and not (json or settings["quick"])
        if early:  # someone is watching, and the luck tests take a while
            screen.print(comparison_figures(contest.comparison))
        comparison = contest.judged(progress)
    if not json:
        screen.print((comparison_table if early else comparison_figures)(comparison))
        screen.print(comparison_verdict(comparison))
    with progress.task("Writing the reports"):
        folder = out or new_run_folder("compare", *comparison.tickers[:3])
        comparison.save(folder, open_page or None, settings["jobs"])
    if json:
        print(comparison.to_json())
    announce(folder, open_page=open_page, quiet=json)
