import itertools
import os
import shutil
from pathlib import Path

import pytest

from geomstats_hgpm import io
from geomstats_hgpm.visualization.results.folder import check_folder, staged

OLD = {"model.hgpm": b"old", "tables/a.csv": b"old", "meshes/gone/a.vtk": b"old"}
NEW = {"model.hgpm": b"new", "tables/a.csv": b"new", "figures/b.png": b"new"}


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def visible(folder):
    return {name: data for name, data in contents(folder).items() if name[0] != "."}


def write(folder, files, overwrite=True):
    with staged(folder, "results", overwrite) as draft:
        for name, data in files.items():
            io.write_text(draft / name, data.decode())


def before_each_change(monkeypatch, action):
    """Call an action before each file is moved or deleted."""
    for name in ("replace", "rename", "unlink"):
        original = getattr(Path, name)

        def change(path, *rest, original=original, **options):
            action()
            return original(path, *rest, **options)

        monkeypatch.setattr(Path, name, change)


def test_overwriting_removes_the_earlier_results_and_nothing_else(tmp_path):
    folder = tmp_path / "out"
    with staged(folder, "results", overwrite=False) as draft:
        io.write_text(draft / "meshes/old/a.vtk", "old")
    for path in (folder / "meshes/mine.vtk", tmp_path / "outside"):
        path.write_text("mine")
    with (folder / ".results").open("a") as record:
        record.write("\n../outside")
    with pytest.raises(FileExistsError), staged(folder, "results", overwrite=False):
        pass
    with staged(folder, "results", overwrite=True) as draft:
        io.write_text(draft / "new.csv", "new")
    assert set(contents(tmp_path)) == {
        "out/.results",
        "out/new.csv",
        "out/meshes/mine.vtk",
        "outside",
    }
    assert not (folder / "meshes/old").exists()


def test_a_failure_leaves_the_earlier_results_whole(tmp_path):
    with staged(tmp_path, "results", overwrite=False) as draft:
        io.write_text(draft / "report.html", "old")
    before = contents(tmp_path)
    with pytest.raises(OSError), staged(tmp_path, "results", overwrite=True) as draft:
        io.write_text(draft / "report.html", "new")
        raise OSError("The disk is full.")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("earlier", [OLD, {}], ids=["replacing", "first"])
def test_a_run_killed_at_any_moment_leaves_a_whole_set_and_blocks_nothing(
    tmp_path, monkeypatch, earlier
):
    folder, moments = tmp_path / "out", []
    if earlier:
        write(folder, earlier)
    with monkeypatch.context() as patch:
        before_each_change(
            patch,
            lambda: moments.append(
                shutil.copytree(folder, tmp_path / str(len(moments)))
            ),
        )
        write(folder, NEW)
    assert len(moments) > 2 * len(NEW)
    for left in moments:
        assert earlier in (visible(left), visible(left / "earlier-results.backup"))
        write(left, NEW, overwrite=bool(earlier))
        assert contents(left) == contents(folder)
    assert visible(folder) == NEW


@pytest.mark.parametrize("error", [KeyboardInterrupt, PermissionError])
def test_an_error_at_any_moment_puts_the_earlier_results_back(
    tmp_path, monkeypatch, error
):
    write(tmp_path, OLD)
    before = contents(tmp_path)
    for moment in itertools.count():
        left = itertools.count(moment, -1)

        def fail(left=left):
            if not next(left):
                raise error

        with monkeypatch.context() as patch:
            before_each_change(patch, fail)
            try:
                write(tmp_path, NEW)
                break
            except error:
                assert contents(tmp_path) == before
    assert moment > 2 * len(NEW) and visible(tmp_path) == NEW


def test_a_read_only_subfolder_is_refused_before_the_fit(tmp_path, monkeypatch):
    write(tmp_path, OLD)
    monkeypatch.setattr(os, "access", lambda place, _: place.name != "tables")
    with pytest.raises(PermissionError, match="tables cannot be written"):
        check_folder(tmp_path, "results", overwrite=True)


def test_two_runs_at_once_do_not_mix_their_files(tmp_path):
    with (
        pytest.raises(FileExistsError, match="Another run"),
        staged(tmp_path, "results", overwrite=True) as draft,
    ):
        write(tmp_path, NEW)
        io.write_text(draft / "model.hgpm", "slower")
    assert visible(tmp_path) == NEW
