import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest

from backtests import compare, list_runs, sweep
from backtests.core.records import Luck
from backtests.report import run_page
from backtests.store.tries import tuning_of
from feeds import simulate_bars, simulate_market
from signals import Signal

pytestmark = pytest.mark.usefixtures("few_random_purchases")

SWEEP = "sweep --strategy sma_cross --data A.csv --param fast=2:6:2 --param slow=10,30 --jobs 1"
RUN = "run --strategy sma_cross --quick --json --engine compiled --data"


@pytest.fixture(autouse=True)
def prices(private_home, monkeypatch):
    for seed, name in enumerate("AB"):
        simulate_bars(500, seed=seed).to_csv(f"{name}.csv")
    monkeypatch.setattr(run_page, "tear_sheet_section", lambda result: ())  # tested elsewhere


def links_of(page):
    return [unquote(link) for link in re.findall(r'<a href="([^"#]+)"', page.read_text("utf-8"))]


def test_a_sweep_writes_its_folder_and_its_command_repeats_it(cli):
    done = cli(*SWEEP.split(), "--where", "4*fast<slow", "--holdout", "2001-09-03", "--out", "out")
    record, table = json.loads(Path("out/result.json").read_text()), pd.read_csv("out/sweep.csv")
    assert done.status == 0
    assert "walk-forward choice" in done.out
    assert (record["kind"], record["search"]["combinations"], len(table)) == ("sweep", 4, 4)
    assert record["search"]["best"]["metrics"]["sharpe"] == pytest.approx(table["sharpe"][0])
    assert Path("out/heat_map_1.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(links_of(Path("out/report.html"))) == ["choice.html", "sweep.csv"]
    again = cli(*shlex.split(record["origin"]["command"])[1:], "--json", "--jobs", "2")
    assert json.loads(again.out) == record


def test_a_comparison_links_to_runs_that_can_be_repeated(cli):
    command = (
        "compare --strategy sma_cross,buy_and_hold --data . --ticker A,B,C --reruns 19 --jobs 1"
    )
    done = cli(*command.split(), "--param", "slow=30", "--out", "out")
    assert done.status == 0
    assert "failed" in done.out
    links = links_of(Path("out/report.html"))
    assert len(links) == 4
    assert all((Path("out") / link).is_file() for link in links)
    assert len(pd.read_csv("out/compare.csv")) == 6
    assert "Same as" in cli("run", "--from", "out/buy_and_hold-B", "--quick").err


def test_tuning_counts_distinct_configurations_on_the_same_data(cli):
    def count(*arguments):
        return json.loads(cli(*RUN.split(), *arguments).out)["tuning"]["configurations"]

    for name, content in {"a": "{", "b": "[]", "c": '{"kind": "run"}', "d": "\0"}.items():
        Path("runs", name).mkdir(parents=True)
        Path("runs", name, "result.json").write_text(content)
    assert count("A.csv") == 1
    assert count("A.csv", "--param", "fast=20", "--slippage-bps", "9") == 1
    assert count("A.csv", "--param", "fast=2", "--param", "slow=10") == 2
    assert count("B.csv") == 1
    assert json.loads(cli(*SWEEP.split(), "--quick", "--json").out)["tuning"]["configurations"] == 7
    cli(
        "compare",
        "--strategy",
        "sma_cross,buy_and_hold",
        "--data",
        "A.csv",
        "--quick",
        "--jobs",
        "1",
    )
    assert count("A.csv") == 8

    runs = list_runs()
    assert sorted(run.kind for run in runs) == ["compare", *["run"] * 5, "sweep"]
    assert [run.tickers for run in list_runs(ticker="b")] == [["B"]]
    assert [run.kind for run in list_runs(strategy="buy_and_hold")] == ["compare"]
    assert len(json.loads(cli("runs", "--json").out)) == 7
    listed = cli("runs", "--html").out
    assert all(Path(run.folder).name in listed for run in runs)
    assert "sweep of 6" in Path("runs/past-runs.html").read_text("utf-8")


def test_what_tuning_does_to_a_p_value():
    assert tuning_of(Luck(p_value=0.02), 1, 4).p_corrected == pytest.approx(0.1)
    assert tuning_of(Luck(p_value=0.02), 200, 0).p_corrected == 0.02
    assert tuning_of(Luck(p_value=0.02, p_adjusted=0.4), 5, 9).p_corrected == 1
    assert tuning_of(Luck(), 1, 4).p_corrected is None


def test_names_stay_text_in_pages_terminals_and_spreadsheets():
    class Named(Signal):
        word: str = "a"

        def generate(self, bars):
            return bars.close > bars.close.shift(len(self.word))

    words = ["<script>x</script>", "=1+1", "[red]$\\x$\x1b[2J"]
    result = sweep(Named, simulate_market(300), params={"word": words}, quick=True, jobs=1)
    result.save("sweep", report=True)
    rivals = compare(
        dict.fromkeys([*words, "../up"], Named), simulate_market(99), quick=True, jobs=1
    )
    rivals.save("compare", report=True)
    for name, shown in (("sweep", result), ("compare", rivals)):
        assert "<script>x" not in Path(name, "report.html").read_text("utf-8")
        assert "\n'=1+1" in Path(name, f"{name}.csv").read_text("utf-8")
        assert "[red]" in str(shown)
        assert "\x1b" not in str(shown)
    assert Path("compare/up-SIM0/result.json").is_file()


def test_listing_runs_imports_nothing_heavy():
    code = (
        "import sys, backtests; backtests.list_runs(); print({'numpy', 'pandas'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_none_may_be_swept_beside_words(cli):
    words = "sweep --strategy sma_cross --ticker MSFT --param session=none,day --quick --out o"
    outcome = cli(*words.split())
    assert outcome.status == 0 and "nan" not in outcome.out
