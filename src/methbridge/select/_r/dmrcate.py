"""DMRcate's regions, and sites ranked by them, through the R worker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from methbridge import r
from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge._runtime.memory import require_memory
from methbridge.cohort.sites import positions
from methbridge.select._base import Columns, SelectorMethod, relative
from methbridge.select._r.limma import RLimma, model_arguments
from methbridge.select._regions import region_table
from methbridge.stats.linear_model import FIXED_SUBJECTS
from methbridge.study.study import Study


@dataclass(kw_only=True, eq=False, repr=False)
class RDmrcate(RLimma):
    """`dmrcate` of DMRcate 2 or 3 (Peters et al. 2015, 2021), on the cohort's own coordinates.

    Site statistics come from limma as in `cpg.annotate`, or from `sequencing.annotate` if the cohort has
    coverage. Sites rank by their region's Fisher value, as in the CDReg paper, then by their own evidence.
    The sites in regions are selected.

    Parameters
    ----------
    fdr
        As in `cpg.annotate`: it sets how many sites DMRcate calls significant.
    r_args
        Further arguments of `dmrcate`, such as `{"lambda": 500, "C": 3}`.

    Attributes
    ----------
    regions_
        The columns of every region table, then DMRcate's own and `genes`, in DMRcate's order.
    """

    record = SelectorMethod(
        description="kernel-smoothed regions",
        citation="Peters et al. 2015. De novo identification of differentially methylated regions. "
        "Epigenetics Chromatin 8:6.",
        r_packages=("DMRcate", "limma"),
        states_error_rate=True,
        gives_regions=True,
    )

    def _values(self, betas: NDArray[Any]) -> Array:
        """`cpg.annotate` clips nothing, so only the betas that have no finite M-value are moved."""
        values = super()._values(betas)
        if self.scale == "m":
            inside = (betas > 0) & (betas < 1)
            values[inside] = special.logit(betas[inside].astype(np.float64)) / np.log(2)
        return values

    def _limma_args(self) -> dict[str, Any]:
        return {}

    def _score(self, study: Study) -> Columns:
        placed = study.sites[["chrom", "pos"]].notna().all(axis=1).to_numpy()
        if not placed.any():
            raise InputError("DMRcate needs the sites' positions; read the cohort with an annotation.")
        test = self._test_array if study.coverage is None else self._test_counts
        columns, statistics = test(study, placed & study.testable)
        sites = statistics.assign(
            chrom=study.sites["chrom"].astype(str).to_numpy(), pos=positions(study.sites)
        )
        usable = placed & statistics["stat"].notna().to_numpy() & study.testable
        regions = r.run("dmrcate/find_regions", sites[usable], self.fdr, self.r_args or {})
        region = _locate(regions, study.sites, usable)
        self.info_["regions"] = len(regions)

        # Each region has a band of scores above one half, best first, and its sites spread within it.
        place = np.append(regions["Fisher"].rank(method="first").to_numpy(), np.nan)[region]
        own = 0.999 * columns["score"]
        score = np.where(region >= 0, 1 + (len(regions) - place + own) / max(len(regions), 1), own) / 2
        inside = np.flatnonzero(region >= 0)
        fdr = regions["min_smoothed_fdr"].to_numpy(dtype=np.float64)[region[inside]]
        table = region_table(study, inside, region[inside], fdr=fdr, score=score[inside])
        self.regions_ = table.join(regions.set_axis(table.index)).assign(genes=table["gene"])
        in_region = {
            "region": np.array([*regions["coord"], None], dtype=object)[region],
            "region_fisher": np.append(regions["Fisher"], np.nan)[region],
        }
        return columns | {"score": score, "selected": region >= 0} | in_region

    def _test_array(self, study: Study, _: Any) -> tuple[Columns, pd.DataFrame]:
        columns = super()._score(study)
        difference = self._fit_sites(study, lambda betas: betas.astype(np.float64))
        statistics = {"stat": columns["t"], "rawpval": columns["p_value"], "ind.fdr": columns["q_value"]}
        return columns, pd.DataFrame({**statistics, "diff": difference[:, 0]})

    def _test_counts(self, study: Study, usable: Any) -> tuple[Columns, pd.DataFrame]:
        assert study.coverage is not None
        design, columns = study.design, np.flatnonzero(usable)
        require_memory("DMRcate on read counts", (study.matrix.shape[0], len(columns)), 24)
        betas = study.matrix.take_sites(columns)
        depth = np.where(np.isnan(betas), 0, np.nan_to_num(study.coverage.take_sites(columns)))
        methylated = np.nan_to_num(np.round(betas * depth))
        paired = design.is_paired.all()
        model = model_arguments(design, FIXED_SUBJECTS if paired else 0.0)["design"]
        # Its model has no random effects, so a subject's reads of one condition are pooled.
        means = sparse.vstack([design.subject_means(side) for side in (~design.is_case, design.is_case)])
        sites = study.sites.iloc[columns]
        statistics = r.run(
            "dmrcate/test_counts",
            ((means > 0) @ methylated).T,
            ((means > 0) @ depth).T,
            sites["chrom"].astype(str).to_numpy(),
            positions(sites),
            means @ model,
        )
        statistics = statistics.set_axis(columns).reindex(range(len(usable)))
        t = statistics["stat"].to_numpy()
        score = np.nan_to_num(relative(np.abs(t)))
        return {"score": score, "effect": statistics["diff"].to_numpy(), "t": t}, statistics


def _locate(regions: pd.DataFrame, sites: pd.DataFrame, usable: Any) -> Index:
    """Each site's row in the regions, or -1."""
    bounds = regions["coord"].astype(str).str.extract(r"^(?P<chrom>.+):(?P<start>\d+)-(?P<end>\d+)$")
    bounds = bounds.astype({"start": np.int64, "end": np.int64})
    region, position = np.full(len(sites), -1), positions(sites)
    for chrom, here in bounds.sort_values("start").groupby("chrom"):
        members = np.flatnonzero((sites["chrom"].astype(str) == chrom).to_numpy() & usable)
        before = np.searchsorted(here["start"], position[members], side="right") - 1
        inside = (before >= 0) & (position[members] <= here["end"].to_numpy()[before])
        region[members[inside]] = here.index[before[inside]]
    return region
