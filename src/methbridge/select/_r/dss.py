"""DSS's beta-binomial tests of read counts, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methbridge.r.client import run_r
from methbridge.select._base import Columns, SelectorMethod, relative
from methbridge.select._r.regions import coordinates, found_regions, locate, placed_sites, region_names
from methbridge.select._r.units import independent_units
from methbridge.select._sitewise import SitewiseTest
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RDss(SitewiseTest):
    """DSS's Wald test of each site (Feng et al. 2014), and the regions of `callDMR`.

    Two unpaired groups go to `DMLtest`. Covariates, pairs or a trait go to `DMLfit.multiFactor` (Park and Wu
    2016). Sites are ranked and selected by their own test. DSS states no error rate for regions, so a
    region's `fdr` is the q-value of its best site.

    Parameters
    ----------
    r_args
        Further arguments of those functions, such as `{"smoothing": True, "p.threshold": 0.001}`.
    fdr
        Sites whose Benjamini-Hochberg q-value is at most this are selected.
    top_k, scale
        As for every `Selector`. The test itself runs on read counts.

    Examples
    --------
    The cohort needs read depths, which are made up here.

    >>> import numpy as np
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=30, effect=2)[:, :300].copy()
    >>> adata.layers["coverage"] = np.full(adata.shape, 30, dtype=np.float32)
    >>> selector = mb.select.RDss().fit(adata, adata.obs["condition"] == "case")
    >>> selector.info_["test"]
    'DMLtest'
    """

    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="a beta-binomial test of read counts",
        citation="feng2014",
        r_packages=("DSS", "bsseq"),
        memory_copies=24,
        needs_read_counts=True,
        states_error_rate=True,
        tests_traits=True,
        gives_regions=True,
    )

    def _score(self, study: Study) -> Columns:
        placed, units = placed_sites(study, "DSS", with_constant=True), independent_units(study.design, "DSS")
        two_groups = units.model.shape[1] == 2 and bool(np.isin(units.model, (0, 1)).all())
        found = run_r(
            "dss/test_sites",
            *units.read_counts(study, placed),
            **coordinates(study, placed),
            design=units.model,
            two_groups=two_groups,
            extra=self.r_args or {},
        )
        tests = found["sites"].set_axis(placed).reindex(range(len(study.testable)))
        z, p_values, q_values = tests[["stat", "p_value", "q_value"]].to_numpy(np.float64).T
        score, region = relative(np.abs(z)), locate(found["regions"], study, placed[~np.isnan(z[placed])])
        best = pd.Series(q_values).groupby(region).min().reindex(range(len(found["regions"])))
        self.regions_ = found_regions(study, region, found["regions"], best, score)
        self.info_ |= {"test": "DMLtest" if two_groups else "DMLtest.multiFactor", "regions": len(best)}
        return {
            "score": score,
            "p_value": p_values,
            "q_value": q_values,
            "selected": q_values <= self.fdr,
            "z": z,
            "region": region_names(region, self.regions_),
        }
