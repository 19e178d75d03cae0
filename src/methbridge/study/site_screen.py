"""Which sites may not be markers: unreliable probes, and those on X and Y that may only show sex."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import fdtrc

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import count, warn
from methbridge.cohort.sites import on_sex_chromosomes, unreliable
from methbridge.matrix.algebra import column_basis
from methbridge.matrix.blocks import MatrixView, evenly_spaced, sites_that_fit
from methbridge.study.design import Design
from methbridge.study.sex import known_sexes

_LEVEL, _COMPONENT_SITES, _FILLING_ROUNDS = 0.05, 500, 8


@dataclass(frozen=True, eq=False)
class Exclusions:
    """The sites that keep their rows, but are not selected and enter no panel."""

    flagged: NDArray[np.bool_]
    confounded_with_sex: NDArray[np.bool_]

    @property
    def sites(self) -> NDArray[np.bool_]:
        return self.flagged | self.confounded_with_sex

    def describe(self) -> dict[str, int]:
        return {"flagged_sites": int(self.flagged.sum()), "sex_sites": int(self.confounded_with_sex.sum())}

    def warn(self) -> None:
        if confounded := int(self.confounded_with_sex.sum()):
            warn(
                f"Set aside {count(confounded, 'site')} on X and Y, since the samples' sex may explain what "
                "they show. With sex as a covariate they are tested like the others."
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class SiteScreen:
    """`sexes` has columns that stand for each sample's sex, and `level` is the p-value that clears a site."""

    flagged: NDArray[np.bool_]
    sex_linked: NDArray[np.bool_]
    sexes: Array
    level: float

    @classmethod
    def of(
        cls, matrix: MatrixView, sites: pd.DataFrame, sheet: pd.DataFrame, design: Design, *, tests_sex: bool
    ) -> Self:
        flagged = unreliable(sites)
        sex_linked = on_sex_chromosomes(sites) & ~flagged & (not tests_sex)
        sexes, is_known = known_sexes(sheet) if sex_linked.any() else (np.empty((len(sheet), 0)), True)
        if not np.all(is_known):
            sexes = np.column_stack([sexes, _leading_component(matrix, np.flatnonzero(sex_linked), design)])
        return cls(flagged=flagged, sex_linked=sex_linked, sexes=sexes, level=_LEVEL / len(sites))

    def take_rows(self, rows: Index) -> Self:
        return replace(self, sexes=self.sexes[rows])

    def take_sites(self, columns: Index) -> Self:
        return replace(self, flagged=self.flagged[columns], sex_linked=self.sex_linked[columns])

    def exclusions(self, matrix: MatrixView, design: Design) -> Exclusions:
        """Where what is tested goes with sex, a site on X or Y has to stand out beyond sex."""
        found = np.zeros(len(self.sex_linked), dtype=bool)
        if self.sex_linked.any() and _imbalance(self.sexes, design) > 1:
            columns = np.flatnonzero(self.sex_linked)
            found[columns] = ~(_p_values_beyond(self.sexes, matrix.at_sites(columns), design) <= self.level)
        return Exclusions(self.flagged, found)


def _leading_component(matrix: MatrixView, columns: Index, design: Design) -> Array:
    """Where a cohort has both sexes, nothing varies more on X and Y. A subject's samples share the value."""
    values = matrix.take_sites(evenly_spaced(columns, sites_that_fit(_COMPONENT_SITES, matrix.shape[0])))
    table = pd.DataFrame(values, dtype=np.float64)
    centred = (table - table.mean()).fillna(0).to_numpy()
    scores = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    return (design.subject_means(np.ones(len(scores), dtype=bool)) @ scores)[design.subjects]


def _imbalance(sexes: Array, design: Design) -> float:
    """The most standard errors by which sex alone can move a site's test."""
    sexes = sexes[:, np.ptp(sexes, axis=0) > 1e-9]
    standardised = (sexes - sexes.mean(axis=0)) / sexes.std(axis=0)
    shifts = design.tested_basis.T @ standardised
    return float(np.linalg.norm(shifts, axis=0).max(initial=0))


def _p_values_beyond(sexes: Array, matrix: MatrixView, design: Design) -> Array:
    """Of the F-test of what is tested, with sex among the covariates."""
    null = column_basis(np.hstack([design.nuisance_basis, sexes]))
    remainder = design.tested - null @ (null.T @ design.tested)
    directions, strengths, _ = np.linalg.svd(remainder, full_matrices=False)
    tested = directions[:, strengths > 1e-6 * np.linalg.norm(design.tested)]
    if not tested.shape[1]:
        return np.full(matrix.shape[1], np.nan)

    def test(betas: NDArray[Any], _: slice) -> Array:
        missing = np.isnan(betas)
        values, n_observed = np.where(missing, 0, betas).astype(np.float64), (~missing).sum(axis=0)
        if missing.any():
            # Gaps get what sex and the covariates predict, so that they add no evidence.
            np.copyto(values, values.sum(axis=0) / n_observed.clip(1), where=missing)
            for _round in range(_FILLING_ROUNDS):
                np.copyto(values, null @ (null.T @ values), where=missing)
        residuals = values - null @ (null.T @ values)
        explained = np.square(tested.T @ residuals).sum(axis=0)
        df = (n_observed - null.shape[1] - tested.shape[1]).clip(0)
        left = (np.square(residuals).sum(axis=0) - explained).clip(1e-12)
        return fdtrc(tested.shape[1], df, explained / tested.shape[1] * df / left)

    return matrix.map_sites(test)
