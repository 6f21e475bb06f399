"""`@FILE`: a list of tickers."""

import csv
import re

from feeds.errors import InputError
from feeds.tables.files import open_file
from feeds.tables.names import find_roles
from feeds.tables.table import existing_path


def read_names(path: str) -> list[str]:
    """A table's column of tickers; or else words, apart from comments that start with #."""
    try:
        content = open_file(existing_path(path))[0].content
    except InputError as error:
        raise InputError(f"Cannot read the list @{path}: {error}") from None
    text = content.decode() if isinstance(content, bytes) else ""
    lines = [
        line for line in re.sub(r"(?m)^(#|```).*|^sep=.$", "", text).splitlines() if line.strip()
    ]
    rows = list(csv.reader(lines, delimiter=max(",;\t", key="".join(lines[:1]).count)))
    for at, row in enumerate(rows[:5]):
        heading = find_roles(row).get("ticker", [""])[0]
        if len(heading.strip()) > 4:  # a shorter one, such as TIC, may be a ticker
            column = row.index(heading)
            names = [row[column].strip() for row in rows[at + 1 :] if len(row) > column]
            break
    else:
        names = re.findall(r"""[^\s,;"']+""", re.sub("#.*", "", "\n".join(lines)))
    if not any(names):
        raise InputError(f"@{path} lists no ticker. Write one on each line.")
    return names
