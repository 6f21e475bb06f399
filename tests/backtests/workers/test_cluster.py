"""Against a real scheduler and two workers on loopback, which cannot see the plugin's folder."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest

import backtests
from backtests import InputError, backtest
from backtests.store import tries
from backtests.workers import Workers
from feeds.simulator import simulate_bars, simulate_market

distributed = pytest.importorskip("distributed")

from backtests.workers import cluster as cluster_module  # noqa: E402

pytestmark = pytest.mark.usefixtures("few_random_purchases")

PLUGIN = """
import os
from pathlib import Path
from signals import Signal

class Echo(Signal):
    days: int = 1

    def generate(self, bars):
        from cluster_neighbours.rules import rising

        Path(f"ran-in-{os.getpid()}").touch()
        return rising(bars.close, self.days)
"""
RULE = "def rising(close, days):\n    return close.diff(days) > 0\n"
BARS = simulate_bars(400, seed=2, pattern="momentum", strength=0.3)


@contextmanager
def dask(*arguments, folder):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    with (folder / "log").open("w") as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


@contextmanager
def scheduler(folder):
    with dask("scheduler", "--port", "0", "--scheduler-file", "it.json", folder=folder) as process:
        deadline = time.monotonic() + 60
        while True:
            with suppress(OSError, ValueError):
                address = json.loads((folder / "it.json").read_text())["address"]
                break
            assert time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.05)
        yield address, process


def wait_for_two_workers(address):
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def started(nodes):
    with (
        scheduler(nodes / "scheduler") as (address, _),
        dask("worker", address, "--nthreads", "1", folder=nodes / "first"),
        dask("worker", address, "--nthreads", "2", folder=nodes / "second"),
    ):
        yield address


@pytest.fixture
def address(started, nodes):
    wait_for_two_workers(started)
    for path in nodes.glob("*/ran-in-*"):
        path.unlink()
    return started


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "mine" / "cluster_neighbours").mkdir(parents=True)
    (tmp_path / "mine" / "cluster_neighbours" / "rules.py").write_text(RULE)
    (tmp_path / "mine" / "echo.py").write_text(PLUGIN)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path / "mine" / "echo.py"
    for name in ("cluster_neighbours", "cluster_neighbours.rules"):
        sys.modules.pop(name, None)


def busy_workers(nodes):
    return {path.parent.name for path in nodes.glob("*/ran-in-*")}


def test_the_luck_test_equals_the_local_one_without_the_files(address, plugin, nodes, monkeypatch):
    local = backtest(plugin, BARS, jobs=1, reruns=99).luck
    real_pack = cluster_module.pack

    def pack_and_delete(job):  # on loopback the workers could otherwise read them
        parcel = real_pack(job)
        shutil.rmtree(plugin.parent)
        return parcel

    monkeypatch.setattr(cluster_module, "pack", pack_and_delete)
    assert backtest(plugin, BARS, scheduler=address, reruns=99).luck == local
    assert local.reruns == 99 and not local.failures
    assert busy_workers(nodes) == {"first", "second"}


def test_workers_forget_a_neighbour_that_was_edited(address, plugin):
    before = backtest(plugin, BARS, scheduler=address, reruns=19).luck
    (plugin.parent / "cluster_neighbours" / "rules.py").write_text(RULE.replace(">", "<="))
    del sys.modules["cluster_neighbours.rules"]
    after = backtest(plugin, BARS, scheduler=address, reruns=19).luck
    assert after == backtest(plugin, BARS, jobs=1, reruns=19).luck
    assert after.rerun_statistics[0] != before.rerun_statistics[0]


def test_a_sweep_equals_the_local_one(address, plugin, nodes):
    options = {"params": {"days": "1:4:1"}, "reruns": 19, "stretch_bars": 100}
    local = backtests.sweep(plugin, BARS, jobs=1, **options)
    remote = backtests.sweep(plugin, BARS, scheduler=address, **options)
    pd.testing.assert_frame_equal(remote.table, local.table, check_exact=True)
    assert (remote.luck, remote.metrics) == (local.luck, local.metrics)
    assert local.luck.reruns and busy_workers(nodes)


def test_a_comparison_equals_the_local_one(address, plugin, nodes):
    strategies = [plugin, "sma_cross"]
    local = backtests.compare(strategies, BARS, jobs=1, reruns=19)
    remote = backtests.compare(strategies, BARS, scheduler=address, reruns=19)
    pd.testing.assert_frame_equal(remote.table, local.table, check_exact=True)
    assert [cell.error for cell in remote.cells] == [None, None] and busy_workers(nodes)


STOCKS = simulate_market(330, 4, seed=3, pattern="momentum", strength=0.3)
WORKS = {
    "luck test": partial(backtest, "sma_cross", BARS, params={"fast": 1, "slow": 3}),
    "sweep": partial(
        backtests.sweep, "sma_cross", BARS, params={"fast": "1:4", "slow": "5,8"}, stretch_bars=100
    ),
    "pooled": partial(backtest, "logistic", STOCKS, params={"pooled": True, "refit_bars": 40}),
    "discover": partial(backtests.discover, simulate_bars(900, seed=2), depth=1),
}


@pytest.mark.parametrize("work", WORKS)
def test_one_core_two_and_a_cluster_that_loses_a_worker_agree(work, address, nodes):
    class Fuse(distributed.WorkerPlugin):
        name = "fuse"

        def transition(self, key, start, finish, **details):
            if finish == "executing" and os.path.exists("fuse"):  # noqa: PTH110
                os.rename("fuse", "blown")  # noqa: PTH104
                os.kill(os.getpid(), 9)

    def answer(**where):
        tries.forget()
        return WORKS[work](reruns=19, **where).to_json()

    (fuse := nodes / "first" / "fuse").touch()
    with distributed.Client(address, set_as_default=False) as client:
        client.register_plugin(Fuse())
        remote = answer(scheduler=address)
        client.unregister_worker_plugin("fuse")
    assert not fuse.exists()
    assert remote == answer(jobs=1) == answer(jobs=2)


def test_an_early_stop_leaves_nothing_on_the_cluster(address):
    workers = Workers(scheduler=address)
    assert workers.count == 2
    with closing(workers.map(lambda item: (item, os.getpid()), range(100_000))) as outcomes:
        item, pid = next(outcomes)
    assert item == 0 and pid != os.getpid()
    with distributed.Client(address, set_as_default=False) as client:
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if "backtests" in name]


def test_an_exit_arrives_in_its_turn(address):
    outcomes = Workers(scheduler=address).map(lambda item: item and sys.exit(item), [0, 7, 8])
    assert next(outcomes) == 0
    with pytest.raises(SystemExit, match="7"):
        next(outcomes)


def test_a_library_that_the_workers_lack_is_named(address, tmp_path, monkeypatch):
    (tmp_path / "only_installed_here.py").write_text("def double(n):\n    return 2 * n\n")
    monkeypatch.syspath_prepend(tmp_path)

    def double(number):
        with suppress(ImportError):  # as the luck test does with a rerun's errors
            from only_installed_here import double

            return double(number)

    assert double(1) == 2
    with pytest.raises(InputError, match=r"cannot load.*only_installed_here"):
        list(Workers(scheduler=address).map(double, range(3)))


def test_a_task_that_cannot_be_sent_is_refused(address):
    numbers = (number for number in range(3))
    with pytest.raises(InputError, match="cannot be sent"):
        list(Workers(scheduler=address).map(lambda item: next(numbers), range(3)))


def test_workers_with_another_version_are_refused(address, monkeypatch):
    here = os.getpid()
    monkeypatch.setattr(cluster_module, "version", lambda name: "2" if os.getpid() == here else "1")
    with pytest.raises(InputError, match="has 1 of mined-backtests, and this is 2"):
        Workers(scheduler=address)


def test_a_task_that_kills_every_worker_is_an_error(address):
    with distributed.Client(address, set_as_default=False) as client:
        client.run_on_scheduler(
            lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0)
        )
    with pytest.raises(InputError, match="killed"):
        list(Workers(scheduler=address).map(lambda item: os._exit(9), [0]))


def test_a_cluster_without_workers_and_a_scheduler_that_dies(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(cluster_module, "_DESERTED_SECONDS", 1)
    with scheduler(tmp_path / "scheduler") as (address, process):
        with pytest.raises(InputError, match=f"no workers.*dask worker {address}"):
            backtest("buy_and_hold", "no-such-file.csv", scheduler=address, quick=True)

        monkeypatch.setattr(cluster_module, "cluster_size", lambda address: 1)
        with pytest.raises(InputError, match="has had no workers"):
            list(Workers(scheduler=address).map(abs, range(9)))

        monkeypatch.setattr(cluster_module, "_DESERTED_SECONDS", 60)
        pid = process.pid
        with (
            subprocess.Popen(
                [sys.executable, "-c", f"import os,time;time.sleep(2);os.kill({pid},9)"]
            ),
            pytest.raises(InputError, match=r"went away|Cannot reach"),
        ):
            list(Workers(scheduler=address).map(abs, range(9)))
    assert capfd.readouterr().err == ""


def test_an_unreachable_scheduler_is_refused_before_anything_else():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        command = ["-m", "backtests.run", "--strategy", "sma_cross", "--ticker", "MSFT", "--quick"]
        done = subprocess.run(
            [sys.executable, *command, "--scheduler", address], capture_output=True, text=True
        )
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"Error: Cannot reach a Dask scheduler at '{address}'")
    assert done.stderr.count("\n") == 1 and not Path("runs").exists()


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:port", "nonsense://127.0.0.1:1"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="tcp://HOST:8786"):
        Workers(scheduler=address)


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "backtests.workers.cluster")
    with pytest.raises(InputError, match=r"mined-backtests\[cluster\]"):
        Workers(scheduler="127.0.0.1:1")
