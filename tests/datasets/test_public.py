import runpy
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest

from geomstats_hgpm import read_cohort
from geomstats_hgpm.datasets import (
    fetch_berkeley,
    fetch_heart,
    fetch_liver,
    fetch_paquid,
    fetch_rats,
    load_storms,
    public,
)

SEED_SCRIPT = Path(__file__).parents[2] / ".ci" / "seed_cache.py"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """An empty folder on a loopback server, which stands in for every source."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(public, "_SOURCES", dict.fromkeys(public._SOURCES, url))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GEOMSTATS_HGPM_DATA", str(tmp_path / "cache"))
        yield folder
        server.shutdown()


def test_storms_lie_on_the_sphere_where_they_were():
    storms = load_storms()
    np.testing.assert_allclose(np.linalg.norm(storms.points, axis=1), 1)
    katrina = storms.table.query("subject == 'Katrina 2005'")
    assert (katrina["category"] == 5).all()
    latitude, longitude = np.radians([29.95, -90.07])
    new_orleans = np.cos(latitude) * np.array(
        [np.cos(longitude), np.sin(longitude), np.tan(latitude)]
    )
    assert 6371 * np.arccos(storms.points[katrina.index] @ new_orleans).min() < 100


def test_each_storm_is_one_track_from_time_zero():
    table = load_storms().table
    times = table.groupby("subject")["time"]
    assert times.ngroups == 654
    assert (times.first() == 0).all()
    assert times.is_monotonic_increasing.all()
    assert times.max().max() < 30
    assert "Zeta 2006" not in set(table["subject"])


@pytest.mark.parametrize(
    ("fetch", "table", "scores"),
    [
        (fetch_rats, "r/rats.csv", None),
        (fetch_paquid, "r/paquid.csv", ["MMSE", "BVRT", "IST"]),
        (fetch_heart, "heart/heart.csv", None),
    ],
)
def test_a_seeded_cache_gives_the_published_data(
    data_dir, tmp_path, served, fetch, table, scores
):
    runpy.run_path(SEED_SCRIPT)["seed_cache"](data_dir, tmp_path / "cache")
    cohort, expected = fetch(), read_cohort(data_dir / table, scores=scores)
    np.testing.assert_array_equal(cohort.points, expected.points)
    np.testing.assert_array_equal(cohort.faces, expected.faces)
    expected = expected.table.drop(columns="filename", errors="ignore")
    pd.testing.assert_frame_equal(cohort.table, expected, check_dtype=False)
    assert cohort.credit
    assert cohort.licence


def test_the_children_are_those_of_the_published_table(data_dir):
    cohort = fetch_berkeley(data_dir / "r")
    expected = pd.read_csv(data_dir / "scores" / "berkeley.csv")
    np.testing.assert_allclose(cohort.points[:, 0], expected["height"])
    np.testing.assert_allclose(cohort.table["time"], expected["time"])
    np.testing.assert_array_equal(cohort.table["sex"] == "male", expected["sex"] == 1)


def test_the_liver_patients_are_those_of_another_package(data_dir):
    cohort = fetch_liver(data_dir / "r")
    expected = pd.read_csv(data_dir / "scores" / "pbcseq.csv")
    np.testing.assert_allclose(cohort.points, expected[["bili", "albumin", "protime"]])
    np.testing.assert_allclose(
        cohort.table[["time", "years", "status"]],
        expected[["time", "fuyears", "status"]],
        rtol=1e-4,
    )


def test_a_download_replaces_an_altered_copy_and_is_kept(data_dir, tmp_path, served):
    (served / "rats.rda").write_bytes((data_dir / "r" / "rats.rda").read_bytes())
    (tmp_path / "rats.rda").write_text("altered")
    assert fetch_rats(tmp_path).points.shape == (144, 8, 2)
    (served / "rats.rda").unlink()
    assert fetch_rats(tmp_path).points.shape == (144, 8, 2)


def test_a_download_with_another_checksum_is_refused(served):
    (served / "rats.rda").write_text("<html>Sign in to this network</html>")
    with pytest.raises(ValueError, match="SHA256"):
        fetch_rats()


def test_a_failed_download_says_how_to_work_offline(served):
    with pytest.raises(OSError, match=r"rats\.rda.*GEOMSTATS_HGPM_DATA"):
        fetch_rats()
