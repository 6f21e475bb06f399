"""Numbers as people write them. The decimal mark is decided for a whole column."""

import numpy as np
import pandas as pd

MISSING = (
    *("", "-", "--", "---", "\u2013", "\u2014", ".", "..", "?", "null", "none", "nil", "nan"),
    *("na", "n/a", "n.a.", "n/d", "nd", "<na>", "nat", "\\n", "inf", "-inf", "+inf", "infinity"),
    *("-infinity", "#n/a", "#n/a n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"),
)

_EXPONENT = r"(?:[eE][-+]?\d{1,3})?"
_FORMS = {  # by decimal mark; India groups by two above the thousands
    ".": rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}})(?:\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?|,\d+){_EXPONENT}",
}
_CURRENCY = (
    r"(?:[A-Z]{0,3}[$€£¥₹₩₽₺₫₪฿元円원]|USD|EUR|GB[PXp]|JPY|CHF|CAD|AUD|CNY|HKD|INR|SEK|NOK|DKK|PLN"
    r"|BRL|Rs\.?|kr\.?|zł)"
)
_SCALES = {
    "[kK]": "e3",
    "(?:M|m|Mio\\.?|mn)": "e6",
    "(?:B|bn|Mrd\\.?)": "e9",
    "T": "e12",
    "[万萬]": "e4",
    "[亿億]": "e8",
    "%": "e-2",
}


def tidy(cells: pd.Series) -> pd.Series:
    """Text without outer spaces or full-width letters. An empty cell is NaN."""
    text = cells.astype("str")
    if not text.dropna().str.isascii().all():
        text = text.str.normalize("NFKC")
    text = text.str.strip()
    return text.mask(text == "")


def bare(cells: pd.Series) -> pd.Series:
    """Text as digits, marks, sign and exponent alone. Words such as "null" become NaN."""
    text = tidy(cells)
    text = text.mask(text.str.lower().isin(MISSING))
    if not text.str.contains(r"[^-0-9.,]|\d-$").any():
        return text
    for pattern, plain in (
        (r"^(?:'|=\")|\"$", ""),  # a spreadsheet's ways to mark text
        ("[\u2212\u2013]", "-"),
        (rf"^([-+(]?) ?{_CURRENCY} ?", r"\1"),
        (rf" ?{_CURRENCY}(\)?)$", r"\1"),
        (r"^\((.*)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
        ("[ '\u2019](\\d{3})", r"\1"),
        *((rf"(\d) ?{suffix}$", rf"\1{power}") for suffix, power in _SCALES.items()),
    ):
        text = text.str.replace(pattern, plain, regex=True)
    return text


def is_number(text: pd.Series) -> pd.Series:
    """Which bare cells are numbers under either decimal mark."""
    return text.str.fullmatch(f"(?:{_FORMS['.']}|{_FORMS[',']})")


def decimal_mark(text: pd.Series) -> str | None:
    """The mark that reads more of the bare cells, or None if both read them equally well."""
    point, comma = (text.str.fullmatch(form).sum() for form in _FORMS.values())
    return None if point == comma else "." if point > comma else ","


def smoother_mark(text: pd.Series) -> str | None:
    """In "998" then "1,002" the comma groups thousands, or the column would jump 1,000-fold."""
    point, comma = (
        (np.abs(np.diff(np.log(values[values > 0]))) > np.log(300)).sum()
        for values in (to_numbers(text, mark).to_numpy() for mark in _FORMS)
    )
    return None if point == comma else "." if point < comma else ","


def to_numbers(text: pd.Series, mark: str) -> pd.Series:
    """Bare cells as floats, NaN where they are no number under this decimal mark."""
    text = text.where(text.str.fullmatch(_FORMS[mark]))
    text = text.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    return text.astype("float64[pyarrow]").astype(float)
