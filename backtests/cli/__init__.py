"""The command line. Nothing heavy is imported until a command runs."""

import sys


def main(arguments: list[str] | None = None) -> None:
    try:
        from backtests.cli.app import run_app
    except KeyboardInterrupt:
        sys.exit(130)

    run_app(arguments)
