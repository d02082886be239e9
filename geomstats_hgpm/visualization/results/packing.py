"""Numbers for the page's script, with no more digits than a reader can see."""

import gzip
import json
from base64 import b64encode
from typing import Any

import numpy as np

from geomstats_hgpm._typing import Array


def rounded(values: Array, step: float) -> list[Any]:
    """Return nested lists of numbers that are right to within a step; NaN is None."""
    decimals = -int(np.floor(np.log10(step))) if 0 < step < np.inf else 12
    return as_lists(np.round(values, decimals))


def as_lists(values: Array) -> list[Any]:
    """Return nested lists, with None where a number is not finite."""
    return np.ma.masked_invalid(values).tolist()


def quantized(values: Array) -> dict[str, Any]:
    """Return flat, small whole numbers and their factor; NaN is None."""
    values = np.ravel(values)
    factor = np.nanmax(np.abs(values), initial=0) / 99 or 1.0
    whole = np.nan_to_num(values / factor).round().astype(int)
    return {
        "factor": factor,
        "values": np.ma.masked_where(np.isnan(values), whole).tolist(),
    }


def pack(data: Any) -> str:
    """Compress JSON into text, in which no label of the user's can end a script."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return b64encode(gzip.compress(text.encode(), 5, mtime=0)).decode()
