"""The readers, in the order in which they are tried.

Those that come before the tables import their parsers only once the files are theirs, to start fast.
"""

from dataclasses import dataclass

from methbridge._runtime.registry import Method, Registry


@dataclass(frozen=True, kw_only=True)
class Reader(Method):
    """Its estimator takes a `Request`, and returns `Contents`, or None if the files are of another kind."""


READERS: Registry[Reader] = Registry(
    "format",
    "methbridge.io._readers",
    {
        "IDAT": ".idats:IDATS",
        "AnnData": ".saved:ANNDATA",
        "RDS": ".saved:RDS",
        "GEO series matrix": ".tables:SERIES_MATRIX",
        "table": ".tables:TABLE",
        "calls": ".per_sample:CALLS",
        "per-sample tables": ".per_sample:SAMPLE_TABLES",
    },
)
