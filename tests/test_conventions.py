"""The package keeps scikit-learn's conventions, and documents all that it exports."""

import inspect
import re

import pytest
from geomstats.geometry.euclidean import Euclidean
from sklearn.utils import estimator_checks

import geomstats_hgpm as hgpm
from geomstats_hgpm import datasets, inference, io, visualization

# The cohort models take a table with named columns, which scikit-learn's data are not.
WITHOUT_DATA = """
    do_not_raise_errors_in_init_or_set_params estimator_cloneable estimator_repr
    estimators_unfitted get_params_invariance mixin_order no_attributes_set_in_init
    parameters_default_constructible set_params valid_tag_types
""".split()  # noqa: SIM905
# The others ask for the wording of an error, for sparse input, or that 1-D X be refused.
WITH_DATA = """
    dict_unchanged dont_overwrite_parameters dtype_object estimators_dtypes
    estimators_fit_returns_self estimators_overwrite_params estimators_pickle
    f_contiguous_array_estimator fit2d_1feature fit_check_is_fitted fit_idempotent
    fit_score_takes_y methods_sample_order_invariance methods_subset_invariance
    pipeline_consistency readonly_memmap_input
""".split()  # noqa: SIM905
CHECKS = {
    "GeodesicPolynomialRegression": WITHOUT_DATA + WITH_DATA,
    "HierarchicalGeodesicPolynomialModel": WITHOUT_DATA,
    "TimeShiftModel": WITHOUT_DATA,
}


@pytest.mark.parametrize(
    ("name", "check"), [(name, check) for name in CHECKS for check in CHECKS[name]]
)
def test_the_estimators_pass_scikit_learns_checks(name, check):
    if not hasattr(estimator_checks, f"check_{check}"):
        pytest.skip("This scikit-learn has no such check")
    getattr(estimator_checks, f"check_{check}")(name, getattr(hgpm, name)(Euclidean(1)))


def is_ours(function):
    return function.__module__.startswith("geomstats_hgpm")


def public_callables():
    """Yield each exported function, estimator and space, and each exported method."""
    for module in (hgpm, datasets, inference, io, visualization):
        for exported in (getattr(module, name) for name in module.__all__):
            if inspect.isfunction(exported):
                yield exported
            elif inspect.isclass(exported):
                for name, member in inspect.getmembers(exported, inspect.isroutine):
                    is_written = inspect.isfunction(member) or inspect.ismethod(member)
                    if is_written and not name.startswith("_") and is_ours(member):
                        yield member


def omissions(function):
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    section = re.split(r"\n\n[A-Z]\w+\n-{3}", text.partition("Parameters\n---")[2])[0]
    named = re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", section, re.M)))
    missing = [
        name
        for name, parameter in signature.parameters.items()
        if name not in ("self", *named) and parameter.kind is not parameter.VAR_KEYWORD
    ]
    returns = signature.return_annotation not in (None, "None")
    return missing + ["Returns"] * (
        returns and not re.search(r"(Returns|Yields)\n---", text)
    )


def test_every_public_callable_documents_its_parameters_and_what_it_returns():
    found = {
        f"{each.__module__}.{each.__qualname__}": omissions(each)
        for each in public_callables()
    }
    assert len(found) > 80
    assert {name: missing for name, missing in found.items() if missing} == {}
