"""The options of `load_market`, parsed and checked."""

import pandas as pd

from feeds.errors import InputError


def parse_date(text: object, flag: str) -> pd.Timestamp:
    try:
        return pd.Timestamp(text)
    except ValueError:
        raise InputError(f"{flag} {text!r} is not a date. Write it as 2015-06-30.") from None
