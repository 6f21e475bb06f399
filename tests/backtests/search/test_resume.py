from pathlib import Path

import pytest

from backtests import sweep
from backtests.search import checkpoints, walk
from feeds import home, simulate_market

MARKET = simulate_market(500, seed=1)
PLUGIN = """
import os
from pathlib import Path
from signals import Signal

class Logged(Signal):
    window: int = 5

    def generate(self, bars):
        if len(bars) == 500:
            log = os.open("calls", os.O_WRONLY | os.O_APPEND)  # `open` would get a stand-in
            os.write(log, f"{self.window} ".encode())
            os.close(log)
            if len(Path("calls").read_text().split()) == int(Path("stop_at").read_text()):
                raise KeyboardInterrupt
        window = self.window + int(Path("offset").read_text())
        return bars.close > bars.close.rolling(window).mean()
"""


@pytest.fixture
def run(monkeypatch):
    """Sweeps, and returns the result and the windows that were computed."""
    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0.0)
    monkeypatch.setattr(walk, "_PROBED_TOGETHER", 1)
    Path("logged.py").write_text(PLUGIN)
    Path("offset").write_text("0")

    def attempt(stop_at=0, market=MARKET, **options):
        Path("stop_at").write_text(str(stop_at))
        Path("calls").write_text("")
        options = {"params": {"window": "2:7"}, "quick": True, "jobs": 1} | options
        result = sweep("logged.py", market, **options)
        return result, [int(window) for window in Path("calls").read_text().split()]

    return attempt


def test_an_interrupted_search_resumes(run):
    expected, _ = run()
    with pytest.raises(KeyboardInterrupt):
        run(stop_at=5)
    result, calls = run()
    assert calls[:3] == [2, 6, 7]  # the first is made again, as a check
    assert result.to_json() == expected.to_json()
    assert not list((home() / "sweeps").iterdir())


def test_an_interrupted_luck_test_resumes(run):
    expected, all_calls = run(quick=False, reruns=19)
    with pytest.raises(KeyboardInterrupt):
        run(len(all_calls) - 3, quick=False, reruns=19)
    result, calls = run(quick=False, reruns=19)
    assert len(calls) < len(all_calls) / 2
    assert result.to_json() == expected.to_json()


@pytest.mark.parametrize("change", ["data", "source", "costs", "grid", "side file", "damage"])
def test_stale_work_is_never_used(run, change):
    with pytest.raises(KeyboardInterrupt):
        run(stop_at=5)
    options = {
        "data": {"market": simulate_market(500, seed=2)},
        "costs": {"slippage_bps": 30},
        "grid": {"params": {"window": "2:8"}},
    }.get(change, {})
    if change == "source":
        Path("logged.py").write_text(PLUGIN + "# edited\n")
    if change == "side file":
        Path("offset").write_text("3")
    if change == "damage":
        for path in (home() / "sweeps").rglob("*.pickle"):
            path.write_bytes(path.read_bytes()[:50])
    assert {3, 4, 5} <= set(run(**options)[1][:7])
