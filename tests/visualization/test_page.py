"""The report in a real browser, with the network switched off."""

import shutil

import numpy as np
import pandas as pd
import pytest

from geomstats_hgpm import KendallShapeSpace, TimeShiftModel, io
from geomstats_hgpm.visualization.results import write_results
from geomstats_hgpm.visualization.results.predictions import SavedResults

TRACE = "document.getElementById('shape').data[0]"
CAMERA = "document.getElementById('shape')._fullLayout.scene._scene.getCamera().eye"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip(
        "playwright.sync_api", reason="Playwright is not installed"
    )
    names = ["chromium", "chromium-browser", "google-chrome"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("There is no Chromium on PATH")
    with api.sync_playwright() as driver:
        # This gives WebGL on a machine with no graphics card.
        options = ["--enable-unsafe-swiftshader"]
        yield driver.chromium.launch(executable_path=program, args=options)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a lone copy of a report, and fail on any error or request."""
    context, problems = browser.new_context(offline=True), []

    def open_report(folder):
        address = shutil.copyfile(
            folder / "report.html", tmp_path / "alone.html"
        ).as_uri()
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda said: said.type == "error" and problems.append(said.text)
        )
        page.on("request", lambda ask: ask.url != address and problems.append(ask.url))
        page.goto(address)
        return page

    yield open_report
    context.close()
    assert not problems


def drawn(page, axes="xyz"):
    return np.transpose([page.evaluate(f"{TRACE}.{axis}") for axis in axes])


def test_the_slider_and_the_profile_move_the_mesh(visit, hostile_results):
    folder, model, _ = hostile_results
    page, (name,) = visit(folder), model.covariates
    rows = pd.DataFrame({"time": [0, 0.5], name: "../x"})
    expected = SavedResults.load(folder).predict(rows).shapes
    page.select_option("#profile", label=f"{name} = ../x")
    np.testing.assert_allclose(drawn(page), expected[0], atol=0.01)

    shape, camera = page.locator("#shape"), page.evaluate(CAMERA)
    shape.drag_to(
        shape,
        source_position={"x": 400, "y": 200},
        target_position={"x": 500, "y": 220},
        steps=3,
    )
    before, turned = shape.screenshot(), page.evaluate(CAMERA)
    assert turned != pytest.approx(camera, abs=0.05)
    for _ in range(2):
        page.press("#time", "ArrowRight")
    assert page.text_content("#now") == "0.50"
    np.testing.assert_allclose(drawn(page), expected[1], atol=0.01)
    distance = np.linalg.norm(expected[1] - expected[0], axis=1)
    np.testing.assert_allclose(
        page.evaluate(f"{TRACE}.customdata"), distance, atol=0.01
    )
    assert shape.screenshot() != before
    assert page.evaluate(CAMERA) == pytest.approx(turned, abs=0.05)

    page.select_option("#coloring", "0")
    (table,) = map(pd.read_csv, folder.glob("tables/map_*.csv"))
    shown = np.array(page.evaluate(f"{TRACE}.customdata"))
    significant = table["effect"][table["pvalue"] <= 0.05]
    assert len(significant)
    np.testing.assert_allclose(
        np.sort(shown[np.isfinite(shown)]), np.sort(significant), 1e-5
    )

    assert page.evaluate("window.hit") is None
    assert page.locator("b").count() == 0
    assert page.locator("td", has_text="<script>window.hit=1</script>").count()
    assert page.evaluate(
        "[...document.images].every((image) => image.naturalWidth > 100)"
    )


def test_planar_landmarks_of_a_time_shift_model_move_too(visit, tmp_path):
    rng = np.random.default_rng(0)
    base, velocity = rng.normal(size=(2, 6, 2))
    subject, time = np.divmod(np.arange(48), 4)
    stage = (time - rng.normal(size=12)[subject])[:, None, None]
    points = base + 0.05 * stage * velocity + rng.normal(0, 0.005, (48, 6, 2))
    cohort = io.Cohort(pd.DataFrame({"subject": subject, "time": time}), points)
    model = TimeShiftModel(KendallShapeSpace(6, 2), n_sources=1).fit(
        cohort.table, points
    )
    page = visit(write_results(tmp_path / "out", model, cohort, n_times=4).parent)
    page.press("#time", "End")
    saved = SavedResults.load(tmp_path / "out")
    expected = saved.predict(pd.DataFrame({"time": [3]})).shapes[0]
    np.testing.assert_allclose(drawn(page, "xy"), expected, atol=1e-3)
    assert page.locator("#shape .trace").first.locator(".point").count() == 6
    assert "mode 1 at +2 SD" in page.inner_text("#profile")
