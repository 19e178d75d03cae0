"""dmrff's regions, and sites ranked by them, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methbridge.r.client import run_r
from methbridge.select._base import Columns, SelectorMethod
from methbridge.select._r.limma import RLimma
from methbridge.select._r.regions import coordinates, placed_sites, significant_regions
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RDmrff(RLimma):
    """`dmrff` (Suderman et al. 2018) on the estimates and standard errors of `r.limma`.

    A region has at least two sites. Sites rank by their region's z-score, then by their own evidence, and
    those in significant regions are selected. dmrff takes its z-scores for normal, which overstates the
    evidence in a small cohort. For the correlations between sites, each one's mean stands in for its missing
    values.

    Parameters
    ----------
    fdr
        The highest Bonferroni-adjusted p-value of a region. With 1, `regions_` has every candidate.
    r_args
        Further arguments of `dmrff`, such as `{"maxgap": 300}`.
    correlation
        The correlation between a subject's samples, as for `ModeratedT`.
    top_k, scale
        As for every `Selector`.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)[:, :300]
    >>> selector = mb.select.RDmrff(r_args={"maxgap": 300}).fit(adata, adata.obs["condition"] == "case")
    >>> regions = selector.regions_[["chrom", "start", "end", "fdr"]]
    """

    record = SelectorMethod(
        description="regions from a meta-analysis of neighbouring sites",
        citation="suderman2018",
        r_packages=("dmrff", "limma"),
        memory_copies=6,
        states_error_rate=True,
        gives_regions=True,
        tests_traits=True,
    )

    def _limma_args(self) -> dict[str, Any]:
        return {}

    def _score(self, study: Study) -> Columns:
        placed = placed_sites(study, "dmrff")
        tests = super()._score(study)
        estimates = {"estimate": tests["effect"], "se": tests["se"]}
        placed = placed[np.isfinite(estimates["se"][placed])]
        sites = pd.DataFrame({**estimates, "p_value": tests["p_value"]}).iloc[placed]
        values = self._values(study.matrix.take_sites(placed))
        # Correlations over each pair's own samples can give a region a variance near zero, and so any z.
        values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
        found = run_r(
            "dmrff/find_regions", values.T, sites.assign(**coordinates(study, placed)), self.r_args or {}
        )
        found = found[found["n"] > 1].dropna(subset="z")
        self.regions_, ranking = significant_regions(
            study, placed, found, found["p.adjust"], self.fdr, tests["score"]
        )
        self.info_ |= {"candidates": len(found), "regions": len(self.regions_)}
        return tests | ranking
