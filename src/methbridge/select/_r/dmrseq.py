"""dmrseq's regions, and sites ranked by them, through the R worker."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from methbridge._runtime.compat import interval
from methbridge._runtime.errors import InputError
from methbridge.matrix.algebra import column_basis
from methbridge.r.client import run_r
from methbridge.select._base import Columns, Selector, SelectorMethod, relative
from methbridge.select._r.regions import coordinates, placed_sites, significant_regions
from methbridge.select._r.units import independent_units, observed_ranks
from methbridge.stats.delta_beta import delta_betas
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RDmrseq(Selector):
    """`dmrseq` (Korthauer et al. 2019), which tests regions of read counts against permuted labels.

    Covariates, and the subjects of a paired study, go to `adjustCovariate`. For a trait, `cutoff` and
    `beta` compare one standard deviation above its mean with one below. Sites without reads in one of the
    groups are left out, as dmrseq demands. Sites rank by their region's p-value, then by their own
    difference, and those in significant regions are selected.

    Parameters
    ----------
    fdr
        The highest q-value of a region. With 1, `regions_` has every candidate.
    r_args
        Further arguments of `dmrseq`, such as `{"cutoff": 0.05, "maxPerms": 20}`.
    random_state
        Seeds the permutations.
    top_k, scale
        As for every `Selector`. The test itself runs on read counts.

    Examples
    --------
    The cohort needs read depths, which are made up here.

    >>> import numpy as np
    >>> adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=8, effect=2)[:, :300].copy()
    >>> adata.layers["coverage"] = np.full(adata.shape, 30, dtype=np.float32)
    >>> selector = mb.select.RDmrseq(r_args={"maxPerms": 3}).fit(adata, adata.obs["condition"] == "case")
    >>> regions = selector.regions_[["chrom", "start", "end", "fdr"]]
    """

    fdr: float = 0.05
    random_state: int = 0
    r_args: dict[str, Any] | None = None

    record = SelectorMethod(
        description="a permutation test of regions of read counts",
        citation="korthauer2019",
        r_packages=("dmrseq", "bsseq"),
        memory_copies=24,
        needs_read_counts=True,
        states_error_rate=True,
        gives_regions=True,
        tests_traits=True,
    )
    _parameter_constraints: ClassVar = {"fdr": [interval(0, 1)]}

    def _score(self, study: Study) -> Columns:
        placed = placed_sites(study, "dmrseq", with_constant=True)
        units = independent_units(study.design, "dmrseq")
        # dmrseq adds an intercept of its own, and drops a column that sums to zero as an empty level.
        centred = units.model - units.model.mean(axis=0)
        covariates, tested = column_basis(centred[:, :-1]) + 1 / len(centred), centred[:, -1]
        methylated, depth = units.read_counts(study, placed)
        if len(np.unique(tested)) == 2:
            is_case = tested > 0
            tested, usable = is_case * 1.0, depth[:, is_case].any(axis=1) & depth[:, ~is_case].any(axis=1)
        else:
            tested = 0.5 + tested / (2 * tested.std(ddof=1))
            usable = observed_ranks(depth > 0, units.model) == units.model.shape[1]
        if not usable.any():
            raise InputError("No site has reads in enough samples for dmrseq to fit the model.")
        placed = placed[usable]
        found = run_r(
            "dmrseq/find_regions",
            methylated[usable],
            depth[usable],
            **coordinates(study, placed),
            tested=tested,
            covariates=covariates,
            extra=self.r_args or {},
            seed=self.random_state,
        )
        # The q-value is missing if a region's model fails, or if no permutation gives a candidate.
        q_values = found["qval"].astype(np.float64).fillna(1)
        own = np.nan_to_num(relative(np.abs(delta_betas(study)[0])))
        self.regions_, ranking = significant_regions(study, placed, found, q_values, self.fdr, own)
        self.info_ |= {"candidates": len(found), "regions": len(self.regions_)}
        return ranking
