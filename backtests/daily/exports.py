"""The positions and cash in a broker's export, or in a plain list of holdings."""

import csv
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from feeds.errors import InputError
from feeds.tables import numbers
from feeds.tables.table import opened
from feeds.wording import printable, some

_HEADINGS = {  # the likeliest first
    "symbol": r"ticker|symbool|symbole?|financial instrument|instrument|code|codice|isin",
    "shares": r"shares|quantity|qty|position|pos|units|aantal|anzahl|quantit[éà]|cantidad|amount",
    "value": r"(?:value|waarde|wert|montant|valore?) (?:in|en) \w{3}|current value|market value|"
    r"mkt val|position ?value|value",
    "name": r"description|product|produkt|produit|producto|prodotto|name",
    "kind": r"security type|asset type|asset category|asset ?class",
    "detail": r"datadiscriminator|levelofdetail",
    "account": r"account number|account|clientaccountid",
    "currency": r"currency|currencyprimary|ccy",
    "side": r"side|long",
}
_CASH = re.compile(
    r"(?i)(\$|futures |(?P<code>[a-z]{3})[ .])?cash"
    r"(\W*$| ?(&|and) | balance| ?\((?P<after>\w{3})\))"
    r"|pending activity|\w+\*\*$|[a-z]{3}xx$"  # American money funds end in XX
)
_MONEY_FUND = re.compile(r"(?i)money market|money fund|^cash$")
_TOTAL = re.compile(r"(?i)((account|positions|grand|sub) ?)?totals?:?$|futures positions")
_SECTION_ROWS = ("Header", "Data", "Total", "SubTotal")
_REMEDY = "a header `ticker,shares`, a row for each holding, and one for CASH"


class Statement(NamedTuple):
    positions: list[tuple[str, float]]
    cash: float | None
    currency: str | None = None  # of the cash, if the file says
    currencies: Mapping[str, set[str]] = {}  # of each symbol's rows
    values: Mapping[str, float] = {}  # of each short position


class _Row(NamedTuple):
    """A position, or cash if it has no symbol."""

    symbol: str
    amount: str
    cells: list[str]  # its other numbers, which may show the decimal mark
    account: str = ""
    currency: str | None = None
    value: str = ""
    is_short: bool = False


def read_statement(path: str | os.PathLike[str]) -> Statement:
    name, parts = opened(path)
    text = "\n".join(
        part.content.to_csv(index=False)
        if isinstance(part.content, pd.DataFrame)
        else bytes(part.content).decode()
        for part in parts
    )
    tables = {mark: list(_rows(text, mark, name)) for mark in ",;\t|"}
    delimiter = max(tables, key=lambda mark: len(tables[mark]))
    if not (rows := tables[delimiter]):
        raise InputError(f"{name} shows no positions. It needs a broker's export, or {_REMEDY}.")
    if len(accounts := {row.account for row in rows} - {""}) > 1:
        raise InputError(
            f"{name} holds {len(accounts)} accounts, whose cash cannot be pooled. Export only the "
            "one that trades this strategy."
        )
    amounts, values = _amounts(rows, name, delimiter)
    statement = pd.DataFrame(rows).assign(amount=amounts, value=values)
    statement.loc[statement.is_short, "amount"] = -statement.amount.abs()
    held, cash = statement[statement.symbol != ""], statement[statement.symbol == ""]
    if len(codes := set(cash.currency[cash.amount != 0].dropna())) > 1:
        raise InputError(
            f"{name} has cash in {some(sorted(codes))}. Leave one row of cash, with the total in "
            "the currency of the prices."
        )
    return Statement(
        list(zip(held.symbol, held.amount, strict=True)),
        float(cash.amount.sum()) if len(cash) else None,
        next(iter(codes), None),
        held.dropna(subset="currency").groupby("symbol").currency.agg(set).to_dict(),
        held[held.amount < 0].dropna(subset="value").groupby("symbol").value.sum().to_dict(),
    )


def _rows(text: str, delimiter: str, name: str) -> Iterator[_Row]:
    """Each header holds for the rows under it. Interactive Brokers' name their section too."""
    columns: dict[str, int] = {}
    header, account, base = list[str](), 1, None
    try:
        lines = list(csv.reader(text.splitlines(), delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return
    lines = [[cell.strip() for cell in line] for line in lines]
    yield from _ending_cash(lines)
    for cells in lines:
        section, kind = [*cells, "", ""][:2]
        if kind == "Data" and cells[2:3] == ["Base Currency"]:
            base = cells[-1]
        elif kind == "Data" and cells[2:4] == ["Ending Cash", "Base Currency Summary"]:
            yield _Row("", [*cells, ""][4], [], currency=base)
        elif "EndingCash" in cells or (kind in _SECTION_ROWS and section != "Open Positions"):
            columns = {}
        elif {"symbol", "shares"} <= (found := _columns(cells)).keys():
            account += cells == header and kind != "Header"  # each account's table has its own
            columns, header = found, cells
        elif columns and sum(map(bool, cells)) > 1 and kind not in ("Total", "SubTotal"):
            if any(cells[len(header) :]):
                raise InputError(
                    f"{name} has more cells than headings in the row of {printable(section)[:30]}. "
                    "Write its number without separators."
                )
            yield from _read(cells + [""] * len(header), header, columns, account)
        elif columns and len(header) == 2 and section and not section.startswith("#"):
            yield _Row(section, "", [])


def _ending_cash(lines: list[list[str]]) -> list[_Row]:
    """Of a Flex query, whose summary in the base currency stands for all its rows."""
    rows, header = list[_Row](), list[str]()
    for line in lines:
        cell = dict(zip(header, line, strict=True)) if len(line) == len(header) else {}
        if cell and _is_given(cell["EndingCash"]):
            rows.append(_Row("", cell["EndingCash"], [], currency=cell.get("CurrencyPrimary")))
        else:
            header = line if "EndingCash" in line else []
    return [row._replace(currency=None) for row in rows if row.currency == "BASE_SUMMARY"] or rows


def _columns(cells: list[str]) -> dict[str, int]:
    """`Qty (Quantity)` and `Symbol/ISIN` go by their first word."""
    names = [re.split(r" ?[(/]", cell.lower())[0] for cell in cells]
    return {
        role: places[0]
        for role, patterns in _HEADINGS.items()
        if (
            places := [
                at
                for pattern in re.split(r"\|(?![^(]*\))", patterns)
                for at, name in enumerate(names)
                if re.fullmatch(pattern, name)
            ]
        )
    }


def _read(cells: list[str], header: list[str], columns: dict[str, int], table: int) -> list[_Row]:
    cell = dict.fromkeys(_HEADINGS, "") | {role: cells[at] for role, at in columns.items()}
    symbol, label = cell["symbol"], cell["symbol"] or cell["name"]
    if not label or _TOTAL.match(label) or cell["detail"].lower() == "lot":
        return []
    account = cell["account"] or str(table)
    is_cash = bool((named := _CASH.match(label)) or _MONEY_FUND.search(cell["kind"]))
    if symbol.upper() == "CASH" and cell["name"] and _is_given(cell["shares"]):  # a bank's ticker
        is_cash = "cash" in f"{cell['name']} {cell['kind']}".lower()
    code = cell["currency"].upper() or None
    if not is_cash:
        is_short = cell["side"].lower() == "short"
        return [_Row(label, cell["shares"], cells, account, code, cell["value"], is_short)]
    if "value" in columns and (said := re.search(r" (?:in|en) (\w{3})$", header[columns["value"]])):
        code = said[1].upper()
    elif named and (named["code"] or named["after"]):
        code = (named["code"] or named["after"]).upper()
    given = [one for one in (cell["value"], cell["shares"], *cells[::-1]) if _is_given(one)]
    return [_Row("", [*given, "0"][0], cells, account, code)]


def _is_given(cell: str) -> bool:
    return bool(numbers.is_number(numbers.bare(pd.Series([cell]))).iloc[0])


def _amounts(rows: list[_Row], name: str, delimiter: str) -> tuple[pd.Series, pd.Series]:
    """Each row's amount, and its value if it has one."""
    text = numbers.bare(pd.Series([row.amount for row in rows]))
    others = numbers.bare(pd.Series([cell for row in rows for cell in row.cells] or [""]))
    point, comma = (numbers.to_numbers(text, mark) for mark in ".,")
    mark = numbers.decimal_mark(text) or numbers.decimal_mark(others)
    for row in (rows[at] for at in (point != comma).to_numpy().nonzero()[0] if mark is None):
        is_plain = delimiter == "," and (row.symbol or "." not in row.amount)
        if _is_given(row.amount) and not is_plain:
            raise InputError(
                f"{name} gives '{row.amount}' for {printable(row.symbol)[:30] or 'the cash'}, and "
                "that mark could stand for thousands or for decimals. Write the numbers without "
                "thousands separators, and give the cash two decimals."
            )
    amounts = comma if mark == "," else point
    for row in (rows[at] for at in amounts.isna().to_numpy().nonzero()[0]):
        raise InputError(
            f"{name} gives {row.amount[:30]!r} for {printable(row.symbol)[:30] or 'the cash'}. "
            "Write a number."
        )
    values = numbers.bare(pd.Series([row.value for row in rows]))
    return amounts, numbers.to_numbers(values, mark or ".")
