"""A folder of results, which replaces an earlier one only when asked and only whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from geomstats_hgpm.io.files import PathLike


def check_folder(folder: PathLike, overwrite: bool = False) -> None:
    """Refuse a place for results that is taken, or that cannot be written."""
    folder = Path(folder)
    places = [folder.absolute(), *folder.absolute().parents]
    nearest = next(place for place in places if os.path.lexists(place))
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is not a folder. Choose another place.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"{nearest} cannot be written. Choose another place.")
    if not overwrite and folder.exists() and any(folder.iterdir()):
        raise FileExistsError(
            f"{folder} is not empty. Choose another folder, or replace its results "
            "with overwrite=True."
        )


@contextmanager
def staged(folder: PathLike, kind: str, overwrite: bool) -> Iterator[Path]:
    """Give a scratch folder, whose files move into ``folder`` if all goes well.

    A hidden list records them, so that the next results of this ``kind`` remove these
    files and none of the user's.
    """
    check_folder(folder, overwrite)
    folder, record = Path(folder), Path(folder, f".{kind}")
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".draft") as draft:
        yield Path(draft)
        if record.exists():
            _remove(folder, set(record.read_text("utf-8").splitlines()))
        names = _files(Path(draft))
        record.write_text("\n".join(names), "utf-8")
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Path(draft, name).replace(folder / name)


def _files(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _remove(folder: Path, recorded: set[str]) -> None:
    # Only what is found inside the folder goes, whatever the record says.
    for name in recorded.intersection(_files(folder)):
        (folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            if not any((folder / parent).iterdir()):
                (folder / parent).rmdir()
