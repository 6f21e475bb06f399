"""Real signals to real commands."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from feeds.simulator import simulate_bars

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals a process group")

PLUGIN = """
import os, time
from pathlib import Path
from backtests.workers import in_a_worker
from signals import Signal

def pause():
    Path("paused").touch()
    time.sleep(120)

class Echo(Signal):
    stage: str = ""

    def generate(self, bars):
        if self.stage == "luck test":
            pause() if in_a_worker() else time.sleep(0.02)
        return bars.close.diff() > 0
"""
SLOW_DISK = """
from backtests.store import folders
folders.write_csv = lambda *given, **options: pause()
"""
PRELUDE = """
import time
from pathlib import Path
from backtests.cli.interrupts import interruptible

def pause(seconds=120):
    Path("paused").touch()
    time.sleep(seconds)
"""


def interrupted(arguments, number, group=True, ready=lambda process: Path("paused").exists()):
    """The exit status and stderr, once no process that the command started is left."""
    process = psutil.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts a background job with Ctrl-C ignored, which its children inherit.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        deadline = time.monotonic() + 100
        while not ready(process):
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.005)
        (os.killpg if group else os.kill)(process.pid, number)
        _, said = process.communicate(timeout=60)  # the pipe closes when the last worker ends
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    lines = [line for line in said.splitlines() if not line.startswith("Compiling")]
    return process.returncode, "\n".join(lines)


def run_command(plugin, *flags):
    Path("echo.py").write_text(plugin)
    simulate_bars(300, seed=1).to_csv("prices.csv")
    return ["-m", "backtests.run", "--strategy", "echo.py", "--data", "prices.csv", *flags]


@pytest.mark.parametrize(("number", "group"), [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_during_the_luck_test(number, group):
    command = run_command(PLUGIN, "--param", "stage=luck test", "--jobs", "2")
    assert interrupted(command, number, group) == (128 + number, "")
    assert not Path("runs").exists()


def test_while_writing_an_earlier_run_is_kept():
    Path("runs/out").mkdir(parents=True)
    Path("runs/out/.files").write_text('["result.json"]')
    Path("runs/out/result.json").write_text("earlier")
    command = run_command(PLUGIN + SLOW_DISK, "--quick", "--out", "runs/out")
    assert interrupted(command, signal.SIGTERM) == (143, "")
    assert [path.name for path in Path("runs").iterdir()] == ["out"]
    assert Path("runs/out/result.json").read_text() == "earlier"


def test_while_fresh_workers_start():
    script = PRELUDE + (
        "from backtests.workers import Workers, local\n"
        "local.start_methods = lambda: ['spawn']\n"
        "with interruptible(): list(Workers(2).map(pause, [120, 120], slow=True))"
    )

    def a_worker_is_importing(process):
        with suppress(psutil.Error):
            workers = [one for one in process.children() if "spawn_main" in str(one.cmdline())]
            return any(sum(worker.cpu_times()[:2]) > 0.03 for worker in workers)

    assert interrupted(["-c", script], signal.SIGINT, ready=a_worker_is_importing) == (130, "")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a tracker reports the leftovers")
def test_workers_end_when_their_parent_is_killed_outright():
    script = PRELUDE + (
        "from backtests.workers import Workers\nlist(Workers(2).map(pause, [120, 120], slow=True))"
    )
    assert interrupted(["-c", script], signal.SIGKILL, group=False) == (-9, "")


@pytest.mark.parametrize(
    "library",
    [
        "try: pause()\nexcept: pass",
        "try: pause()\nexcept BaseException: raise ImportError('initialization failed')",
        "type('Finalised', (), {'__del__': lambda self: pause()})()",
    ],
)
def test_a_library_cannot_swallow_or_disguise_it(library):
    script = PRELUDE + f"with interruptible():\n    exec({library!r})\n    time.sleep(120)"
    assert interrupted(["-c", script], signal.SIGINT) == (130, "")


def test_it_is_not_taken_for_a_plugins_error_or_exit():
    library = "try: pause()\nexcept (Exception, SystemExit): Path('caught').touch()"
    script = PRELUDE + f"with interruptible(): exec({library!r})"
    assert interrupted(["-c", script], signal.SIGTERM) == (143, "")
    assert not Path("caught").exists()


def test_a_second_ctrl_c_lets_the_clean_up_finish():
    script = PRELUDE + (
        "import signal\n"
        "with interruptible():\n"
        "    try: signal.raise_signal(signal.SIGINT)\n"
        "    finally: pause(1); Path('cleaned').touch()"
    )
    assert interrupted(["-c", script], signal.SIGINT) == (130, "")
    assert Path("cleaned").exists()
