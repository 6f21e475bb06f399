"""The commands, and the exit status that each kind of failure gets."""

import atexit
import gc
import logging
import sys

import typer

from backtests.cli import commands, daily, data, plugins
from backtests.cli.console import own_streams
from backtests.cli.interrupts import interruptible
from backtests.core.errors import failure_of
from backtests.core.text import printable
from backtests.store import tries

app = typer.Typer(
    help="Would this mined strategy have made money, and is that skill or luck?",
    epilog="Example: backtests run --strategy bias_tree --ticker MSFT",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name in ("run", "compare", "sweep", "discover", "runs", "mine"):
    app.command()(getattr(commands, name))
app.command("next")(daily.next_orders)
app.command("list")(plugins.list_command)
app.command("new")(plugins.new)
app.command("check")(plugins.check_command)
app.add_typer(data.app, name="data")


def run_app(arguments: list[str] | None) -> None:
    # Imports make many objects and no garbage: collecting as they load, and at exit, is slow.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it reports on its own caches
    tries.forget()  # a command counts what ./runs holds, even when a program calls it
    try:
        with interruptible(), own_streams():
            app(arguments, prog_name="backtests")
    except Exception as error:
        status, message = failure_of(error)
        print(printable(message), file=sys.stderr)
        sys.exit(status)
