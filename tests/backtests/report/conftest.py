import json
import shutil
import subprocess
import threading

import pandas as pd
import pytest

import backtests
from backtests.report import tear_sheet
from feeds.market import Market
from feeds.simulator import simulate_market
from signals import Model

HOSTILE = "</script><img src=x onerror=alert(1)>[red]$a_$|\x1b[2J"
QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Hostile(Model):
    """</script><img src=x onerror=alert(1)>"""

    motto: str = HOSTILE
    min_train_bars: int = 50

    def features(self, bars):
        return pd.DataFrame({"rise": bars.close.pct_change(5)})

    def label(self, bars):
        return bars.close.shift(-1) / bars.close - 1

    def fit(self, X, y):
        return 0.0

    def decide(self, fitted, X):
        return X.rise > fitted

    def explain(self, fitted):
        return f"{HOSTILE} -> buy"

    def assess(self, fitted, X, y):
        return pd.DataFrame({HOSTILE: [HOSTILE], "mean": [y.mean()]})


@pytest.fixture(scope="session")
def result():
    """Two tickers, long and short, judged."""
    params = {"fast": 5, "slow": 30, "allow_short": True}
    market = simulate_market(700, 2, seed=3)
    return backtests.backtest("sma_cross", market, params=params, reruns=19, jobs=1)


@pytest.fixture(scope="session")
def sheet(result):
    return tear_sheet.tear_sheet(tear_sheet.curves_of(result))


@pytest.fixture(scope="session")
def html(result, sheet):
    return result.updated(sheet=sheet).to_html()


@pytest.fixture(scope="session")
def hostile():
    """A result whose every name from the user is markup of some kind."""
    bars = simulate_market(200, 2, seed=1)
    market = Market.from_bars(
        {HOSTILE: bars.bars("SIM0"), "B": bars.bars("SIM1")}, source=HOSTILE, notes=(HOSTILE,)
    )
    made = backtests.backtest(Hostile(), market, quick=True, jobs=1)
    benchmark = backtests.core.records.Benchmark(name=HOSTILE, metrics=made.buy_and_hold)
    return made.updated(
        strategy=HOSTILE,
        benchmark=benchmark,
        growth=made.growth.assign(benchmark=made.growth.buy_and_hold),
        origin=made.origin.model_copy(update={"command": HOSTILE}),
    )


@pytest.fixture
def no_plots(monkeypatch):
    """The plots take most of a tear sheet's time."""
    monkeypatch.setattr(tear_sheet, "plot_makers", lambda *_: {})


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=path, args=QUIET_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page from a file. Any console message, error, dialog or request fails the test."""
    file, problems = tmp_path / "page.html", []
    context = browser.new_context(timezone_id="America/Los_Angeles", has_touch=True)
    context.set_default_timeout(20_000)

    def note_request(request):
        if request.url != file.as_uri() and not request.url.startswith("data:"):
            problems.append(request.url)

    def opened(html, width=1280, **media):
        file.write_text(html, "utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(**media)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", note_request)
        page.goto(file.as_uri())
        return page

    yield opened
    context.close()
    assert problems == []


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Gives the value of a script on a file's page. Playwright cannot drive a stock Firefox."""
    client = pytest.importorskip("websockets.sync.client")
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no Firefox on PATH")
    profile = tmp_path_factory.mktemp("firefox")
    # All that it would fetch by itself goes to a proxy that is not there.
    settings = {"type": 1, "socks": '"127.0.0.1"', "socks_port": 9, "socks_remote_dns": "true"}
    lines = (f'user_pref("network.proxy.{name}", {value});' for name, value in settings.items())
    (profile / "user.js").write_text("\n".join(lines))
    flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen([path, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "ws://" in line)
            threading.Thread(target=process.stderr.read, daemon=True).start()
            with client.connect(f"{address}/session", proxy=None, max_size=None) as socket:

                def ask(method, **params):
                    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
                    return json.loads(socket.recv(60))["result"]

                def evaluated(file, width, script):
                    ask(
                        "browsingContext.setViewport",
                        **tab,
                        viewport={"width": width, "height": 800},
                    )
                    ask("browsingContext.navigate", **tab, url=file.as_uri(), wait="complete")
                    expression = f"({script})().then(JSON.stringify)"
                    answer = ask(
                        "script.evaluate", expression=expression, target=tab, awaitPromise=True
                    )
                    assert answer["type"] == "success", answer
                    return json.loads(answer["result"]["value"])

                ask("session.new", capabilities={})
                tab = {"context": ask("browsingContext.create", type="tab")["context"]}
                yield evaluated
        finally:
            process.terminate()
