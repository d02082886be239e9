"""Fitted models in one file of JSON and arrays, with no pickle."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from geomstats.geometry.manifold import Manifold
from sklearn.base import BaseEstimator

from geomstats_hgpm import __version__
from geomstats_hgpm._tags import TAG_OF
from geomstats_hgpm.io.files import PathLike, located, new_file
from geomstats_hgpm.io.persistence.encoding import Decoder, Encoder
from geomstats_hgpm.io.persistence.format_1 import Format1Decoder
from geomstats_hgpm.io.persistence.spaces import build_space, class_name, recipe_of

FORMAT = "geomstats_hgpm model"
FORMAT_VERSION = 2

_DECODERS = {1: Format1Decoder, 2: Decoder}
_MANIFEST = "model.json"


def save_model(
    model: BaseEstimator,
    path: PathLike,
    *,
    overwrite: bool = False,
    extras: Mapping[str, Any] | None = None,
) -> Path:
    """Save a fitted estimator. The file appears only once it is complete.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of this package. A cohort model's file holds its subjects,
        and a time-shift model's their scores; to publish, save ``without_subjects()``.
    path : path
        By convention, ending in .hgpm.
    overwrite : bool
    extras : dict, optional
        Arrays, tables or text to keep with the model, such as a mesh's faces.
        `load_extras` gives them back.

    Returns
    -------
    path : Path
    """
    if not isinstance(model, BaseEstimator) or type(model) not in TAG_OF:
        raise ValueError(
            "save_model(model, path) saves this package's own estimators, not a "
            f"{type(model).__name__}. From a grid search, save its best_estimator_."
        )
    if not hasattr(model, "fit_"):
        raise ValueError(f"This {type(model).__name__} is not fitted. Call fit first.")
    recipe, encoder = recipe_of(model.space), Encoder(model.space)
    if recipe is None:
        warnings.warn(
            f"This {type(model.space).__name__} or its metric is customised, so the "
            "file will not hold it. Load the model with load_model(path, space=...).",
            stacklevel=2,
        )
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "space": {
            "name": class_name(type(model.space)),
            "shape": [int(size) for size in model.space.shape],
            "recipe": encoder.encode(recipe),
        },
        "model": encoder.encode(model),
        "extras": encoder.encode(dict(extras or {})),
        "n_arrays": len(encoder.arrays),
    }
    with new_file(Path(path), overwrite) as stream, ZipFile(stream, "w") as archive:
        # ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return Path(path)


def load_model(path: PathLike, space: Manifold | None = None) -> Any:
    """Load a saved estimator, which predicts and personalizes as it did.

    Parameters
    ----------
    path : path
    space : Manifold, optional
        The model's space. Needed if `save_model` warned that the file cannot hold it.

    Returns
    -------
    model : estimator
    """
    with located(path):
        manifest, decoder = _read(Path(path))
        with _reporting_damage():
            saved = manifest["space"]
            name, shape = saved["name"], tuple(saved["shape"])
            if space is None and saved["recipe"] is not None:
                space = build_space(decoder.decode(saved["recipe"]))
        if getattr(space, "shape", None) != shape:
            raise ValueError(
                f"The model was fitted on a {name} with points of shape {shape}. Build "
                "that space, with its metric, and call load_model(path, space=...)."
            )
        with _reporting_damage():
            return replace(decoder, space=space).decode(manifest["model"])


def load_extras(path: PathLike) -> dict[str, Any]:
    """Load what was saved beside a model as ``extras``.

    Parameters
    ----------
    path : path

    Returns
    -------
    extras : dict
    """
    with located(path):
        manifest, decoder = _read(Path(path))
        with _reporting_damage():
            return decoder.decode(manifest["extras"])


def _read(path: Path) -> tuple[dict[str, Any], Decoder]:
    with path.open("rb") as stream:
        with _reporting_damage():
            archive = ZipFile(stream)
            manifest = json.loads(_member(archive, _MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError("it is of another format")
            is_newer = manifest["format_version"] > FORMAT_VERSION
        if is_newer:
            raise ValueError(
                f"It was saved by geomstats_hgpm {manifest.get('package_version')} in "
                f"format {manifest['format_version']}, and version {__version__} reads "
                f"format {FORMAT_VERSION}. Upgrade geomstats_hgpm."
            )
        with _reporting_damage():
            arrays = [
                np.load(BytesIO(_member(archive, f"{number}.npy")), allow_pickle=False)
                for number in range(manifest["n_arrays"])
            ]
            return manifest, _DECODERS[manifest["format_version"]](None, arrays)


def _member(archive: ZipFile, name: str) -> bytes:
    """Read a member whole, which verifies its checksum."""
    # Uncompressed members cannot need more memory than the file is long.
    if archive.getinfo(name).compress_type != ZIP_STORED:
        raise ValueError("it has been compressed")
    return archive.read(name)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ValueError(
            "It is damaged, or is not a model that this version of save_model wrote "
            f"({error}). Copy it again, or fit and save the model again."
        ) from error
