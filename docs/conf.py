"""Sphinx settings for the manual."""

project = "geomstats_hgpm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    # scikit-learn adds these to every estimator, with links into its own manual.
    "exclude-members": "set_fit_request, set_predict_request, set_score_request",
}
napoleon_use_ivar = True
html_theme = "furo"


def escape_shapes(app, what, name, obj, options, lines):
    """Keep the star of ``shape=[n, *space.shape]`` from starting an emphasis."""
    lines[:] = [
        line.replace("*", r"\*") if "shape=[" in line else line for line in lines
    ]


def setup(app):
    """Register the escape, ahead of napoleon."""
    app.connect("autodoc-process-docstring", escape_shapes, priority=100)
