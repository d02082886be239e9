"""A folder of results: the model, its tables, meshes and figures, and a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from geomstats_hgpm import io
from geomstats_hgpm.io.files import PathLike
from geomstats_hgpm.learning.hierarchical.model import (
    HierarchicalGeodesicPolynomialModel,
)
from geomstats_hgpm.learning.time_shift.model import TimeShiftModel
from geomstats_hgpm.visualization.results.folder import check_folder, staged
from geomstats_hgpm.visualization.results.hierarchical_report import hierarchical_report
from geomstats_hgpm.visualization.results.report import (
    Picture,
    Report,
    Table,
    require_report,
)
from geomstats_hgpm.visualization.results.study import Options
from geomstats_hgpm.visualization.results.time_shift_report import time_shift_report

MODEL_FILE = "model.hgpm"


def check_results(folder: PathLike, *, overwrite: bool = False, **options: Any) -> None:
    """Raise now, before a long fit, what `write_results` would raise on starting.

    Parameters
    ----------
    folder, overwrite, **options
        As for `write_results`.
    """
    Options(**options)
    check_folder(folder, "results", overwrite)
    require_report()


def write_results(
    folder: PathLike,
    model: HierarchicalGeodesicPolynomialModel | TimeShiftModel,
    cohort: io.Cohort,
    *,
    overwrite: bool = False,
    description: str = "",
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Path:
    """Test and draw a fitted model, and write it all to a folder.

    An analysis that the data cannot support is named in the report, with the reason.
    Shapes are written in the input's units, and in its mean pose if it has one.

    Parameters
    ----------
    folder : path
    model : HierarchicalGeodesicPolynomialModel or TimeShiftModel
        Fitted to ``cohort``.
    cohort : Cohort
        From `read_cohort`, or ``Cohort(X, y, faces, names)``.
    overwrite : bool
        Whether the folder may hold files. Earlier results are then replaced.
    description : str
        A line under the report's title, such as where the data come from.
    settings : dict, optional
        More for the report to list, and for the model's file to keep.
    n_permutations, n_resamples : int, default 999
        Of the hierarchical model's tests and bootstrap; 0 leaves them out.
    n_folds : int, default 5
        Of the cross-validation of its degree; 0 leaves that out.
    n_times : int, default 21
        The frames of a trajectory.
    alpha : float, default 0.05
        The level of maps and bands.
    random_state : int, default 0
    n_jobs : int, optional
    progress : bool, default True

    Returns
    -------
    report : Path
        The HTML page, which needs no other file.
    """
    check_results(folder, overwrite=overwrite, **options)
    if not isinstance(model, HierarchicalGeodesicPolynomialModel | TimeShiftModel):
        raise ValueError(
            "A report is of a HierarchicalGeodesicPolynomialModel or a TimeShiftModel, "
            f"not of a {type(model).__name__}."
        )
    check_is_fitted(model, "converged_")
    chosen, settings = Options(**options), dict(settings or {})
    build = (
        time_shift_report if isinstance(model, TimeShiftModel) else hierarchical_report
    )
    report = build(model, cohort, chosen)
    listed = settings | model.get_params(deep=False) | chosen.listed(model)
    if type(model.space).__repr__ is object.__repr__:
        listed["space"] = f"{type(model.space).__name__} of shape {model.space.shape}"
    extras = {
        "faces": cohort.faces,
        "names": cohort.names,
        "placement": report.placement and report.placement.matrix,
        "settings": {str(name): str(value) for name, value in settings.items()},
    }
    with staged(folder, "results", overwrite) as draft:
        io.save_model(model, draft / MODEL_FILE, extras=extras)
        io.write_text(draft / "summary.txt", f"{report.summary}\n")
        io.write_text(
            draft / "report.html", report.to_html(description, listed, chosen.alpha)
        )
        _write_items(draft, report)
        _write_meshes(draft / "meshes", report, cohort.faces)
    return Path(folder, "report.html")


def _write_items(folder: Path, report: Report) -> None:
    (folder / "figures").mkdir()
    for item, stem in report.stems().items():
        if isinstance(item, Table):
            io.write_table(folder / f"{stem}.csv", item.frame)
        elif isinstance(item, Picture):
            for extension, content in item.contents.items():
                (folder / f"{stem}.{extension}").write_bytes(content)


def _write_meshes(folder: Path, report: Report, faces: Any) -> None:
    if (scene := report.scene) is not None:
        # Plain words keep the file names readable.
        words = str.maketrans({" ": "_", "+": None})
        labels = [
            label.replace(" = ", " ").translate(words) for label in scene.trajectories
        ]
        named = dict(
            zip(io.safe_names(labels), scene.trajectories.values(), strict=True)
        )
        io.write_trajectories(folder, named, scene.times, faces)
    for name, found in zip(
        io.safe_names(report.maps), report.maps.values(), strict=True
    ):
        arrays = {"effect": found.effect, "pvalue": found.pvalues}
        io.write_mesh(folder / "maps" / f"{name}.vtk", found.shape, faces, arrays)
