"""The commands, and the exit status that each kind of failure gets."""

import sys
import traceback
from typing import NoReturn

import typer

from backtests.cli import data, plugins
from backtests.cli.interrupts import interruptible
from backtests.cli.next import next_command
from backtests.cli.run import run
from backtests.errors import InputError, LookAheadError
from backtests.text import printable

_PLUGIN_MODULE = re.compile(r"_backtests_plugin|strategies\.(?!core)")

app = typer.Typer(
    help="Would this mined strategy have made money, and is that skill or luck?",
    epilog="Example: backtests run --strategy bias_tree --ticker MSFT",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("run")(run)
app.command("next")(next_command)
app.command("list")(plugins.list_command)
app.command("new")(plugins.new)
app.command("check")(plugins.check_command)
app.add_typer(data.app, name="data")


def run_app(arguments: list[str] | None) -> None:
    try:
        with interruptible():
            app(arguments, prog_name="backtests")
    except InputError as error:
        _leave(2, f"Error: {error}")
    except LookAheadError as error:
        _leave(3, f"Look-ahead: {error}")
    except Exception as error:
        _leave(1, _traceback_from_the_plugin(error))


def _leave(status: int, message: str) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(status)


def _traceback_from_the_plugin(error: Exception) -> str:
    """The frames above a plugin's own are ours, and only hide its mistake."""
    entry = error.__traceback__
    while entry and not _PLUGIN_MODULE.match(entry.tb_frame.f_globals.get("__name__", "")):
        entry = entry.tb_next
    shown = entry or (None if isinstance(error, SyntaxError) else error.__traceback__)
    return "".join(traceback.format_exception(type(error), error, shown)).rstrip()
