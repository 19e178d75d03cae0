"""The study as up to two independent comparisons: within subjects, and between them.

A subject's samples of one condition are averaged, so that they never count as independent. A trait of the
subject, such as smoking, cancels within subjects and can only show between them. Where the pairs are few,
both kinds of rows form one pooled comparison.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.matrix.algebra import column_basis
from methbridge.matrix.blocks import evenly_spaced
from methbridge.stats.factors import leading_factors, robust_slopes
from methbridge.stats.linear_model import site_correlations
from methbridge.study.design import Design

# The correlation only weights rows against each other, so a rough value will do.
CORRELATION_SITES = 300
# A few pairs can neither measure their own noise nor expose a confounder, so they join the other subjects.
SPLIT_MIN_DF = 7
# With fewer degrees of freedom, not even a tumour's own factor could be told from chance.
FACTOR_MIN_DF = 15
MAX_FACTORS = 10
FACTOR_CHANCE = 0.01


@dataclass(frozen=True, eq=False)
class Stratum:
    """One comparison. `nuisance` is orthonormal, and `factors` are orthonormal to it and to `condition`.

    A hidden factor is its column of `factors`, plus its `imbalance` times `contrast`.
    """

    name: str
    combine: sparse.csr_array
    nuisance: Array
    condition: Array
    factors: Array
    imbalance: Array
    factors_follow_condition: bool = False

    @cached_property
    def contrast(self) -> Array:
        left = self.condition - self.nuisance @ (self.nuisance.T @ self.condition)
        return left / np.linalg.norm(left)

    @cached_property
    def basis(self) -> Array:
        return np.column_stack([self.nuisance, self.factors, self.contrast])

    @property
    def df(self) -> int:
        return len(self.condition) - self.nuisance.shape[1] - self.factors.shape[1] - 1

    @cached_property
    def design(self) -> Design:
        """The same model for `fit_sites`. Its effect is in units of `contrast`."""
        hidden = self.factors + np.outer(self.contrast, self.imbalance)
        # Differences within subjects have no intercept. Where there is one, it is among the nuisance columns.
        return Design(
            tested=self.contrast[:, None],
            covariates=np.hstack([self.nuisance, hidden]),
            subjects=np.arange(len(hidden)),
            classes=np.zeros(len(hidden), np.intp),
            has_intercept=False,
        )

    def residuals(self, rows: Array) -> Array:
        return rows - self.basis @ (self.basis.T @ rows)

    def with_factors(self, rows: Array) -> Self:
        """Adjust for cohort-wide variation, such as cell composition, that is unbalanced only by chance.

        Variation that follows the condition beyond chance may be the disease itself, and is left in.
        """
        rows = rows - self.nuisance @ (self.nuisance.T @ rows)
        residuals = self.residuals(rows)
        lengths = np.linalg.norm(residuals, axis=0)
        varies = lengths > 1e-4
        if self.df < FACTOR_MIN_DF or varies.sum() < 100:
            return self
        residuals, effects = (
            residuals[:, varies] / lengths[varies],
            (self.contrast @ rows / lengths.clip(1e-4))[varies],
        )
        factors, loadings = leading_factors(residuals, min(MAX_FACTORS, self.df // 5))
        # Twice the Marchenko-Pastur edge, since correlated neighbours alone push noise past it.
        edge = (1 + np.sqrt(residuals.shape[1] / self.df)) ** 2
        strong = (loadings**2).sum(axis=0) > 2 * edge
        if not (n := int(strong.sum())):
            return self
        imbalance = robust_slopes(loadings[:, strong], effects)
        spare = self.df - n + 1
        if stats.f.sf(imbalance @ imbalance * spare / n, n, spare) < FACTOR_CHANCE:
            return replace(self, factors_follow_condition=True)
        return replace(self, factors=factors[:, strong], imbalance=imbalance)


@dataclass(frozen=True, eq=False)
class Strata:
    """`cells` averages each subject's samples of one condition, and each stratum combines those."""

    cells: sparse.csr_array
    parts: tuple[Stratum, ...]

    @classmethod
    def of(cls, design: Design, reference: Array, *, hidden_factors: bool) -> Self:
        """`reference` holds the centred M-values of some sites."""
        filled = np.nan_to_num(reference)
        # Subjects are sorted by their data, so that random draws do not depend on the order of samples.
        key = design.membership @ (filled * np.cos(np.arange(filled.shape[1]))).sum(axis=1)
        subjects = np.argsort(np.argsort(key))[design.subjects]
        codes, cell_of, sizes = np.unique(
            np.column_stack([subjects, design.tested, design.classes]),
            axis=0,
            return_inverse=True,
            return_counts=True,
        )
        cells = sparse.csr_array((1 / sizes[cell_of], (cell_of, np.arange(len(subjects)))))
        subject_of = codes[:, 0].astype(np.intp)
        n_cells = np.bincount(subject_of)
        differences = _helmert_contrasts(n_cells)
        means = sparse.csr_array((1 / n_cells[subject_of], (subject_of, np.arange(len(codes)))))

        shared, model = _subject_correlation(reference, design), cells @ design.model_matrix

        def whitened(combine: sparse.csr_array, common: float) -> sparse.csr_array:
            variance = common + (1 - shared) * (combine.power(2) @ (1 / sizes))
            return sparse.csr_array(sparse.diags_array(variance**-0.5) @ combine)

        differences, means = whitened(differences, 0), whitened(means, shared)
        within, between = _stratum("within", differences, model), _stratum("between", means, model)
        parts = [part for part in (within, between) if part]
        if (
            differences.shape[0]
            and not design.is_within_subjects
            and (not within or within.df < SPLIT_MIN_DF)
        ):
            pooled = _stratum("pooled", sparse.vstack([differences, means], format="csr"), model)
            parts = [pooled] if pooled else []
        if not parts:
            raise InputError("No degrees of freedom are left: use fewer covariates, or more subjects.")
        if hidden_factors:
            parts = [part.with_factors(part.combine @ (cells @ filled)) for part in parts]
        return cls(cells, tuple(parts))

    def cell_means(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.cells.shape[0] == len(values):
            return values[self.cells.indices]
        observed = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            means = (self.cells @ np.where(observed, values, 0)) / (self.cells @ observed)
        return means.astype(values.dtype)


def _helmert_contrasts(n_cells: Index) -> sparse.csr_array:
    """Each of a subject's cells against those before it. Of a pair, that is the case less the control."""
    firsts = np.repeat(np.cumsum(n_cells) - n_cells, n_cells)
    earlier = np.arange(len(firsts)) - firsts
    cell = np.repeat(np.arange(len(firsts)), earlier)
    step = np.arange(len(cell)) - np.repeat(np.cumsum(earlier) - earlier, earlier)
    before = sparse.csr_array((1 / earlier[cell], (cell, firsts[cell] + step)), (len(firsts), len(firsts)))
    return sparse.csr_array(sparse.eye_array(len(firsts)) - before)[earlier > 0]


def _subject_correlation(reference: Array, design: Design) -> float:
    if not design.has_repeats or design.is_within_subjects:
        return 0.0
    found = site_correlations(evenly_spaced(reference.T, CORRELATION_SITES).T, design)
    found = found[~np.isnan(found)]
    return float(np.clip(np.median(found), 0, 0.98).round(2)) if len(found) else 0.5


def _stratum(name: str, combine: sparse.csr_array, model: Array) -> Stratum | None:
    """None if these rows cannot both estimate the condition's effect and leave a residual."""
    if not combine.shape[0]:
        return None
    model = combine @ model
    nuisance, condition = column_basis(model[:, :-1]), model[:, -1]
    left = condition - nuisance @ (nuisance.T @ condition)
    stratum = Stratum(name, combine, nuisance, condition, np.empty((len(model), 0)), np.empty(0))
    return stratum if np.abs(left).max() > 1e-8 and stratum.df > 0 else None
