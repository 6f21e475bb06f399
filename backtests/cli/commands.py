"""The commands that make, repeat and list runs."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from backtests.cli.console import Terminal
from backtests.cli.options import (
    READING_FLAGS,
    DataFlag,
    FromFlag,
    JsonFlag,
    OpenFlag,
    OutFlag,
    StrategyFlag,
    with_flags,
)  # fmt: skip
from backtests.core.errors import InputError
from backtests.core.settings import DiscoverySettings, Settings, SweepSettings
from backtests.store.folders import RUNS_FOLDER, check_output
from backtests.store.runs import list_runs, read_record
from backtests.studies.catalogue import STUDIES, find_study
from backtests.workers import Workers


@with_flags()
def run(
    strategy: StrategyFlag = None,
    data: DataFlag = None,
    past_run: FromFlag = None,
    out: OutFlag = None,
    json: JsonFlag = False,
    open_page: OpenFlag = False,
    **options: Any,
) -> None:
    """Backtest one strategy, and test whether its result is skill or luck.

    Example: backtests run --strategy bias_tree --ticker MSFT
    """
    if strategy is None and past_run is None:
        raise InputError(
            "Name a strategy, as in --strategy bias_tree. `backtests list` shows them."
        )
    typed = Settings.checked(options)
    check_output(out)

    from backtests.report.tear_sheet import curves_of, load_libraries, tear_sheet

    past, screen = past_run and read_record(past_run), Terminal(json)
    is_quick = typed.quick or bool(past and past.origin.options.get("quick"))
    # The tear sheet needs no verdict, so another core draws it during the luck test.
    with Workers(1 if is_quick else typed.jobs).standing_by(load_libraries) as start:
        from backtests.api.results import Result
        from backtests.running.measuring import measure
        from backtests.running.origin import differences, recorded_call

        if past:
            strategy, data, options = recorded_call(past, strategy, data, options, same_dates=True)
        measured = measure(strategy, data, Settings.checked(options), screen)
        sheet = start(partial(tear_sheet, curves_of(measured.result)))
        screen.figures(Result.of(measured.result).document())
        result = Result.of(measured.judged(screen))
        screen.verdict(result.document())
        with screen.task("Drawing the tear sheet"):
            result = result.updated(sheet=None if measured.settings.quick else sheet())
    if past:
        changes = "; ".join(differences(past, result))
        screen.say(f"Not the same as {past_run}: {changes}." if changes else f"Same as {past_run}.")
    screen.save(result, out, open_page)


@with_flags(kind=SweepSettings)
def sweep(
    strategy: StrategyFlag = None,
    data: DataFlag = None,
    out: OutFlag = None,
    json: JsonFlag = False,
    open_page: OpenFlag = False,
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
    settings = SweepSettings.checked(options)
    check_output(out)

    from backtests.api.results import SweepResult
    from backtests.search.sweeping import measure_sweep

    measured = measure_sweep(strategy, data, settings, screen := Terminal(json))
    screen.figures(SweepResult.of(measured.result).document())
    result = SweepResult.of(measured.judged(screen))
    screen.verdict(result.document())
    screen.save(result, out, open_page)
    measured.workers.discard()


@with_flags(kind=DiscoverySettings)
def discover(
    data: DataFlag = None,
    out: OutFlag = None,
    json: JsonFlag = False,
    open_page: OpenFlag = False,
    **options: Any,
) -> None:
    """Search millions of rules, and keep only what luck cannot explain.

    If it is interrupted, the same command resumes it.

    \b
    Examples:
      backtests discover --ticker MSFT
      backtests discover --data prices/ --members members.csv --features mine.py --depth 2
    """
    settings = DiscoverySettings.checked(options)
    check_output(out)

    from backtests.api.results import Discovery
    from backtests.search.discovery.discovering import discover_rules

    record, workers = discover_rules(data, settings, screen := Terminal(json))
    screen.show((result := Discovery.of(record)).document())
    screen.save(result, out, open_page)
    workers.discard()


@with_flags()
def compare(
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B,...", help="Names or files; the mined models and logistic by default."
        ),
    ] = None,
    data: DataFlag = None,
    out: OutFlag = None,
    json: JsonFlag = False,
    open_page: OpenFlag = False,
    **options: Any,
) -> None:
    """Run several strategies on several tickers, and allow for having tried them all.

    A --param goes to every strategy that has it, or to one if written STRATEGY.NAME=VALUE.

    \b
    Examples:
      backtests compare --ticker MSFT
      backtests compare --strategy sma_cross,bias_tree --ticker MSFT,IBM --param sma_cross.fast=10
    """
    settings = Settings.checked(options)
    check_output(out)

    from backtests.api.results import Comparison
    from backtests.search.comparing import measure_comparison

    measured = measure_comparison(strategy or None, data, settings, screen := Terminal(json))
    if screen.is_watched and not settings.quick:  # the luck tests take a while
        screen.figures(Comparison.of(measured.result).document())
    result = Comparison.of(measured.judged(screen))
    screen.show(result.document())
    screen.save(result, out, open_page)


@with_flags([*READING_FLAGS, "params", "seed", "quick"])
def mine(
    study: Annotated[
        str | None, typer.Argument(metavar="STUDY", help=f"One of {', '.join(STUDIES)}.")
    ] = None,
    data: DataFlag = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of tickers and their sectors.")
    ] = None,
    listing: Annotated[
        bool, typer.Option("--list", help="Show the studies, or one study's parameters.")
    ] = False,
    allow_suspects: Annotated[
        bool, typer.Option("--allow-suspects", help="Keep tickers with suspect prices.")
    ] = False,
    out: OutFlag = None,
    json: JsonFlag = False,
    open_page: OpenFlag = False,
    **options: Any,
) -> None:
    """Find structure across stocks and series, and test it against chance.

    Here --start cuts the data, and --param sets a parameter of the study.

    \b
    Examples:
      backtests mine volatility --ticker MSFT
      backtests mine clusters --data prices.csv --labels sectors.csv
      backtests mine graph --data prices/ --param threshold=0.6
      backtests mine classify --list
    """
    if study is None and not listing:
        raise InputError(
            "To find rules that could be traded, use `backtests discover --ticker MSFT`. To study "
            f"the data, name one of: {', '.join(STUDIES)}. `backtests mine --list` says more."
        )
    chosen, screen = study and find_study(study), Terminal(json)

    from backtests.api.results import StudyResult
    from backtests.report.study import catalogue_document
    from strategies.core.plugins.parameters import parse_assignments

    if listing or not chosen:
        return Terminal().show(catalogue_document(chosen or None))
    check_output(out)
    params, quick = parse_assignments(options.pop("params", ())), options.pop("quick", False)
    with screen.task(f"Mining {chosen.name}"):
        found = chosen(data, labels=labels, params=params, allow_suspects=allow_suspects, **options)
    result = StudyResult.of(found)
    screen.show(result.document())
    return screen.save(result, out, open_page, report=not quick)


def runs(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to look.")] = RUNS_FOLDER,
    strategy: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one.")] = None,
    ticker: Annotated[str | None, typer.Option(metavar="T", help="Only this ticker.")] = None,
    last: Annotated[int, typer.Option(metavar="N", min=1, help="How many to print.")] = 30,
    html: Annotated[bool, typer.Option("--html", help="Write FOLDER/past-runs.html.")] = False,
    json: JsonFlag = False,
    open_page: OpenFlag = False,
) -> None:
    """List past runs, sweeps, comparisons, discoveries and studies, newest first.

    Example: backtests runs --ticker MSFT
    """
    from backtests.report.html import page
    from backtests.report.listings import runs_document

    if folder != RUNS_FOLDER and not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Leave it out to look in ./runs.")
    found, screen = list_runs(folder, strategy, ticker), Terminal(json)
    screen.show(document := runs_document(found, folder, last), found)
    if found and (html or open_page):
        try:
            (path := folder / "past-runs.html").write_text(page(document), "utf-8")
        except OSError as error:
            raise InputError(f"Cannot write in {folder}: {error.strerror}. Use --json.") from None
        screen.announce(path, open_page)
