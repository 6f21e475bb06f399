"""A stand-in for Yahoo's servers. yfinance's own parsing runs on what it answers."""

import json
from collections import Counter
from types import SimpleNamespace
from urllib.parse import unquote

import pandas as pd
import pytest

ZONE = "America/New_York"
EVENTS = {"splits": "Stock Splits", "dividends": "Dividends", "capitalGains": "Capital Gains"}


class FakeYahoo:
    def __init__(self):
        self.charts, self.requests, self.fault = {}, 0, None
        self.bad_gateways = Counter()  # how many more of each ticker's requests fail

    def serve(self, ticker, closes, *, adjusted=None, split=None, **listing):
        """`closes` is a Series on exchange dates or times."""
        bars = pd.DataFrame({"Open": closes * 0.995, "High": closes * 1.01, "Low": closes * 0.99})
        bars = bars.assign(Close=closes, Volume=1000, **{"Stock Splits": 0.0})
        bars["Adj Close"] = closes if adjusted is None else list(adjusted)
        if split:
            bars.loc[bars.index[split[0]], "Stock Splits"] = split[1]
        self.serve_bars(ticker, bars, **listing)

    def serve_bars(self, ticker, bars, zone=ZONE, currency="USD", kind="EQUITY", session_end=None):
        """`bars` has the columns of yfinance's `history`."""
        index = bars.index.tz_localize(zone)
        is_daily = (index.hour == 0).all()
        stamps = (index + pd.Timedelta(hours=9.5 if is_daily else 0)).as_unit("s").asi8.tolist()
        end = int(session_end.timestamp()) if session_end else stamps[-1] + 23_400
        session = {"timezone": "EST", "start": end - 23_400, "end": end, "gmtoffset": -18_000}
        days = index.normalize().unique().as_unit("s").asi8.tolist()
        meta = {
            "currency": currency,
            "instrumentType": kind,
            "exchangeTimezoneName": zone,
            "regularMarketPrice": bars.Close.dropna().iloc[-1],
            "validRanges": ["1d", "max"],
            "priceHint": 2,
            "currentTradingPeriod": {name: dict(session) for name in ("pre", "regular", "post")},
        }
        if not is_daily:
            meta["tradingPeriods"] = [[session | {"start": d, "end": d + 86_399}] for d in days]
        names = ("Open", "High", "Low", "Close", "Volume")
        indicators = {"quote": [{name.lower(): bars[name].tolist() for name in names}]}
        if is_daily:
            indicators["adjclose"] = [{"adjclose": bars["Adj Close"].tolist()}]
        events = {}
        for key, name in EVENTS.items():
            for date, size in zip(stamps, bars.get(name, ()), strict=False):
                ratio = {"numerator": size, "denominator": 1}
                if size > 0:
                    event = {"date": date} | (ratio if key == "splits" else {"amount": size})
                    events.setdefault(key, {})[str(date)] = event
        result = {"meta": meta, "timestamp": stamps, "indicators": indicators, "events": events}
        self.charts[ticker] = json.dumps({"chart": {"result": [result], "error": None}})

    def get(self, url, params=None, timeout=None):
        self.requests += 1
        if self.fault:
            self.fault()
        error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
        unknown = json.dumps({"chart": {"result": None, "error": error}})
        text = self.charts.get(ticker := unquote(url.rsplit("/", 1)[1]), unknown)
        if self.bad_gateways[ticker] > 0:
            self.bad_gateways[ticker] -= 1
            text = "<html>502 Bad Gateway</html>"
        return SimpleNamespace(text=text, json=lambda: json.loads(text), raise_for_status=dict)


@pytest.fixture
def yahoo(monkeypatch):
    from yfinance.data import YfData

    fake = FakeYahoo()
    monkeypatch.delenv("BACKTESTS_OFFLINE")
    monkeypatch.setattr("feeds.download.batch.PAUSES_SECONDS", (0, 0, 0))
    # yfinance's own `cache_get` stays, since what it keeps must not spoil another try.
    for method in ("get", "_make_request"):
        monkeypatch.setattr(YfData, method, lambda _, *args, **options: fake.get(*args, **options))
    YfData.cache_get.cache_clear()
    return fake
