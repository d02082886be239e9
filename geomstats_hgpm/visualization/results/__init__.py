"""The report, and the folder of results that holds it."""

from geomstats_hgpm.visualization.results.writing import check_results, write_results

__all__ = ["check_results", "write_results"]
