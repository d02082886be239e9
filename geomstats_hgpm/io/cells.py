"""Words that people and programs write in place of data, in lower case."""

MISSING = ("", "na", "n/a", "nan", "#n/a", "null", ".")
SUMMARIES = (
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "median",
    "stdev",
)
