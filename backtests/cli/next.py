"""`backtests next`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from backtests.cli import options as flags
from backtests.cli.console import TerminalProgress, console, plugin_output
from backtests.cli.run import From
from backtests.core.errors import InputError
from backtests.core.settings import checked
from backtests.store.folders import json_text

Holdings = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="What you hold: `ticker,shares`, with a row for CASH."),
]
Score = Annotated[bool, typer.Option("--score", help="Set past forecasts against what happened.")]


@flags.with_flags([*flags.DATA_FLAGS, *flags.COST_FLAGS, "params", "sizer", "seed"])
def next_command(
    strategy: flags.Strategy = None,
    data: flags.Data = None,
    past_run: From = None,
    holdings: Holdings = None,
    score: Score = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **options: Any,
) -> None:
    """Print the orders for the next open, and add them to the journal.

    Example: backtests next --strategy bias_tree --ticker MSFT --param stop_loss=0.08
    """
    if not (strategy or past_run or score):
        raise InputError("Give --strategy or --from for orders, or --score to judge past ones.")

    from backtests.daily import journal
    from backtests.daily.forecast import forecast
    from backtests.report import forecasts
    from backtests.report.terminal import Trimmed
    from backtests.running.origin import read_record, recorded_call

    progress = TerminalProgress()
    if score:
        entries, damaged = journal.read()
        if damaged:
            progress.say(f"Passed over {damaged} damaged lines of {journal.journal_path()}.")
        name = strategy and Path(strategy).stem
        entries = [entry for entry in entries if name in (None, entry.strategy)]
        scores = journal.score(entries, data, checked(options)["offline"])
        print(json_text(scores)) if json else console().print(
            Trimmed(forecasts.score_table(scores))
        )
        return
    past = None if past_run is None else read_record(past_run)
    if past is not None:
        strategy, data, options = recorded_call(past, strategy, data, options)
    with plugin_output(json):
        made = forecast(strategy, data, holdings, checked(options), progress)
    print(json_text(made)) if json else console().print(Trimmed(forecasts.order_table(made)))
    if past is not None and past.origin.source_sha256 != made.origin.source_sha256:
        progress.say(f"The plugin's source has changed since {past_run}, which tested another.")
    journal.append(made)
