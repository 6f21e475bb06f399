"""The manual's examples run, its links lead somewhere, and its listings are the real files."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from tests.helpers import in_new_process

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need what only a reader has: their own files, the network or a cluster.
NEEDS_MORE = re.compile(r"\.(csv|gz|arff|xlsx)\b|--data |mine\.py|--scheduler|data download")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, cli):
    shutil.copytree(ROOT / "examples", "examples")
    for line in re.split(r"(?<!\\)\n", "".join(blocks(page, "sh"))):
        if line.startswith("backtests ") and not NEEDS_MORE.search(line):
            arguments = shlex.split(line.replace("\\\n", ""), comments=True)[1:]
            # The luck test has tests of its own, and would take minutes here.
            is_slow = arguments[0] in ("run", "compare", "sweep") and page.name != "tutorial.md"
            quick = ["--quick"] * is_slow
            if arguments[0] == "discover" and page.name != "tutorial.md":
                quick = ["--depth", "1", "--reruns", "19"]
            outcome = cli(*arguments, *quick)
            assert outcome.status == 0, (line, outcome.err)
            if page.name in ("recipes.md", "tutorial.md"):
                shown = page.read_text("utf-8").split(line)[1].split("```")[2].splitlines()
                shown = [row for row in shown if not (is_slow and row.startswith("Verdict: "))]
                assert len(shown) > 4 and set(shown[1:]) <= set(outcome.out.splitlines())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend("examples")
        names = {"__name__": "__main__"}
        for code in blocks(page, "python"):
            if not NEEDS_MORE.search(code):
                exec(code, names)
        for name in [name for name in names if name.startswith("test_")]:
            names[name]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_listings(page):
    text = page.read_text("utf-8")
    for path, code in re.findall(r"<!-- (\S+) -->\n```python\n(.*?)```", text, re.S):
        assert (ROOT / path).read_text() == code
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


@pytest.mark.parametrize("name", ["careful_trend", "logit"])
def test_the_example_plugins_trade(cli, name):
    path = ROOT / "examples" / f"{name}.py"
    assert cli("run", "--strategy", path, "--ticker", "MSFT", "--quick", "--out", "out").status == 0
    assert len(Path("out/trades.csv").read_text().splitlines()) > 10


def test_the_example_of_ones_own_cerebro():
    assert "Final value" in in_new_process(ROOT / "examples" / "own_cerebro.py").stdout


def test_the_readme_shows_the_headline_runs_real_figures(cli):
    shown = blocks(ROOT / "README.md", "text")[0]
    printed = cli("run", "--strategy", "bias_tree", "--ticker", "MSFT", "--quick").out
    rows = [line for line in shown.splitlines() if re.match(r"(Total|Yearly|Sharpe|Max)", line)]
    assert len(rows) == 4 and set(rows) <= set(printed.splitlines())


@pytest.mark.parametrize("page", ["glossary.md", "reference.md"])
def test_the_generated_pages_are_current(page):
    text_of = runpy.run_path(ROOT / "docs" / "generate.py")["text_of"]
    assert (ROOT / "docs" / page).read_text("utf-8") == text_of(page), "python docs/generate.py"
