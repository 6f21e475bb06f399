import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from backtests import InputError, backtest
from backtests.workers import Workers, local
from feeds.simulator import simulate_bars

HERE = os.getpid()
forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")


@pytest.fixture
def without_fork(monkeypatch):
    monkeypatch.setattr(local, "start_methods", lambda: ["spawn"])


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(psutil.Process().children())
    yield
    left = set(psutil.Process().children()) - before
    assert not [child for child in left if "resource_tracker" not in " ".join(child.cmdline())]


def spread(task, items):
    return list(Workers(2).map(task, items, slow=True))


def test_outcomes_keep_their_order_when_later_items_finish_first():
    outcomes = spread(lambda item: time.sleep(0.2 * (item == 0)) or (item, os.getpid()), range(300))
    assert [item for item, _ in outcomes] == list(range(300))
    assert HERE not in {pid for _, pid in outcomes}


@pytest.mark.parametrize("count", [0, 1, 20])
def test_cheap_work_stays_in_this_process(count):
    assert list(Workers(2).map(lambda item: os.getpid(), range(count))) == [HERE] * count


@forks
def test_work_moves_to_workers_once_it_is_seen_to_be_long():
    pids = list(Workers(2).map(lambda item: time.sleep(0.05) or os.getpid(), range(12)))
    assert pids[0] == HERE
    assert HERE not in pids[1:]


def test_one_job_starts_no_process():
    assert list(Workers(1).map(lambda item: os.getpid(), range(3), slow=True)) == [HERE] * 3


def test_an_early_stop_does_not_wait_for_the_other_items():
    def task(item):
        if item:
            time.sleep(60)
            Path("finished").touch()
        return item

    with closing(Workers(2).map(task, range(50), slow=True)) as outcomes:
        assert next(outcomes) == 0
    assert not Path("finished").exists()


@forks
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_stopping_among_quick_items_is_quiet():
    for stop in range(15):
        with closing(Workers(2).map(abs, range(10_000), slow=True)) as outcomes:
            assert [next(outcomes) for _ in range(stop + 1)] == list(range(stop + 1))


def test_an_error_arrives_in_its_turn_with_its_own_traceback():
    class Odd(Exception):
        def __init__(self, first, second):  # so it cannot be unpickled
            super().__init__(f"{first} {second}")

    def task(item):
        time.sleep(0.1 * (item == 0))
        if item >= 2:
            raise Odd("item", item)
        return item

    outcomes = Workers(2).map(task, range(6), slow=True)
    assert [next(outcomes), next(outcomes)] == [0, 1]
    with pytest.raises(Odd, match="item 2") as raised:
        next(outcomes)
    assert raised.traceback[-1].name == "task"


def test_an_exit_arrives_in_its_turn():
    outcomes = Workers(2).map(lambda item: item and sys.exit(item), [0, 7, 8], slow=True)
    assert next(outcomes) == 0
    with pytest.raises(SystemExit, match="7"):
        next(outcomes)


def test_prints_arrive_in_order(capsys):
    spread(lambda item: print(item) or print(-item, file=sys.stderr), [1, 2, 3])
    assert capsys.readouterr() == ("1\n2\n3\n", "-1\n-2\n-3\n")


def test_an_outcome_that_cannot_travel_is_made_here():
    assert [next(numbers) for numbers in spread(lambda n: (n for _ in "a"), [1, 2])] == [1, 2]


def test_each_item_gets_one_blas_thread_wherever_it_runs():
    def threads(item):
        return {pool["num_threads"] for pool in threadpool_info()}

    with threadpool_limits(2):
        before = threads(0)
        assert [*spread(threads, range(2)), *Workers(1).map(threads, [0])] == [{1}] * 3
        assert threads(0) == before


def test_a_worker_that_asks_for_workers_does_the_work_itself():
    def task(item):
        return Workers(2).count, spread(lambda inner: os.getpid(), range(2)) == [os.getpid()] * 2

    assert spread(task, range(2)) == [(1, True)] * 2


@forks
def test_a_daemon_process_does_the_work_itself():
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(sum(spread(abs, [-3, 4]))), daemon=True)
    child.start()
    child.join()
    assert child.exitcode == 7


@forks
def test_a_task_may_start_processes_of_its_own():
    def task(item):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(os.getppid)

    assert HERE not in spread(task, range(2))


def test_several_threads_can_use_workers_at_once():
    with ThreadPoolExecutor(3) as threads:
        outcomes = list(threads.map(lambda n: spread(lambda item: item * n, range(9)), [1, 2, 3]))
    assert outcomes == [list(range(0, 9 * n, n)) for n in (1, 2, 3)]


def test_a_task_that_always_kills_its_worker_is_an_error():
    with pytest.raises(InputError, match=r"worker process died.*--jobs 1"):
        spread(lambda item: os._exit(9) if item == 3 else item, range(8))


@forks
def test_a_worker_that_dies_once_loses_nothing():
    def task(item):
        if item == 3 and not Path("died").exists():
            Path("died").touch()
            os._exit(9)
        return item

    assert spread(task, range(8)) == list(range(8))
    assert Path("died").exists()


@forks
@pytest.mark.parametrize("death", ["its own SIGTERM", "halfway through an answer"])
def test_a_fork_that_is_ended_gives_no_wrong_answer_and_no_hang(death, monkeypatch):
    monkeypatch.setattr(local, "_STALL_SECONDS", 1)

    def send_half(pipe, message):
        os.write(pipe.fileno(), (100).to_bytes(4, "big") + b"half")
        os._exit(9)

    def task(item):
        if "pytest" not in sys.modules:
            return item
        if death == "its own SIGTERM":
            signal.raise_signal(signal.SIGTERM)
        multiprocessing.connection.Connection.send = send_half
        return "wrong"

    assert spread(task, range(4)) == list(range(4))


@forks
def test_a_library_that_deadlocks_in_a_fork_gets_fresh_workers(monkeypatch):
    monkeypatch.setattr(local, "_STALL_SECONDS", 1)

    def task(item):
        if "pytest" in sys.modules:
            threading.Event().wait()
        return item

    assert spread(task, range(4)) == list(range(4))


def test_a_fresh_worker_gets_the_task_once(without_fork):
    class Counting:
        calls = 0

        def __call__(self, item):
            self.calls += 1
            return os.getpid(), self.calls

    outcomes = spread(Counting(), range(40))
    assert HERE not in dict(outcomes)
    assert sum(dict(outcomes).values()) == 40


def test_this_process_works_while_fresh_ones_start(without_fork, monkeypatch):
    monkeypatch.setitem(local.WORTH_SECONDS, "spawn", 0)
    pids = []
    with closing(Workers(2).map(lambda _: time.sleep(0.05) or os.getpid(), range(2000))) as found:
        while not pids or pids[-1] == HERE:
            pids.append(next(found))
    assert pids.count(HERE) > 1


@pytest.mark.parametrize("count", [3, 8])
def test_each_item_runs_once_while_fresh_workers_start(count, without_fork, monkeypatch):
    def task(item):
        time.sleep(0.05)
        with Path("log").open("a") as log:
            log.write(str(item))
        return item

    monkeypatch.setitem(local.WORTH_SECONDS, "spawn", 0)
    assert list(Workers(2).map(task, range(count))) == list(range(count))
    assert sorted(map(int, Path("log").read_text())) == list(range(count))


def test_a_task_that_cannot_travel_runs_here(without_fork):
    lock = threading.Lock()
    assert spread(lambda item: lock.locked() or os.getpid(), range(3)) == [HERE] * 3


def test_a_worker_that_stands_by_prepares_and_then_takes_its_task():
    def wait_for(name):
        deadline = time.monotonic() + 60
        while not Path(name).exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with Workers(2).standing_by(Path("prepared").touch) as start:
        wait_for("prepared")
        result = start(lambda: Path("started").touch() or os.getpid())
        wait_for("started")
        assert result() != HERE
    with Workers(1).standing_by(list) as start:
        assert start(os.getpid)() == HERE


def test_standing_by_survives_its_worker_and_can_be_abandoned():
    here = HERE
    with Workers(2).standing_by(list) as start:
        assert start(lambda: os.getpid() == here or os._exit(9))() is True
    with Workers(2).standing_by(lambda: os._exit(9)) as start:
        assert start(os.getpid)() == HERE
    with Workers(2).standing_by(list) as start:
        start(lambda: time.sleep(60) or Path("finished").touch())
    assert not Path("finished").exists()


SIGNAL = """
import os
from signals import Signal

class Echo(Signal):
    def generate(self, bars):
        from parallel_neighbour import rising

        open(f"ran-in-{os.getpid()}", "w").close()
        return rising(bars.close)
"""
NEIGHBOUR = "def rising(close):\n    return close.diff() > 0\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_luck_test_is_the_same_for_any_jobs(method, tmp_path_factory, monkeypatch):
    if method == "fork" and sys.platform != "linux":
        pytest.skip("only Linux forks its workers")
    folder = tmp_path_factory.mktemp("plugin")
    (folder / "echo.py").write_text(SIGNAL)
    (folder / "parallel_neighbour.py").write_text(NEIGHBOUR)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(local, "start_methods", lambda: [method])
    real_map = Workers.map
    monkeypatch.setattr(Workers, "map", lambda *given: real_map(*given, slow=True))
    bars = simulate_bars(300, seed=1)

    one, two = (backtest(folder / "echo.py", bars, jobs=jobs).luck for jobs in (1, 2))
    del sys.modules["parallel_neighbour"]

    assert one == two
    assert one.reruns >= 10 and not one.failures and np.std(one.rerun_statistics) > 0
    assert len(list(Path().glob("ran-in-*"))) > 1


def test_a_script_without_a_main_guard_runs_once():
    Path("script.py").write_text(
        "import os\n"
        "from backtests.workers import Workers, local\n"
        "print('once')\n"
        "class Doubler:\n"
        "    def __call__(self, item): return item * 2, os.getpid()\n"
        "for method in local.start_methods():\n"
        "    local.start_methods = lambda: [method]\n"
        "    found = dict(Workers(2).map(Doubler(), [1, 2], slow=True))\n"
        "    assert list(found) == [2, 4] and os.getpid() not in found.values()\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "once\n", "")


def test_a_script_that_never_closes_its_outcomes_ends():
    script = (
        "import sys, time\n"
        "from backtests.workers import Workers\n"
        "assert not {'numpy', 'pandas'} & sys.modules.keys()\n"
        "outcomes = Workers(2).map(time.sleep, [0, 120, 120], slow=True)\n"
        "next(outcomes)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
