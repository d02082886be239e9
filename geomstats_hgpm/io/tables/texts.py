"""The delimited text of a plain file, a compressed one, or the sheets of a workbook."""

import bz2
import codecs
import csv
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path
from typing import Any, TextIO, TypeAlias
from zipfile import BadZipFile, ZipFile

from geomstats_hgpm._extras import require
from geomstats_hgpm.io.files import GIB, check_size

MAX_TABLE_BYTES = 2 * GIB
TOO_LARGE = "Keep each shape in a file of its own, and list the files in the table."
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

Opener: TypeAlias = Callable[[], AbstractContextManager[TextIO]]

_SIGNATURES = {
    b"PK\x03\x04": "a workbook or a zip archive (.xlsx, .zip)",
    b"\x1f\x8b": "compressed (.gz)",
    b"<stata_dta>": "a Stata file (.dta)",
    b"$FL2": "an SPSS file (.sav)",
    b"PAR1\x15": "a Parquet file (.parquet)",
}


def texts_of(path: Path, sheet: str | None, encoding: str) -> dict[str, Opener]:
    """Give what opens each text that could hold the table, by its name."""
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}.") from None
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        texts = _worksheets(path, sheet)
        return {name: partial(StringIO, text) for name, text in texts.items()}
    open_bytes: Callable[[], Any] = partial(path.open, "rb")
    if path.suffix.lower() in _UNPACKERS:
        open_bytes = partial(BytesIO, _unpacked(path))
    with open_bytes() as stream:
        start = stream.read(16)
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            raise ValueError(
                f"It is {kind}, not text. Unpack it or give it its own suffix."
            )
    return {path.name: partial(_decoded, open_bytes, encoding)}


@contextmanager
def _decoded(open_bytes: Callable[[], Any], encoding: str) -> Iterator[TextIO]:
    try:
        with TextIOWrapper(open_bytes(), encoding) as stream:
            yield stream
    except UnicodeError:
        raise ValueError(
            f"It is not {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or "
            "give its encoding, such as 'cp1252' or 'utf-16'."
        ) from None


@contextmanager
def _only_member(path: Path) -> Iterator[Any]:
    with ZipFile(path) as archive:
        names = [
            name
            for name in archive.namelist()
            if name[-1] != "/" and "__MACOSX/" not in name
        ]
        if len(names) != 1:
            raise ValueError(f"It holds {len(names)} files, not one table. Unpack it.")
        with archive.open(names[0]) as stream:
            yield stream


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def _unpacked(path: Path) -> bytes:
    content = BytesIO()
    try:
        with _UNPACKERS[path.suffix.lower()](path) as stream:
            while content.write(stream.read(2**24)):
                check_size(content.tell(), MAX_TABLE_BYTES, TOO_LARGE)
    except (
        OSError,
        EOFError,
        RuntimeError,
        BadZipFile,
        lzma.LZMAError,
        zlib.error,
    ) as error:
        raise ValueError(
            f"It is cut short, locked, or not a {path.suffix} file ({error})."
        ) from None
    return content.getvalue()


def _worksheets(path: Path, sheet: str | None) -> dict[str, str]:
    """Turn a workbook's sheets into CSV text, so that one parser serves all tables."""
    openpyxl = require("openpyxl", "excel")
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_size(size, MAX_TABLE_BYTES, TOO_LARGE)
        with path.open("rb") as stream:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            if sheet is not None and sheet not in book.sheetnames:
                raise ValueError(f"It has no sheet {sheet!r}, only {book.sheetnames}.")
            return {
                page.title: _as_csv(page)
                for page in book.worksheets
                if page.title == sheet or (not sheet and page.sheet_state == "visible")
            }
    except (BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise ValueError(
            f"It is damaged, locked by a password, or not an xlsx workbook ({error})."
        ) from None


def _as_csv(page: Any) -> str:
    page.reset_dimensions()
    rows = [[_shown(cell) for cell in row] for row in page.iter_rows()]
    width = max(map(len, rows), default=0)
    text = StringIO()
    csv.writer(text).writerows(row + [None] * (width - len(row)) for row in rows)
    return text.getvalue()


def _shown(cell: Any) -> Any:
    """Keep the zeros of a label such as 007, which Excel holds as 7 and a format."""
    if isinstance(cell.value, int) and set(cell.number_format) == {"0"}:
        return f"{cell.value:0{len(cell.number_format)}}"
    return cell.value
