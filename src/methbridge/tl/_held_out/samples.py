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
    weights: Array
    depth_differs: bool

    @classmethod
    def of(cls, adata: AnnData, study: Study) -> Self:
        design = study.design
        weights = overlap_weights(design.classes, design.covariates)
        return cls(
            values=LocusValues(adata, study.rows),
            sheet=adata.obs.iloc[study.rows],
            design=design,
            weights=weights,
            depth_differs=depth_differs(study),
        )

    def comparable(self, reads: Reads) -> Array:
        """These samples' betas, without any difference in depth between the classes."""
        if reads.depth is None or not self.depth_differs:
            return reads.betas
        return at_equal_depth(reads.betas, reads.depth, self.design.classes)

    def effective_subjects(self, number: int, among: Index | None = None) -> float:
        """How many subjects of a class count, under the weights."""
        rows = np.arange(len(self.weights)) if among is None else np.unique(among)
        rows = rows[self.design.classes[rows] == number]
        return effective_subjects(self.design.subjects[rows], self.weights[rows])

    def require_enough(self, fewest: int = _FEWEST_SUBJECTS) -> None:
        design = self.design
        if (found := fewest_subjects(design.classes, design.subjects)) < fewest:
            raise NoHeldOutError(f"To hold samples out each group needs three subjects, and one has {found}.")
        if (
            design.covariate_names
            and min(map(self.effective_subjects, range(design.n_classes))) < fewest - 0.5
        ):
            raise NoHeldOutError(
                f"The covariates ({listing(design.covariate_names)}) all but part the groups, so too few "
                "samples are comparable to tell what markers add. Adjust for fewer of them."
            )

    def auroc_of_covariates(self, seed: int, features: Array | None = None) -> float | None:
        """What the sheet's columns reach without any marker, or None if there are none."""
        design = self.design
        columns = design.covariates if features is None else np.hstack([design.covariates, features])
        return auroc_of_columns(columns, design.classes, design.subjects, seed) if columns.shape[1] else None
