"""A file's content, unpacked and decoded, within the size limit."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from mmap import ACCESS_READ, mmap
from pathlib import Path
from zipfile import ZipFile

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow

from feeds.errors import InputError
from feeds.tables.parts import Part, Text, json_tables, sections, sheets

SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".prn", ".xlsx", ".xls", ".parquet", ".pq", ".arff", ".json"),
    *(".gz", ".zip"),
)
MAX_BYTES = 2**30
MAX_CELLS = 150_000_000
MAX_SWELLING = 100  # prices pack 3 to 10 times

_JSON = re.compile(rb"\s*(\{|\[\s*[\[{])")
_SAMPLE_BYTES = 2**18
_SMALL_BYTES = 2**25  # anything may swell to this size
_MAPPED_BYTES = 2**24  # a larger file is worth not copying
_ENCODINGS = [  # a table has few letters to judge by, so each further one brings wrong guesses
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1250", "gb18030", "cp950", "cp932", "cp949", "cp1251"),
]


def open_file(path: Path) -> list[Part]:
    """The tables that a file holds."""
    if path.is_dir():
        return [Part(_dataset(path), "partitioned Parquet")]
    with _damage_reported("file"), path.open("rb") as file:
        _check_size(path.stat().st_size, MAX_BYTES)
        if path.stat().st_size > _MAPPED_BYTES:
            mapped = mmap(file.fileno(), 0, access=ACCESS_READ)
            if _is_ready(mapped):
                return [Part(mapped, "utf-8 text")]
        content = file.read(path.stat().st_size or MAX_BYTES)  # a pipe has no size
    check_size = partial(_check_size, limit=_unpacked_limit(len(content)))
    packing = ""
    if content.startswith(b"\x1f\x8b"):
        content, packing = _gunzip(content), "gzip, "
    for _ in range(2):  # a workbook is a zip file, and may lie in another
        if content.startswith(b"PK\x03\x04"):
            with _damage_reported("workbook or zip file"), ZipFile(io.BytesIO(content)) as archive:
                check_size(sum(member.file_size for member in archive.infolist()))
                if "[Content_Types].xml" in archive.namelist():
                    return sheets(content, check_size)
                content, packing = _only_member(archive), "zip, "
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        with _damage_reported("workbook"):
            return sheets(content, check_size)
    if content.startswith(b"PAR1"):
        return [Part(_parquet(content), f"{packing}Parquet")]
    text, encoding = _decode(content)
    if _JSON.match(text):
        return json_tables(text, f"{packing}JSON")
    return sections(text, f"{packing}{encoding} text")


def is_dataset(folder: Path) -> bool:
    """Whether a folder is one table in Parquet, as Spark, Arrow and pandas write them."""
    return any(any(folder.glob(name)) for name in ("*=*/**/*.parquet", "part-*.parquet")) or (
        folder.suffix == ".parquet"
    )


def _dataset(folder: Path) -> pd.DataFrame:
    from pyarrow import dataset

    with _damage_reported("folder of Parquet files"):
        # As text, or the ticker 0050 would become 50.
        first = next(folder.glob("**/*.parquet")).relative_to(folder)
        keys = [(name.partition("=")[0], "string") for name in first.parts if "=" in name]
        partitioning = dataset.partitioning(pyarrow.schema(keys), flavor="hive")
        files = dataset.dataset(folder, partitioning=partitioning)
        check_cells(files.count_rows() * len(files.schema))
        return files.to_table().to_pandas()


def blocks(text: Text) -> list[np.ndarray]:
    """The bytes, in pieces that fit the processor's cache."""
    return np.array_split(np.frombuffer(text, np.uint8), len(text) // 2**18 + 1)


def _is_ready(text: mmap) -> bool:
    """Whether it is ASCII with no null byte or old Mac line end, and so needs no change."""
    is_ascii = all(block.view(np.int8).min() > 0 for block in blocks(text))
    return is_ascii and not (re.search(rb"\r[^\n]", text[:_SAMPLE_BYTES]) or _JSON.match(text))


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"it has over {MAX_CELLS:,} cells, the limit. Split it into smaller files."
        )


def _unpacked_limit(packed_size: int) -> int:
    return min(MAX_BYTES, max(_SMALL_BYTES, MAX_SWELLING * packed_size))


def _check_size(size: int, limit: int) -> None:
    if size <= limit:
        return
    if limit == MAX_BYTES:
        raise InputError(f"it holds over {limit / 2**20:,.0f} MB, the limit. Split it by date.")
    raise InputError(
        f"it swells to over {MAX_SWELLING} times its size, the limit for a packed file. "
        "If it really is a table, unpack it first."
    )


@contextmanager
def _damage_reported(kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError("permission to read it was denied. Close it, or copy it.") from None
    except Exception as error:  # each library has its own errors for damaged bytes
        cause = str(error)[:100]
        raise InputError(f"it is not a readable {kind} ({cause!r}). Save it again.") from error


def _gunzip(packed: bytes) -> bytes:
    source, content = io.BytesIO(packed), io.BytesIO()
    with _damage_reported("gzip file"), gzip.open(source) as file:
        while block := file.read(2**22):
            content.write(block)
            _check_size(content.tell(), _unpacked_limit(source.tell()))
    return content.getvalue()


def _only_member(archive: ZipFile) -> bytes:
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"it packs {len(names)} files. Unpack it, and name the folder.")
    return archive.read(names[0])


def _parquet(content: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    with _damage_reported("Parquet file"):
        file = parquet.ParquetFile(io.BytesIO(content))
        details = file.metadata
        check_cells(details.num_rows * details.num_columns)
        groups = (details.row_group(number) for number in range(details.num_row_groups))
        _check_size(sum(group.total_byte_size for group in groups), MAX_BYTES)
        return file.read().to_pandas()


def _decode(content: bytes) -> tuple[bytes, str]:
    """The first lines tell the encoding."""
    end = content.find(b"\n", _SAMPLE_BYTES)
    sample = content if end < 0 else content[: end - (content[end - 1] == 0) * (end % 2)]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10)
    # Its ranking is made for prose, and in a table it can put valid UTF-8 second.
    match = min(matches, key=lambda one: one.encoding != "utf_8", default=None)
    if match is None:
        raise InputError("it is not text, xlsx or Parquet. Save it as CSV (UTF-8).")
    encoding = "utf_8" if match.encoding == "ascii" else match.encoding
    if encoding != "utf_8" or not content.isascii():
        content = content.decode(encoding, errors="replace").encode()
    if b"\0" in content:  # pandas would end a number there
        raise InputError("it is not text, xlsx or Parquet, or it is damaged. Export it again.")
    content = content.removeprefix(codecs.BOM_UTF8)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content, encoding.replace("_", "-")
