"""The samples' methylation at a site, a gene or a region."""

import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.pl._draw import plot
from methbridge.pl.chart import Chart
from methbridge.pl.loci import WINDOW, Loci, region_bounds
from methbridge.pl.locus_charts import LocusCharts, flanked
from methbridge.pl.plotted_samples import By, plotted_samples
from methbridge.tl.result_tables import Found, as_markers

_MOST_POINTS = 50_000


@plot
def locus(
    adata: AnnData,
    markers: Found,
    *,
    site: str | None = None,
    gene: str | None = None,
    region: str | pd.Series | tuple[str, int, int] | None = None,
    by: By = None,
    flank: int = WINDOW,
    max_sites: int | None = None,
) -> Chart:
    """Plot every sample's beta at a site and its neighbours, at a gene, or in a region.

    Groups are drawn along the genome, with their smoothed means. Below them are the sites, the islands, the
    genes and the read depth, as far as the cohort has them. A second panel shows the best site alone, where a
    subject's samples are joined. Over 50,000 values are averaged in bins, sample by sample.

    For a trait, the best site is plotted against it. For survival, there is a Kaplan-Meier curve for each
    third of the best site's values.

    Parameters
    ----------
    adata
        The cohort that has the values.
    markers
        A marker table, as for `mb.pl.volcano`.
    site
        A site's id. Without `site`, `gene` and `region`, the best marker is plotted.
    gene
        A gene symbol, in any letter case.
    region
        Text like `"chr1:100-900"`, a row of a region table, or a tuple of the chromosome, start and end. Both
        ends are included. The region is shaded, and the sites just beside it are shown too.
    by
        A column of `obs` with groups or a trait, or the columns of times and events as a tuple. By default it
        is what the table was tested for. A table from a file or a join no longer records that, so the column
        is recognised from the table's `contrast` or its groups' mean betas. Survival then has to be named
        here.
    flank
        How far from `site` its neighbours may lie, in base pairs.
    max_sites
        Show only so many sites, those nearest to the best. By default all are shown.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> markers = mb.tl.select(adata, method="moderated_t", case="case", control="control")
    >>> ax = mb.pl.locus(adata, markers)
    >>> ax = mb.pl.locus(adata, markers, gene=markers["gene"].iloc[0])
    """
    if sum(each is not None for each in (site, gene, region)) > 1:
        raise InputError("Give only one of site=, gene= and region=.")
    if flank < 0 or (max_sites is not None and max_sites < 1):
        raise InputError("flank must not be negative, and max_sites must be at least 1.")
    markers = as_markers(markers)
    samples, loci = plotted_samples(adata, markers, by), Loci(adata, markers)
    most, name, bounds = max_sites or adata.n_vars, gene, None
    if region is not None:
        chrom, start, end = region_bounds(region)
        name, bounds = f"{chrom}:{start:,.0f}–{end:,.0f}", (start, end)
        if (found := flanked(loci, chrom, start, end, most)) is None:
            raise InputError(f"The cohort has no site in {name}.")
    elif gene is not None:
        found = loci.of_gene(gene, most)
    else:
        found = loci.around(0, flank, most) if site is None else loci.of_site(site, flank, most)
    return LocusCharts(samples, loci, [found], _MOST_POINTS).chart(found, name, bounds)
