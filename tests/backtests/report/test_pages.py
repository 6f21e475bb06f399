"""Every kind of page, on a desktop and a phone, in both browsers."""

import contextlib
from pathlib import Path

import pytest

import backtests
from backtests.report.html import page as page_of
from backtests.report.listings import runs_document
from backtests.store.tries import forget
from feeds import simulate_market

PAGES = (
    "run/report.html", "sweep/report.html", "sweep/choice.html", "compare/report.html",
    "discover/report.html", "study/report.html", "past-runs.html",
)  # fmt: skip
LOOK = """async () => {
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done, 50)));
  const all = (selector) => [...document.querySelectorAll(selector)];
  const shows = (one) => {
    const { right, bottom, width } = one.getBoundingClientRect();
    return { across: width > 0 && right <= innerWidth, above: width > 0 && bottom <= innerHeight };
  };
  const cut = all(".scroll").filter((box) => box.scrollWidth > box.clientWidth + 2);
  return {
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    unsigned: cut.filter((box) => box.previousElementSibling?.hidden !== false).length,
    undrawn: all(".chart").filter((holder) => !holder.querySelector("canvas")?.width).length,
    broken: all("img").filter((image) => !image.naturalWidth).length,
    hidden: all("#results .badge, #maps img, .verdict").filter((one) => !shows(one).across).length,
    below: all(".verdict > :not(p)").filter((one) => one.offsetWidth && !shows(one).above).length,
    failed: document.body.innerText.includes("could not be drawn") + 0,
  };
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, result, sheet):
    root, market = tmp_path_factory.mktemp("pages"), simulate_market(600)
    options = {"reruns": 19, "jobs": 1}
    with contextlib.chdir(root), pytest.MonkeyPatch.context() as patch:
        patch.setenv("BACKTESTS_HOME", str(root / ".home"))
        patch.setattr("backtests.report.tear_sheet_tables.tear_sheet", lambda _: sheet)
        result.save("run")
        params = {"fast": [2, 5, 9], "slow": [20, 30, 40, 50]}
        backtests.sweep("sma_cross", market, params=params, **options).save("sweep")
        backtests.compare(["sma_cross", "filter_rule"], market, **options).save("compare")
        backtests.discover(market, depth=1, **options).save("discover")
        backtests.mine("points", market).save("study")
        runs = backtests.list_runs(root)
        Path("past-runs.html").write_text(page_of(runs_document(runs, root, 30)), "utf-8")
    forget()
    return root


@pytest.mark.parametrize("width", [1280, 390])
def test_in_chromium(visit, folder, width):
    for name in PAGES:
        faults = visit((folder / name).read_text("utf-8"), width).evaluate(LOOK)
        assert not any(faults.values()), (name, faults)


@pytest.mark.parametrize("width", [1280, 390])
def test_in_firefox(firefox, folder, width):
    for name in PAGES:
        faults = firefox(folder / name, width, LOOK)
        assert not any(faults.values()), (name, faults)
    choose = """async () => {
      document.querySelector("#trades tbody tr").click();
      return document.querySelector(".chosen").textContent;
    }"""
    assert "after costs" in firefox(folder / PAGES[0], width, choose)


def test_pages_say_what_they_are_and_link_back(folder):
    choice, sweep, listing = ((folder / PAGES[at]).read_text("utf-8") for at in (2, 1, 6))
    assert "<h1>Walk-forward choice of" in choice and '<a href="report.html">&larr;' in choice
    assert '<a href="../report.html">' in next(folder.glob("compare/*/report.html")).read_text(
        "utf-8"
    )
    assert "buy-and-hold from" in sweep and "when the first pick was made" in sweep
    assert sweep.count("<dt>bps</dt>") == 1 and sweep.index("<dt>bps</dt>") < sweep.index(
        "<section"
    )
    for name in ("discover", "study"):
        assert f'href="{name}/report.html"' in listing
