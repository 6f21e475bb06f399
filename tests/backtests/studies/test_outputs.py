import json
import pickle
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from backtests import mine
from backtests.studies.catalogue import STUDIES

HOSTILE = "=1+1<script>[bold]$x^$"


@pytest.fixture
def invoke(cli):
    return lambda *arguments: cli("mine", *arguments).out


@pytest.mark.parametrize("study", STUDIES)
def test_the_command_prints_and_writes_the_same_result(invoke, make, study):
    make(study).to_csv("data.csv", index=study != "classify", index_label="date")
    printed = invoke(study, "--data", "data.csv", "--seed", "1", "--out", "out")
    record = json.loads(Path("out/result.json").read_text())
    assert (record["format"], record["kind"], record["study"]) == (1, "study", study)
    assert (record["found"], record["seed"]) == (True, 1)
    assert record["headline"][:40] in printed
    assert {path.name for path in Path("out").glob("*.csv")} == set(record["tables"].values())
    assert all(len(pd.read_csv(path).columns) for path in Path("out").glob("*.csv"))
    page = Path("out/report.html").read_text("utf-8")
    assert "Structure found" in page
    assert '<img src="data:' in page


def test_json_alone_goes_to_stdout_and_quick_skips_the_page(invoke, make):
    make("points").to_csv("data.csv")
    printed = invoke("points", "--data", "data.csv", "--param", "count=6", "--json", "--quick")
    [folder] = Path("runs").iterdir()
    assert json.loads(printed) == json.loads((folder / "result.json").read_text())
    assert len(pd.read_csv(folder / "points.csv")) == 6
    assert not (folder / "report.html").exists()


def test_listings(invoke):
    assert all(name in invoke("--list") for name in STUDIES)
    assert "method=ward" in invoke("clusters", "--list")


def test_users_text_stays_text(make, sectors):
    labels = {ticker: HOSTILE if label == "A" else label for ticker, label in sectors.items()}
    result = mine("clusters", make("clusters"), labels=labels, grid=False)
    folder = result.save("out")
    page = (folder / "report.html").read_text("utf-8")
    assert HOSTILE not in page
    assert "=1+1&lt;script&gt;" in page
    assert f"'{HOSTILE}" in (folder / "members.csv").read_text()


def test_a_result_is_plain_data_that_repeats_and_shows_in_a_notebook(make):
    first, second = (mine("points", make("points")) for _ in range(2))
    assert pickle.loads(pickle.dumps(first)).to_json() == second.to_json()
    assert first._repr_html_().startswith("<iframe")
    assert first.headline in repr(first)
    assert not list(Path().iterdir())


def test_a_study_loads_no_other_studys_library(make):
    make("clusters").to_csv("data.csv")
    script = (
        "import sys, backtests.cli.commands; light = set(sys.modules)\n"
        "for study in 'clusters', 'graph': backtests.mine(study, 'data.csv')\n"
        "heavy = {'arch', 'statsmodels', 'mlxtend', 'networkx', 'sklearn', 'matplotlib'}\n"
        "print(sorted(heavy & set(sys.modules)), 'pandas' in light)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.strip() == "[] False"
