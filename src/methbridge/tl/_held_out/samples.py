"""The samples that classifiers are fitted to, or judged on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import listing
from methbridge.stats.metrics import effective_subjects
from methbridge.stats.propensity import auroc_of_columns, overlap_weights
from methbridge.study.design import Design
from methbridge.study.equal_depth import at_equal_depth, depth_differs
from methbridge.study.splits import fewest_subjects
from methbridge.study.study import Study
from methbridge.tl._held_out.leaks import NoHeldOutError
from methbridge.tl._panel import LocusValues, Reads

_FEWEST_SUBJECTS = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledSamples:
    """`weights` give the classes the same covariates, so that figures are the skill beyond those."""

    values: LocusValues
    sheet: pd.DataFrame
    design: Design
    labels: tuple[str, ...]
    strata: Index
    weights: Array
    depth_differs: bool

    @classmethod
    def of(cls, adata: AnnData, study: Study, strata: Index | None = None) -> Self:
        design, strata = study.design, study.design.classes if strata is None else strata
        weights = (
            overlap_weights(strata, design.covariates) if design.compares_classes else np.ones(len(strata))
        )
        return cls(
            values=LocusValues(adata, study.rows),
            sheet=adata.obs.iloc[study.rows],
            design=design,
            labels=study.description.labels,
            strata=strata,
            weights=weights,
            depth_differs=depth_differs(study, strata),
        )

    def comparable(self, reads: Reads) -> Reads:
        """These samples' reads, without any difference in depth between the classes."""
        if reads.depth is None or not self.depth_differs:
            return reads
        return Reads(*at_equal_depth(reads.betas, reads.depth, self.strata))

    def effective_subjects(self, number: int, among: Index | None = None) -> float:
        """How many subjects of a class count, under the weights."""
        rows = np.arange(len(self.weights)) if among is None else np.unique(among)
        rows = rows[self.design.classes[rows] == number]
        return effective_subjects(self.design.subjects[rows], self.weights[rows])

    def require_enough(self, fewest: int = _FEWEST_SUBJECTS) -> None:
        design = self.design
        if (found := fewest_subjects(self.strata, design.subjects)) < fewest:
            rarest = pd.Series(design.subjects).groupby(self.strata).nunique().idxmin()
            group = repr(self.labels[rarest]) if design.compares_classes else "one"
            raise NoHeldOutError(
                f"To hold samples out each group needs three subjects, and {group} has {found}."
            )
        if (
            design.compares_classes
            and design.covariate_names
            and min(map(self.effective_subjects, range(design.n_classes))) < fewest - 0.5
        ):
            raise NoHeldOutError(
                f"The covariates ({listing(design.covariate_names)}) all but part the groups, so too few "
                "samples are comparable to tell what markers add. Adjust for fewer of them."
            )

    def auroc_of_covariates(self, seed: int) -> float | None:
        """What the covariates reach without any marker, or None if there are none."""
        design, columns = self.design, self.design.covariates
        return auroc_of_columns(columns, design.classes, design.subjects, seed) if columns.shape[1] else None
