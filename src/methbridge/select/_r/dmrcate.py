"""DMRcate's regions, and sites ranked by them, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge._runtime.memory import require_memory
from methbridge.r.client import run_r
from methbridge.select._base import Columns, SelectorMethod, relative
from methbridge.select._r.limma import RLimma
from methbridge.select._r.regions import coordinates, found_regions, locate, placed_sites, region_scores
from methbridge.select._r.units import independent_units, observed_ranks
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RDmrcate(RLimma):
    """`dmrcate` of DMRcate 2 or 3 (Peters et al. 2015, 2021), on the cohort's own coordinates.

    Site statistics come from limma as in `cpg.annotate`, or from `sequencing.annotate` if the cohort has
    coverage. Sites rank by their region's Fisher value, as in the CDReg paper, then by their own evidence.
    The sites in regions are selected. On read counts, DMRcate's estimate for a site is `log2_odds_ratio`,
    and the regions' `maxdiff` and `meandiff` have that unit.

    Parameters
    ----------
    fdr
        As in `cpg.annotate`: it sets how many sites DMRcate calls significant.
    r_args
        Further arguments of `dmrcate`, such as `{"lambda": 500, "C": 3}`.
    correlation
        The correlation between a subject's samples, as for `ModeratedT`.
    top_k, scale
        As for every `Selector`.

    Attributes
    ----------
    regions_
        The columns of every region table, then DMRcate's own and `genes`, in DMRcate's order.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> selector = mb.select.RDmrcate(r_args={"lambda": 500}).fit(adata, adata.obs["condition"] == "case")
    >>> regions = selector.regions_[["chrom", "start", "end", "fdr"]]
    """

    record = SelectorMethod(
        description="kernel-smoothed regions",
        citation="peters2015",
        r_packages=("DMRcate", "limma"),
        states_error_rate=True,
        gives_regions=True,
        tests_traits=True,
    )

    def _values(self, betas: NDArray[Any]) -> Array:
        """`cpg.annotate` clips nothing, so only the betas that have no finite M-value are moved."""
        values = super()._values(betas)
        if self.scale_ == "m":
            inside = (betas > 0) & (betas < 1)
            values[inside] = special.logit(betas[inside].astype(np.float64)) / np.log(2)
        return values

    def _limma_args(self) -> dict[str, Any]:
        return {}

    def _score(self, study: Study) -> Columns:
        placed = placed_sites(study, "DMRcate", with_constant=study.coverage is not None)
        if study.coverage is None:
            columns, statistics = self._test_array(study)
        else:
            columns, statistics = self._test_counts(study, placed)
        usable = placed[statistics["stat"].notna().to_numpy()[placed]]
        sites = statistics.iloc[usable].assign(**coordinates(study, usable))
        regions = run_r("dmrcate/find_regions", sites, self.fdr, self.r_args or {})
        bounds = regions["coord"].astype(str).str.extract(r"^(?P<chrom>.+):(?P<start>\d+)-(?P<end>\d+)$")
        region = locate(bounds, study, usable)
        score = region_scores(region, regions["Fisher"], columns["score"])
        table = found_regions(study, region, regions, regions["min_smoothed_fdr"], score)
        self.regions_, self.info_["regions"] = table.assign(genes=table["gene"]), len(table)
        in_region = {
            "region": np.array([*regions["coord"], None], dtype=object)[region],
            "region_fisher": np.append(regions["Fisher"], np.nan)[region],
        }
        return columns | {"score": score, "selected": region >= 0} | in_region

    def _test_array(self, study: Study) -> tuple[Columns, pd.DataFrame]:
        columns = super()._score(study)
        difference = self._fit_sites(study.with_design(self._design), lambda betas: betas.astype(np.float64))
        statistics = {"stat": columns["t"], "rawpval": columns["p_value"], "ind.fdr": columns["q_value"]}
        return columns, pd.DataFrame({**statistics, "diff": difference[:, 0]})

    def _test_counts(self, study: Study, placed: Index) -> tuple[Columns, pd.DataFrame]:
        require_memory("DMRcate on read counts", (study.matrix.shape[0], len(placed)), 24)
        units = independent_units(study.design, "DMRcate on read counts")
        methylated, depth = units.read_counts(study, placed)
        usable = observed_ranks(depth > 0, units.model) > observed_ranks(depth > 0, units.model[:, :-1])
        if not usable.any():
            raise InputError("No site has reads in enough samples for DMRcate to fit the model.")
        placed, counts = placed[usable], (methylated[usable], depth[usable])
        statistics = run_r("dmrcate/test_counts", *counts, **coordinates(study, placed), design=units.model)
        statistics = statistics.set_axis(placed).reindex(range(len(study.testable)))
        t = statistics["stat"].to_numpy()
        score = np.nan_to_num(relative(np.abs(t)))
        return {"score": score, "log2_odds_ratio": statistics["diff"].to_numpy(), "t": t}, statistics
