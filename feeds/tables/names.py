"""What a column's name says that it holds: one table of synonyms, and `--columns`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from feeds.errors import InputError, did_you_mean
from feeds.wording import printable, some

Columns = str | Sequence[str] | Mapping[str, str | int] | None

# Names after a "|" serve only when no name before it is there, in the order given.
_SYNONYMS = {
    "date": """date dates datetime timestamp dt tradedate tradingdate tradingday pricedate
        asofdate observationdate sasdate businessdate quotedate navdate dlycaldt caldt datadate
        opentime timeopen gmttime localtime yyyymmdd dtyyyymmdd yyyymm yymmdd timeperiod
        tradedt traddt datum fecha data tarih ngày tanggal dato päivämäärä дата 日期 交易日期
        交易日 年月日 年月 日付 날짜 일자 datapregao snappedat trddt
        | unix unixtimestamp epoch period day month quarter week year""",
    "time": "time hour zeit uhrzeit heure hora ora czas время 时间 時間 時刻 시간",
    "ticker": """ticker tickers symbol tickersymbol tic tscode tckrsymb stockcode symbole
        símbolo тикер 股票代码 证券代码 代码 證券代號 股票代號 代號 銘柄コード コード 종목코드
        codneg stkcd stkcode
        | code stock instrument asset security permno isin stockid secid ativo name 名称""",
    "open": """open opening openly eröffnung eröffnungskurs erster ouverture ouv apertura
        abertura otwarcie açiliş öppningskurs pembukaan mởcửa giámởcửa открытие откр opnpric
        开盘 开盘价 開盤 開盤價 開盤指數 始値 시가 eroeffnung otwarcia öppning openprc prcod
        preabe opnprc openpric | first start bidopen midopen mido""",
    "high": """high highest hoch höchst höchstkurs tageshoch haut plushaut máximo máxima
        massimo hoog hoogste najwyższy yüksek högsta högst tertinggi caonhất giácaonhất максимум
        макс hghpric 最高 最高价 最高價 最高指數 高値 고가 高 hoechst prchd premax hiprc highpric
        | max maximum hi askhi high1 bidhigh midhigh midh""",
    "low": """low lowest lowermost tief tiefst tiefstkurs tagestief bas plusbas mínimo mínima
        laag laagste najniższy düşük lägsta lägst terendah thấpnhất giáthấpnhất минимум мин lwpric
        最低 最低价 最低價 最低指數 安値 저가 低 prcld premin loprc lowpric
        | min minimum lo bidlo low1 bidlow midlow midl""",
    "close": """close closing closelast schluss schlusskurs clôture fermeture cierre fechamento
        chiusura slot slotkoers zamknięcie kapaniş stängningskurs slutkurs đóngcửa giáđóngcửa
        закрытие clspric 收盘 收盘价 收盤 收盤價 收盤指數 終値 종가 clot zamknięcia stängning
        prccd preult clsprc curprc 현재가
        | last latest lasttrade trdprc1 bidclose midclose midc prc settle settlement ltp
        price zuletzt letzter dernier último laatste şimdi terakhir kurs cours precio preço
        prezzo цена nav index level value""",
    "volume": """volume vol totalvolume sharestraded totaltradedquantity tottrdqty ttltradgvol
        volumen stück stücke stuecke noofshares volumi wolumen hacim volym khốilượng объём
        成交量 成交股數 交易量 出来高 売買高 거래량 tradingvolume numberofshares umsatzinstück
        ttltrdqnty acvoluns cshtrd quatot 总手 hac wol kl dnshrtrd trdeqty
        | tickvol tickvolume volumefrom size quantity qty shares quantidade""",
    "adj_close": """adjclose adjustedclose closeadj closeadjusted adjusted adjclosing
        adjustedclosing cierreajustado fechamentoajustado clôtureajustée 调整后收盘价 調整後終値
        修正後終値 수정종가 closefixed adjprcwd""",
    "adj_open": "adjopen adjustedopen openadj openfixed",
    "adj_high": "adjhigh adjustedhigh highadj highfixed",
    "adj_low": "adjlow adjustedlow lowadj lowfixed",
    "adj_volume": "adjvolume adjustedvolume volumeadj",
    "dividend": "dividend dividends dividendamount exdividend divcash dividende dividendo 配当",
    "split": "split splits stocksplit stocksplits splitratio splitfactor splitcoefficient",
    "gain": "capitalgain capitalgains",
    "ret": "ret dlyret mthret",
    "currency": "currency ccy curcdd währung devise moneda valuta 币种 通貨 통화",
}
ROLES = tuple(_SYNONYMS)
SKIP = "-"

_LETTERS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_MOST_COLUMNS_WITH_LETTERS = 10  # beyond this, O, H, L and C are tickers
_ASIDE = re.compile(r"\(.*?\)|\[.*?\]")
_FILLERS = (
    r"px|in|d[ei](?= )|d(?=['\u2019])|le(?= )|cours|kurs|precio|preço|prezzo|daily|utc|gmt"
    "|usdt?|eur|gb[px]|jpy|inr|cny|chf|btc|eth"
)
_DECORATION = re.compile(rf"^\d+[a-z]?\. |^dly|price|(?<![a-z])({_FILLERS})(?![a-z])")
_ANOTHER_FIGURE = re.compile(r"[(\[].*(prev|prior|yesterday|chg|change|%)")  # "Close (prev)"
_DECORATED, _FALLBACK = 1, 2


def key(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    return re.sub(r"[^\w%]|_", "", unicodedata.normalize("NFKD", name.upper().casefold()))


def _ranked_synonyms() -> dict[str, tuple[int, str]]:
    ranked: dict[str, tuple[int, str]] = {}
    for role, names in _SYNONYMS.items():
        usual, _, fallbacks = names.partition("|")
        ranked |= {key(name): (0, role) for name in usual.split()}
        ranked |= {key(name): (n, role) for n, name in enumerate(fallbacks.split(), _FALLBACK)}
    return ranked


_RANKED = _ranked_synonyms()


@lru_cache(maxsize=4096)
def meaning(name: str) -> tuple[int, str] | None:
    """The rank (0 is surest) and role of a name, if it has one."""
    if exact := _RANKED.get(key(name)):
        return exact
    plain = unicodedata.normalize("NFKC", name).casefold()
    if _ANOTHER_FIGURE.search(plain):
        return None
    bare = _ASIDE.sub("", plain)
    for form in (_DECORATION.sub("", plain), bare, _DECORATION.sub("", bare)):
        if found := _RANKED.get(key(form)):
            return max(found[0], _DECORATED), found[1]
    return None


def role_of(name: str) -> str | None:
    found = meaning(name)
    return found[1] if found else None


def is_sure(name: str) -> bool:
    """Whether the name has a role by more than a fallback such as "Price" or "Name"."""
    found = meaning(name)
    return found is not None and found[0] < _FALLBACK


def find_roles(names: Iterable[str]) -> dict[str, list[str]]:
    """For each role, the columns with the best claim to it."""
    names = list(names)
    by_key = {key(name): name for name in names}
    claims = [(*found, name) for name in names if (found := meaning(name))]
    if by_key.keys() >= set("ohlc") and len(names) <= _MOST_COLUMNS_WITH_LETTERS:
        claims += [(0, role, by_key[short]) for short, role in _LETTERS.items() if short in by_key]
    best = {role: rank for rank, role, _ in sorted(claims, reverse=True)}
    return {
        role: [name for rank, claim, name in claims if (rank, claim) == (best[role], role)]
        for role in ROLES
        if role in best
    }


def distinct(names: Iterable[str]) -> list[str]:
    """Printable names, with a number for an empty one and for each repeat."""
    result: dict[str, None] = {}
    for position, raw in enumerate(names, 1):
        name = printable(raw) or f"column {position}"
        while name in result:
            name = f"{name} ({position})"
        result[name] = None
    return list(result)


def rename(names: list[str], columns: Columns) -> list[str]:
    """Apply `--columns`: every name in order, or `role=name` pairs. `SKIP` marks an unused one."""
    if not columns:
        return names
    if not isinstance(columns, Mapping):
        given = columns.split(",") if isinstance(columns, str) else columns
        parts = [part.strip() for part in given]
        if not any("=" in part for part in parts):
            if len(parts) > len(names):
                raise InputError(f"--columns has {len(parts)} names for {len(names)} columns.")
            return [part or SKIP for part in parts] + [SKIP] * (len(names) - len(parts))
        columns = dict(part.partition("=")[::2] for part in parts)
    named = {_role(role): str(name).strip() for role, name in columns.items()}
    chosen = {_position(names, name): role for role, name in named.items() if name != SKIP}
    return [
        chosen.get(position, SKIP if role_of(name) in named else name)
        for position, name in enumerate(names)
    ]


def _role(word: str) -> str:
    if role := role_of(word):
        return role
    hint = did_you_mean(word, ROLES) or f" The roles are {', '.join(ROLES)}."
    form = "Write pairs as ROLE=COLUMN, such as close=Last."
    raise InputError(f"--columns has no role {word!r}.{hint} {form}")


def _position(names: list[str], wanted: str) -> int:
    for spelled in (names, [name.casefold() for name in names]):
        for form in (wanted, wanted.casefold()):
            if form in spelled:
                return spelled.index(form)
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    hint = did_you_mean(wanted, names) or f" The columns are {some(names)}."
    raise InputError(f"--columns names {wanted!r}, which is not a column.{hint}")


def find_column(table: Any, given: str | None, usual: Sequence[str] = (), option: str = "") -> Any:
    """The column that `option` names, in any case; or else the first usual one, or None."""
    names = {str(name).casefold(): name for name in table.columns}
    if given is None:
        return next((names[name] for name in usual if name in names), None)
    if given.casefold() not in names:
        hint = did_you_mean(given, table.columns) or f" There are: {some(table.columns)}."
        raise InputError(f"{option}: there is no column '{given}'.{hint}")
    return names[given.casefold()]
