"""Guards on the files that are read and written."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, TypeAlias
from uuid import uuid4

PathLike: TypeAlias = str | os.PathLike[str]

GIB = 2**30
_PLAIN_NAME = re.compile(r"[a-z0-9]([\w.-]{0,78}[a-z0-9])?", re.IGNORECASE | re.ASCII)
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_KINDS = {
    suffix: kind
    for kind, suffixes in {
        "a workbook that is not .xlsx": ".xls .xlsb .ods .numbers",
        "an R data file": ".rds .rda .rdata",
        "a MATLAB file": ".mat",
        "a NumPy file": ".npy .npz",
        "a Python pickle": ".pkl .pickle",
        "an HDF5 file": ".h5 .hdf5",
        "a Feather file": ".feather .arrow",
        "a JSON file": ".json",
        "a database": ".db .sqlite .mdb .accdb",
        "a document": ".pdf .doc .docx .rtf .html",
        "an archive": ".tar .tgz .7z .rar .zst .mrb",
        "a saved model": ".hgpm",
        "an image": ".nii .nrrd .nhdr .mha .mhd .mgz .dcm .vti .png .jpg .tif .tiff",
        "an OFF mesh": ".off",
        "a MeshLab list of picked points": ".pp",
        "a Landmark Editor file": ".pts",
    }.items()
    for suffix in suffixes.split()
}


def kind_of(path: Path) -> str | None:
    """Say what a file that is not read is, if its name tells."""
    return _KINDS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def check_size(n_bytes: int, limit: int, advice: str) -> None:
    """Refuse an input that is larger than its limit."""
    if n_bytes > limit:
        raise ValueError(
            f"{n_bytes / GIB:.1f} GiB is past the limit of {limit / GIB:g} GiB. "
            + advice
        )


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the place of a mistake in front of its message."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error.__cause__


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    """Stop before anything is written if one of the files is there already."""
    for path in paths:
        if not overwrite and os.path.lexists(path):
            raise FileExistsError(
                f"{path} exists already. Choose another place, or ask to overwrite."
            )


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """Open a file that appears under its name only once it is complete."""
    refuse_existing([path], overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("xb") as stream:
            yield stream
        refuse_existing([path], overwrite)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def safe_name(text: object) -> str:
    """Turn any label into a file name that is valid on every system.

    A plain label is kept. Any other gets a digest, so that labels stay distinct.

    Parameters
    ----------
    text : object
        The label, which is first turned into text.

    Returns
    -------
    name : str

    Examples
    --------
    >>> safe_name("s07"), safe_name("../x")
    ('s07', 'x-d6b96a97')
    """
    label = str(text)
    if _PLAIN_NAME.fullmatch(label) and not _WINDOWS_DEVICE.match(label):
        return label
    return _with_digest(label)


def safe_names(texts: Iterable[object]) -> list[str]:
    """Give safe names that also differ where the file system ignores case.

    Parameters
    ----------
    texts : iterable
        The labels, as for `safe_name`.

    Returns
    -------
    names : list of str
        One for each label.
    """
    names: dict[str, str] = {}
    for position, text in enumerate(texts):
        name = safe_name(text)
        if name.lower() in names:
            name = _with_digest(f"{text} {position}")
        names[name.lower()] = name
    return list(names.values())


def _with_digest(label: str) -> str:
    letters = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode()
    words = "_".join(re.findall(r"[^\W_]+", letters))[:70] or "name"
    return f"{words}-{sha256(label.encode(errors='replace')).hexdigest()[:8]}"
