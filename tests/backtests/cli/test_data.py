from pathlib import Path

import pytest
from typer.testing import CliRunner

from backtests.cli.data import app
from feeds import InputError

GERMAN = """Datum;Eröffnung;Hoch;Tief;Schluss;Stück
15.01.2024;50,5;51;50;50,75;2.000
12.01.2024;101;102,5;100;101,5;1.000
11.01.2024;null;null;null;null;null
"""


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_show_says_how_a_file_was_understood_and_notes_suspects():
    Path("sap.csv").write_text(GERMAN, encoding="utf-8")
    shown = run("show", "sap.csv").stdout
    for fact in ("semicolons", "decimal comma", "%d.%m.%Y, newest first", "close = Schluss"):
        assert fact in shown
    assert "Dropped 1 row with no close" in shown
    assert "2024-01-15 -50% (like a 2-for-1 split)" in shown


def test_csv_is_the_cleaned_bars_alone():
    Path("sap.csv").write_text(GERMAN, encoding="utf-8")
    result = run("show", "sap.csv", "--csv", "--split", "2024-01-15=2")
    assert result.stdout == (
        "date,open,high,low,close,volume\n"
        "2024-01-12,50.5,51.25,50.0,50.75,2000.0\n"
        "2024-01-15,50.5,51.0,50.0,50.75,2000.0\n"
    )
    assert "Adjusted for 1 split" in result.stderr


def test_names_stay_text():
    Path("long.csv").write_text("date,ticker,close\n2024-01-12,=1+1,5\n2024-01-12,[b]\x1b[2J,6\n")
    assert ",'=1+1\n" in run("show", "long.csv", "--csv").stdout
    shown = run("show", "long.csv").stdout
    assert "[B] [2J" in shown and "\x1b" not in shown


def test_a_table_that_is_not_prices_is_shown_as_it_is():
    Path("sectors.csv").write_text("Symbol,Sector\nMMM,Industrials\nABT,Health Care\n")
    assert "not of prices" in run("show", "sectors.csv").stdout
    assert run("show", "sectors.csv", "--csv").stdout == Path("sectors.csv").read_text()


def test_show_takes_a_ticker_and_dates():
    rows = run("show", "msft", "--csv", "--start", "2013-02-28").stdout.splitlines()
    assert [row[:10] for row in rows[1:]] == ["2013-02-28", "2013-03-01"]


def test_list_without_a_cache_shows_the_sample():
    assert "MSFT       3,270 daily bars, 2000-03-01 to 2013-03-01" in run("list").stdout


def test_download_respects_offline():
    with pytest.raises(InputError, match="BACKTESTS_OFFLINE is set"):
        run("download", "MSFT")


@pytest.mark.parametrize("command", [(), ("download",), ("list",), ("show",)])
def test_help_has_an_example(command):
    assert "Example: backtests data" in run(*command, "--help").stdout
