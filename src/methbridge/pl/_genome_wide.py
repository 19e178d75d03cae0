"""All sites' p-values: against their effects, along the genome, and against what chance would give."""

import pandas as pd

from methbridge._runtime.errors import warn
from methbridge.pl._draw import plot
from methbridge.pl.chart import Chart
from methbridge.pl.marker_charts import inflation_of, manhattan_chart, qq_chart, volcano_chart
from methbridge.tl.result_tables import Found, as_markers, is_partial


@plot
def volcano(markers: Found, *, contrast: str | None = None, n_labels: int = 5) -> Chart:
    """Plot each site's effect against its p-value.

    The horizontal axis has `delta_beta` if the effect is one on the mean, and otherwise `effect`. Selected
    sites are coloured by the sign of `effect`. A dashed line marks a q-value of 0.05.

    Parameters
    ----------
    markers
        A marker table, its CSV file, or what `mb.tl.discover`, `mb.tl.compare` or `mb.tl.association`
        returned. Only the table's columns are needed. Of a comparison, the best method's table is taken.
    contrast
        Of a table with several effects, the one to plot, such as `"III vs I"`.
    n_labels
        How many of the best sites are labelled, with their gene or else their id.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> markers = mb.tl.select(adata, method="moderated_t", case="case", control="control")
    >>> ax = mb.pl.volcano(markers)
    """
    return volcano_chart(as_markers(markers), contrast, n_labels)


@plot
def manhattan(markers: Found, *, n_labels: int = 5) -> Chart:
    """Plot the sites' p-values along the genome.

    A dashed line marks a q-value of 0.05. A solid one marks Bonferroni's threshold, unless the table is known
    to lack some of the tested sites.

    Parameters
    ----------
    markers
        A marker table, as for `mb.pl.volcano`.
    n_labels
        How many of the best sites are labelled, with their gene or else their id.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> markers = mb.tl.select(adata, method="moderated_t", case="case", control="control")
    >>> ax = mb.pl.manhattan(markers)
    """
    return manhattan_chart(as_markers(markers), n_labels)


def inflation(markers: Found) -> float:
    """The genomic inflation λ: the median χ² of the p-values over the median that chance gives.

    Sites that cleaning has set aside do not count. A table that is known to lack tested sites gives a
    warning.

    Parameters
    ----------
    markers
        A marker table, as for `mb.pl.volcano`.

    Returns
    -------
    λ, which is near 1 if most sites do not differ and the test is calibrated.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> markers = mb.tl.select(adata, method="moderated_t", case="case", control="control")
    >>> bool(0.5 < mb.pl.inflation(markers) < 2)
    True
    """
    return inflation_of(_all_tests(markers))


@plot
def qq(markers: Found) -> Chart:
    """Plot the sites' p-values against uniform ones, with the genomic inflation λ.

    Parameters
    ----------
    markers
        A marker table, as for `mb.pl.volcano`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> markers = mb.tl.select(adata, method="moderated_t", case="case", control="control")
    >>> ax = mb.pl.qq(markers)
    """
    return qq_chart(_all_tests(markers))


def _all_tests(found: Found) -> pd.DataFrame:
    if is_partial(markers := as_markers(found)):
        warn("The table lacks some of the tested sites. If it was cut by the results, λ is too high.")
    return markers
