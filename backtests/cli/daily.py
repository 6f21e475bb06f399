"""`backtests next`: tomorrow's orders, for one strategy or all, and the forward test."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from backtests.cli.console import Terminal
from backtests.cli.options import DataFlag, JsonFlag, OpenFlag, StrategyFlag, with_flags
from backtests.core.document import Document
from backtests.core.errors import InputError, failure_of, no_exit
from backtests.core.records import Forecast
from backtests.core.settings import Settings, SignalSettings
from feeds.settings import flag

if TYPE_CHECKING:
    from backtests.daily.basket import Basket
    from backtests.daily.following import Followed

_FOR_ALL = {"end", "offline", "jobs"}


@with_flags([*SignalSettings.model_fields, "sizer", "also_interval", "seed", "jobs"])
def next_orders(
    strategy: StrategyFlag = None,
    data: DataFlag = None,
    past: Annotated[
        Path | None,
        typer.Option("--from", metavar="FOLDER", help="Of a run, sweep or discovery; or a rule."),
    ] = None,
    holdings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A broker's export; or `ticker,shares`, with CASH."),
    ] = None,
    symbol: Annotated[
        list[str] | None,
        typer.Option(metavar="THEIRS=TICKER", help="The broker's name or ISIN for a ticker."),
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the orders for a basket import.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every strategy that you follow.")] = False,
    unfollow: Annotated[
        str | None, typer.Option(metavar="ID|NAME", help="Stop following this one.")
    ] = None,
    score: Annotated[bool, typer.Option("--score", help="The forward test of each.")] = False,
    json: JsonFlag = False,
    open_page: OpenFlag = False,
    **options: Any,
) -> None:
    """Print the orders for the next open, and add them to the journal, which follows the strategy.

    \b
    Examples:
      backtests next --strategy bias_tree --ticker MSFT --param stop_loss=0.08
      backtests next --from runs/my-sweep --holdings positions.csv --csv orders.csv
      backtests next --all
      backtests next --score --open
    """
    if [bool(past or (strategy and not score)), every, score, bool(unfollow)].count(True) != 1:
        raise InputError(
            "Give one of these: --strategy or --from for orders, --all for those of every strategy "
            "that you follow, --score for their forward test, or --unfollow."
        )
    own = {"data": data, "holdings": holdings, "symbol": symbol, **options}
    for name in (name for name in own if every and own[name] and name not in _FOR_ALL):
        raise InputError(f"--all repeats each strategy as it was recorded. Leave out {flag(name)}.")
    screen = Terminal(json)

    from backtests.daily.basket import Basket
    from backtests.daily.following import named
    from backtests.running.origin import recorded_call
    from backtests.store import journal
    from backtests.store.runs import read_tested

    if score:
        return _score(screen, strategy, data, Settings.checked(options).offline, open_page)
    if unfollow:
        stopped = named(_journal(screen), unfollow)
        journal.append(stopped.latest.updated(is_followed=False))
        return screen.say(f"No longer following {stopped.label}. Its record stays.")
    morning = _Morning(screen, Basket(csv) if csv else None)
    if every:
        status = morning.repeat_all(options)
    else:
        tested, status = past and read_tested(past), 0
        if tested:
            strategy, data, options = recorded_call(tested, strategy, data, options)
        morning.order(tested, strategy, data, options, holdings, symbol or ())
    screen.show(Document(""), morning.made if every else morning.made[0])
    if status:
        raise typer.Exit(status)
    return None


class _Morning:
    """The forecasts of one command: shown, journaled and put in its basket."""

    def __init__(self, screen: Terminal, basket: "Basket | None") -> None:
        self._screen, self._basket, self._recorded = screen, basket, _journal(screen)
        self.made: list[Forecast] = []

    def order(
        self, past: Any, strategy: Any, data: Any, options: Any, holdings: Any, symbols: Any
    ) -> None:
        from backtests.daily.following import is_same, require_fills_known, require_own_account
        from backtests.daily.forecast import forecast
        from backtests.report.daily import forecast_document
        from backtests.store import journal

        made = forecast(strategy, data, Settings.checked(options), holdings, symbols, self._screen)
        if any(is_same(other, made) for other in self.made):
            return journal.append(made)  # two commands have come to mean one strategy
        require_own_account(made, self.made)
        verdict, tested = getattr(past, "verdict", "edge"), past and past.origin.source_sha256
        notes = list(made.notes)
        if verdict != "edge":
            notes.append(f"The verdict on its backtest was {verdict.replace('_', ' ')}.")
        if tested and tested != made.origin.source_sha256:
            notes.append("The plugin's source has changed since it was last tested or recorded.")
        for last in (one.account for one in self._recorded if is_same(one.latest, made)):
            require_fills_known(made, last)
            if holdings and last.holdings_file not in (None, made.holdings_file):
                notes.append(f"--all will now start from these holdings, not {last.holdings_file}.")
        self._screen.show(forecast_document(made := made.updated(notes=notes)))
        journal.append(made)
        self.made.append(made)
        return self._basket.add(made) if self._basket else None

    def repeat_all(self, given: dict[str, Any]) -> int:
        """One that fails does not hold up the others, and sets the exit status."""
        from backtests.running.origin import recorded_call

        statuses, say = [0], self._screen.say
        if not (followed := [one for one in self._recorded if one.is_followed]):
            raise InputError(
                "You follow no strategy. `backtests next --strategy S --ticker T` starts."
            )
        for one in followed:
            last, account = one.latest, one.account
            if last.origin.command is None or (account.own_holdings and not account.holdings_file):
                say(f"Passed over {one.label} ({one.id}): only its own script can repeat it.")
                continue
            try:
                with no_exit():
                    call = recorded_call(last, None, None, given)
                    self.order(last, *call, account.holdings_file, account.symbols)
            except Exception as error:
                status, message = failure_of(error)
                say(f"No orders for {one.label} ({one.id}). {message}")
                statuses.append(status)
        return max(statuses)


def _score(
    screen: Terminal, strategy: str | None, data: str | None, offline: bool, open_page: bool
) -> None:
    from backtests.daily.scoring import score
    from backtests.report.daily import score_document
    from backtests.report.html import page
    from backtests.store.journal import journal_path

    recorded, name = _journal(screen), strategy and Path(strategy).stem
    chosen = [one for one in recorded if name in (None, one.id, one.latest.strategy)]
    is_for_all = len({frozenset(one.latest.data.tickers) for one in chosen}) == 1
    with screen.task("Scoring"):
        records = [score(one, len(recorded), data, offline, is_for_all) for one in chosen]
    screen.show(document := score_document(records), [one for own in records for one in own])
    if records:
        try:
            (path := journal_path().with_name("forward-test.html")).write_text(
                page(document), "utf-8"
            )
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Set BACKTESTS_HOME."
            ) from None
        screen.announce(path, open_page)


def _journal(screen: Terminal) -> "list[Followed]":
    from backtests.daily.following import strategies_in
    from backtests.store import journal

    entries, damaged = journal.read()
    if damaged:
        screen.say(f"Passed over {damaged} damaged lines of {journal.journal_path()}.")
    return strategies_in(entries)
