"""The parts of a report, and the page that holds them."""

import platform
import warnings
from base64 import b64encode
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from geomstats_hgpm import __version__
from geomstats_hgpm._extras import require
from geomstats_hgpm.io import safe_names
from geomstats_hgpm.summary import Summary
from geomstats_hgpm.visualization.results.scene import Placement, Scene
from geomstats_hgpm.visualization.style import show

# Inches of the axes themselves: labels add to them.
PANEL, STRIP, SHEET = (3.9, 2.8), (7.6, 2.6), (7.6, 8.5)
MOST_ROWS = 60

_DPI = 200
_PACKAGES = (
    "geomstats",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "matplotlib",
    "plotly",
)


def _number(value: float) -> str:
    # Four digits would round a calendar year to a whole one.
    return f"{value:.2f}" if 100 <= abs(value) < 1e12 else f"{value:.4g}"


@dataclass(frozen=True, eq=False)
class Table:
    """A table of the report, which is also a CSV file."""

    name: str
    caption: str
    frame: pd.DataFrame
    is_folded: bool
    kind = "table"

    @property
    def html(self) -> str:
        """Its first rows, escaped."""
        frame = self.frame.head(MOST_ROWS)
        if frame.index.names != [None] or frame.index.dtype.kind != "i":
            frame = frame.rename_axis([name or "" for name in frame.index.names])
            frame = frame.reset_index(allow_duplicates=True)
        with pd.option_context("display.max_colwidth", None):
            return frame.to_html(index=False, border=0, na_rep="", float_format=_number)


@dataclass(frozen=True, eq=False)
class Picture:
    """A figure of the report, which is also a PNG and a PDF file."""

    name: str
    caption: str
    inches: float
    contents: dict[str, bytes]
    kind = "picture"

    @property
    def uri(self) -> str:
        """The image, to embed."""
        return "data:image/png;base64," + b64encode(self.contents["png"]).decode()


@dataclass(frozen=True)
class Note:
    """A sentence of the report."""

    text: str
    is_warning: bool = False
    kind = "note"


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it."""

    title: str
    items: list[Table | Picture | Note] = field(default_factory=list)

    def note(self, text: str, is_warning: bool = False) -> None:
        """Add a sentence, once."""
        if not any(isinstance(one, Note) and one.text == text for one in self.items):
            self.items.append(Note(text, is_warning))

    def table(
        self, name: str, caption: str, frame: pd.DataFrame, is_folded: bool = False
    ) -> None:
        """Add a table; a folded one opens at a click."""
        self.items.append(Table(name, caption, frame, is_folded))

    def picture(
        self,
        name: str,
        caption: str,
        plot: Callable[..., Any],
        size: tuple[float, float] = PANEL,
    ) -> None:
        """Add what ``plot(ax=...)`` draws, with no help from pyplot or a display."""
        figure, contents = Figure(size), {}
        plot(ax=figure.add_axes((0, 0, 1, 1)))
        box = figure.get_tightbbox().padded(0.08)
        for extension, metadata in [("png", None), ("pdf", {"CreationDate": None})]:
            stream = BytesIO()
            figure.savefig(
                stream, format=extension, dpi=_DPI, bbox_inches=box, metadata=metadata
            )
            contents[extension] = stream.getvalue()
        self.items.append(Picture(name, caption, box.width, contents))

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Turn the refusal of one analysis, and its warnings, into notes."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                yield
            except ValueError as error:
                self.note(f"{what} could not be run. {error}", is_warning=True)
        for each in caught:
            if issubclass(each.category, UserWarning | RuntimeWarning):
                self.note(f"{what}: {each.message}", is_warning=True)


@dataclass(frozen=True)
class Report:
    """All that a page shows.

    Attributes
    ----------
    summary : Summary
    sections : list of Section
    placement : Placement or None
    scene : Scene or None
        Only shapes have these two.
    maps : dict of LandmarkMap
        By covariate, in the input's coordinates.
    """

    summary: Summary
    sections: list[Section]
    placement: Placement | None
    scene: Scene | None
    maps: dict[Hashable, Any]

    def stems(self) -> dict[Any, str]:
        """Return where each table and picture goes in the folder, less its extension."""
        items = [item for each in self.sections for item in each.items]
        stems: dict[Any, str] = {}
        for kind, folder in [(Table, "tables"), (Picture, "figures")]:
            own: list[Any] = [item for item in items if isinstance(item, kind)]
            names = safe_names(item.name for item in own)
            stems |= {
                item: f"{folder}/{name}" for item, name in zip(own, names, strict=True)
            }
        return stems

    def to_html(
        self, description: str, settings: Mapping[str, Any], alpha: float
    ) -> str:
        """Return one page that needs no other file and no network."""
        jinja2, offline = require_report()
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "page"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["show"] = show
        versions = {"geomstats_hgpm": __version__, "Python": platform.python_version()}
        maps = {
            f"effect of {name}, where p ≤ {alpha:g}": np.where(
                found.pvalues <= alpha, found.effect, np.nan
            )
            for name, found in self.maps.items()
        }
        return environment.get_template("report.html").render(
            report=self,
            sections=[section for section in self.sections if section.items],
            stems=self.stems(),
            description=description,
            maps=maps,
            settings=settings,
            versions=versions | {name: version(name) for name in _PACKAGES},
            most_rows=MOST_ROWS,
            plotly=self.scene and offline.get_plotlyjs(),
        )


def require_report() -> tuple[Any, Any]:
    """Import the two libraries of the page, or say how to install them."""
    return require("jinja2", "report"), require("plotly.offline", "report")
