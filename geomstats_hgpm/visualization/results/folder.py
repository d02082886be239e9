"""A folder of results, which replaces an earlier one only when asked and only whole.

New files are written to a hidden draft. The files that they will replace are copied to
a backup, which stands until the last new file is in place. Any error restores that
backup, and so does the next run after one that was killed.
"""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from geomstats_hgpm.io.files import PathLike

_ADDED = ".added"


def check_folder(folder: PathLike, kind: str, overwrite: bool = False) -> None:
    """Refuse a place for results that is taken, or that cannot be written.

    Parameters
    ----------
    folder, kind, overwrite
        As for `staged`.
    """
    folder = Path(folder)
    places = [folder.absolute(), *folder.absolute().parents]
    nearest = next(place for place in places if os.path.lexists(place))
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is not a folder. Choose another place.")
    earlier = _listed(folder, folder / f".{kind}")
    for place in sorted({nearest, *((folder / name).parent for name in earlier)}):
        if not os.access(place, os.W_OK | os.X_OK):
            raise PermissionError(f"{place} cannot be written. Choose another place.")
    if not overwrite and _is_taken(folder, kind):
        raise FileExistsError(
            f"{folder} is not empty. Choose another folder, or replace its results "
            "with overwrite=True."
        )


@contextmanager
def staged(folder: PathLike, kind: str, overwrite: bool) -> Iterator[Path]:
    """Give an empty draft, whose files move into a folder if all goes well.

    Parameters
    ----------
    folder : path
    kind : str
        Names the hidden list of these files, by which the next results of this kind
        remove them and none of the user's.
    overwrite : bool
        Whether the folder may hold files.

    Yields
    ------
    draft : Path
    """
    check_folder(folder, kind, overwrite)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for abandoned in folder.glob(f".{kind}-draft-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with TemporaryDirectory(dir=folder, prefix=f".{kind}-draft-") as name:
        scratch = Path(name)
        _restore(folder, kind, scratch)
        (draft := scratch / "new").mkdir()
        (record := draft / f".{kind}").touch()
        yield draft
        if not record.exists():
            raise FileExistsError(f"Another run is writing to {folder}.")
        record.write_text("\n".join(sorted(_files(draft))), "utf-8")
        try:
            _swap(folder, kind, draft, scratch)
        finally:
            _restore(folder, kind, scratch)


def _backup(folder: Path, kind: str) -> Path:
    return folder / f"earlier-{kind}.backup"


def _is_taken(folder: Path, kind: str) -> bool:
    """Tell whether a folder holds more than a killed run left there."""
    added = _backup(folder, kind) / _ADDED
    left = _listed(folder, added) | {added.relative_to(folder).as_posix()}
    names = (name for name in _walk(folder) if name not in left)
    return any(not name.startswith(f".{kind}-draft-") for name in names)


def _swap(folder: Path, kind: str, draft: Path, scratch: Path) -> None:
    new = _files(draft)
    stale = _listed(folder, folder / f".{kind}") - new
    replaced = {name for name in new if (folder / name).is_file()}
    (copy := scratch / "earlier").mkdir()
    for name in stale | replaced:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, copy / name)
    (copy / _ADDED).write_text("\n".join(new - replaced), "utf-8")
    backup = copy.rename(_backup(folder, kind))
    for name in sorted(new):
        _move(draft / name, folder / name)
    _remove(folder, stale)
    backup.rename(copy)


def _restore(folder: Path, kind: str, scratch: Path) -> None:
    """Undo a swap that did not finish, if there is one."""
    backup = _backup(folder, kind)
    if not (backup / _ADDED).exists():
        return
    _remove(folder, _listed(folder, backup / _ADDED))
    for name in _files(backup) - {_ADDED}:
        kept, place = backup / name, folder / name
        if not (place.is_file() and filecmp.cmp(kept, place, shallow=False)):
            _move(Path(shutil.copy2(kept, scratch / "restored")), place)
    shutil.rmtree(backup.rename(scratch / "undone"), ignore_errors=True)


def _walk(folder: Path) -> Iterator[str]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return (path.relative_to(folder).as_posix() for path in paths)


def _files(folder: Path) -> set[str]:
    return set(_walk(folder))


def _listed(folder: Path, record: Path) -> set[str]:
    """Read a list of files. Only those inside the folder count, whatever it says."""
    if not record.is_file():
        return set()
    return _files(folder).intersection(record.read_text("utf-8").splitlines())


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _remove(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        (folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            if not any((folder / parent).iterdir()):
                (folder / parent).rmdir()
