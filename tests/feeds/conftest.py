"""A stand-in for Yahoo's servers. yfinance's own parsing runs on what it answers."""

import json
from types import SimpleNamespace
from urllib.parse import unquote

import pandas as pd
import pytest

ZONE = "America/New_York"


class FakeYahoo:
    def __init__(self):
        self.charts, self.requests, self.fault = {}, 0, None

    def serve(self, ticker, closes, *, adjusted=None, split=None, session_end=None):
        """`closes` is a Series on exchange dates or times."""
        index = closes.index.tz_localize(ZONE)
        is_daily = (index.hour == 0).all()
        stamps = (index + pd.Timedelta(hours=9.5 if is_daily else 0)).as_unit("s").asi8.tolist()
        end = int(session_end.timestamp()) if session_end else stamps[-1] + 23_400
        session = {"timezone": "EST", "start": end - 23_400, "end": end, "gmtoffset": -18_000}
        days = index.normalize().unique().as_unit("s").asi8.tolist()
        meta = {
            "currency": "USD",
            "instrumentType": "EQUITY",
            "exchangeTimezoneName": ZONE,
            "validRanges": ["1d", "max"],
            "priceHint": 2,
            "currentTradingPeriod": {name: dict(session) for name in ("pre", "regular", "post")},
        }
        if not is_daily:
            meta["tradingPeriods"] = [[session | {"start": d, "end": d + 86_399}] for d in days]
        prices = {"open": closes * 0.995, "high": closes * 1.01, "low": closes * 0.99}
        quote = {name: values.tolist() for name, values in (prices | {"close": closes}).items()}
        indicators = {"quote": [quote | {"volume": [1000] * len(closes)}]}
        if is_daily:
            indicators["adjclose"] = [{"adjclose": list(closes if adjusted is None else adjusted)}]
        result = {"meta": meta, "timestamp": stamps, "indicators": indicators}
        if split:
            event = {"date": stamps[split[0]], "numerator": split[1], "denominator": 1}
            result["events"] = {"splits": {str(event["date"]): event}}
        self.charts[ticker] = json.dumps({"chart": {"result": [result], "error": None}})

    def get(self, url, params=None, timeout=None):
        self.requests += 1
        if self.fault:
            self.fault()
        error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
        unknown = json.dumps({"chart": {"result": None, "error": error}})
        text = self.charts.get(unquote(url.rsplit("/", 1)[1]), unknown)
        return SimpleNamespace(text=text, json=lambda: json.loads(text), raise_for_status=dict)


@pytest.fixture
def yahoo(monkeypatch):
    from yfinance.data import YfData

    fake = FakeYahoo()
    monkeypatch.delenv("BACKTESTS_OFFLINE")
    for method in ("get", "cache_get", "_make_request"):
        monkeypatch.setattr(YfData, method, lambda _, *args, **options: fake.get(*args, **options))
    return fake
