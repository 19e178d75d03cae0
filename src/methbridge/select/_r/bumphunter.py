"""bumphunter's regions, and sites ranked by them, through the R worker."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from methbridge._runtime.compat import interval
from methbridge._runtime.errors import warn
from methbridge._runtime.memory import require_memory
from methbridge.cohort.scale import Scale, on_scale
from methbridge.r.client import run_r
from methbridge.select._base import Columns, Selector, SelectorMethod, relative
from methbridge.select._r.regions import coordinates, placed_sites, significant_regions
from methbridge.select._r.units import independent_units
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RBumphunter(Selector):
    """`bumphunter` (Jaffe et al. 2012) on betas, with each site's mean in place of missing values.

    Its null distribution comes from permutations, or with covariates or pairs from the bootstrap. Sites rank
    by the area of their bump, then by their own `coefficient`. Those in significant bumps are selected.

    Parameters
    ----------
    cutoff
        The least effect of a site in a bump. By default it is the 99th percentile of the null effects.
    B
        The number of permutations or bootstrap samples.
    fdr
        The highest family-wise error rate of a region, which also bounds the false discovery rate. It is
        `(1 + B * fwerArea) / (1 + B)`. With 1, `regions_` has every bump.
    r_args
        Further arguments of `bumphunter`, such as `{"maxGap": 300, "smooth": True}`.
    random_state
        Seeds the permutations or bootstrap samples.
    top_k, scale
        As for every `Selector`, but the scale is `"beta"` by default.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)[:, :300]
    >>> selector = mb.select.RBumphunter(cutoff=0.1, B=50).fit(adata, adata.obs["condition"] == "case")
    >>> regions = selector.regions_[["chrom", "start", "end", "fdr"]]
    """

    scale: Scale = "beta"
    cutoff: float | None = None
    B: int = 250
    fdr: float = 0.05
    random_state: int = 0
    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="bump hunting",
        citation="jaffe2012",
        r_packages=("bumphunter",),
        memory_copies=10,
        states_error_rate=True,
        gives_regions=True,
        tests_traits=True,
    )
    _parameter_constraints: ClassVar = {
        "cutoff": [interval(0, None, open_below=True), None],
        "B": [interval(2, None, whole=True)],
        "fdr": [interval(0, 1)],
    }

    def _score(self, study: Study) -> Columns:
        columns = placed_sites(study, "bumphunter")
        units = independent_units(study.design, "bumphunter")
        require_memory("bumphunter's null distribution", (self.B, len(columns)), 5)
        if self.fdr < 1 / (1 + self.B):
            warn(f"With B={self.B} no region can reach an error rate of {self.fdr}; raise B.")
        found = run_r(
            "bumphunter/find_bumps",
            units.means(on_scale(study.imputed(columns), self.scale_)),
            units.model,
            **coordinates(study, columns),
            cutoff=self.cutoff,
            n_resamples=self.B,
            extra=self.r_args or {},
            seed=self.random_state,
            site_ids=study.sites.index[columns],
        )
        effect = np.full(len(study.testable), np.nan)
        effect[columns] = found["sites"]["effect"]
        bumps = found["regions"].sort_values("area", ascending=False, kind="stable", ignore_index=True)
        # The observed labelling counts among the resamples, so that no error rate is zero.
        error_rate = (1 + self.B * bumps["fwerArea"]) / (1 + self.B)
        own = relative(np.abs(effect))
        self.regions_, ranking = significant_regions(study, columns, bumps, error_rate, self.fdr, own)
        self.info_ |= {"scale": self.scale_, "candidates": len(bumps), "regions": len(self.regions_)}
        return ranking | {"coefficient": effect}
