"""Whatever a plugin or a pipe does to the streams, the run is saved and its output is whole."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import in_new_process

RUN = ["-m", "backtests.run", "--ticker", "MSFT", "--quick", "--engine", "compiled", "--strategy"]
PLUGIN = """
import os, sys
from signals import Signal

class Loud(Signal):
    def generate(self, bars):
        {}
        return bars.close.diff(20) > 0
"""


def plugin(line):
    Path("loud.py").write_text(PLUGIN.format(line))
    return "loud.py"


def test_a_reader_that_leaves_early_does_not_lose_the_run():
    command = [sys.executable, *RUN, "sma_cross"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 0 and len(list(Path("runs").glob("*/result.json"))) == 1


def test_json_is_alone_on_stdout_whatever_the_plugin_writes():
    line = "sys.stdout.write('a'); sys.stdout.flush(); os.write(1, b'b'); os.system('echo c')"
    ran = in_new_process(*RUN, plugin(line), "--json")
    assert json.loads(ran.stdout)["kind"] == "run" and "abc" in ran.stderr


def test_a_plugin_may_use_the_whole_of_stdout_in_the_luck_test_too(cli):
    line = "sys.stdout.writelines('a'); sys.stdout.flush(); sys.stdout.isatty()"
    outcome = cli("compare", "--strategy", plugin(line), "--ticker", "MSFT", "--reruns", 19)
    assert outcome.status == 0
    (cell,) = json.loads(next(Path("runs").glob("*/result.json")).read_text())["cells"]
    assert cell["luck"]["reruns"] and not cell["luck"]["failures"]


@pytest.mark.parametrize("status", [0, 3])
def test_a_plugin_that_exits_has_failed(cli, status):
    name, flags = plugin(f"sys.exit({status})"), ("--ticker", "MSFT", "--quick")
    outcome = cli("run", "--strategy", name, *flags)
    assert outcome.status == 1 and "sys.exit" in outcome.err
    compared = cli("compare", "--strategy", f"{name},sma_cross", *flags, "--json")
    assert [bool(cell["folder"]) for cell in json.loads(compared.out)["cells"]] == [False, True]


def test_changing_the_bars_through_numpy_is_not_called_look_ahead(cli):
    name = plugin("close = bars.close.to_numpy(); close.flags.writeable = True; close[1:] *= 1.5")
    assert cli("run", "--strategy", name, "--ticker", "MSFT", "--quick").status != 3


def test_a_plugin_may_wrap_stdout_anew():
    name = plugin("pass")
    Path(name).write_text(
        Path(name).read_text() + "import io\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer)\n"
    )
    ran = in_new_process(*RUN, name)
    assert ran.returncode == 0 and "Saved in" in ran.stdout


@pytest.mark.parametrize("command", [["run"], ["sweep", "--param", "size=0.5,1"]])
def test_a_plugins_stop_iteration_is_an_error(cli, command):
    name = plugin("next(day for day in bars.index if bars.close.iloc[0] < 50)")
    outcome = cli(*command, "--strategy", name, "--ticker", "MSFT,IBM", "--quick")
    assert outcome.status == 1 and "StopIteration" in outcome.err
