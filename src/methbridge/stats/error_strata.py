"""The error of an effect where subjects have several samples.

The linear model has one variance a site, and one correlation for all sites. But a person's visits agree far
more at a site that the genotype sets, biopsies of one tumour share that tumour's own changes, and people
change at different rates. Repeats would then count as further subjects.

So the residuals are split as in a nested analysis of variance: between subjects, between a subject's cells,
and within cells. A cell holds a subject's samples that are alike in what is tested, or that lie on one side
of a trait. The strata's mean squares are weighted so that their sum estimates the effect's own variance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from methbridge._runtime.arrays import Array, Index
from methbridge.matrix.algebra import column_basis
from methbridge.stats.linear_model import FIXED_SUBJECTS, SiteFits, fit_sites
from methbridge.stats.whitening import WhitenedModel
from methbridge.study.design import Design

# The split is made if a stratum stands out at this level at three times as many sites as chance gives.
_LEVEL, _LEAST_SHARE = 0.01, 0.03
_FEWEST_DF, _MOST_COLUMNS = 2, 256


class _RandomEffect(NamedTuple):
    """One value for each of `groups`, which reaches their samples by `loadings`: a level, or a slope.

    The stratum inside it is what is left if the subjects of `nested` have fixed effects.
    """

    nested: Design
    groups: Index
    loadings: Array

    @classmethod
    def of_cells(cls, model: WhitenedModel) -> Self:
        design = model.design
        cells = _codes(design.subjects if design.blocks is None else design.blocks, design.classes)
        nested = replace(design, subjects=cells)
        changes = nested.within_subjects(model.contrasts)
        if np.allclose(nested.within_subjects(design.tested), 0) or np.square(changes).sum(0).mean() <= 0.5:
            return cls(nested, cells, np.ones(len(cells)))
        return cls(replace(design, subjects=_codes(cells, changes > 1e-9)), cells, changes[:, 0])


@dataclass(frozen=True, eq=False)
class StratifiedModel(WhitenedModel):
    """The model with a stratum outside and inside each of `effects`, which come outermost first."""

    effects: tuple[_RandomEffect, ...]

    def fit_sites(
        self, values: Array, complete: NDArray[np.bool_], weights: Array | None, *, compiled: bool = False
    ) -> Array:
        """`SiteFits` as rows, with the strata's weighted variance and its df in place of the residuals'."""
        rows, variances, df = self._split(values, complete, weights, compiled)
        # Missing values can empty a stratum. The next one outwards then stands for it.
        for inner in range(1, len(df)):
            variances[inner] = np.where(df[inner] > 0, variances[inner], variances[inner - 1])
        fit = SiteFits.of(rows)
        fit.df[:] = self._satterthwaite(df)
        fit.residual_squares[:] = np.maximum(self._weights @ variances, self._shares @ variances) * fit.df
        return rows

    def is_needed(self, values: Array, weights: Array | None) -> bool:
        """Whether one pooled variance would be too small at too many of these sites.

        That takes a stratum which varies more than the others, and sways the effect more than the pool.
        """
        _, variances, df = self._split(values, np.isnan(values).sum(axis=0) == 0, weights)
        other_df, squares = df.sum(axis=0) - df, variances * df
        others = (squares.sum(axis=0) - squares) / other_df.clip(1)
        known = (df > 0) & (other_df > 0) & (others > 0)
        exceeds = known & (variances > stats.f.isf(_LEVEL, df, other_df) * others)
        is_underweighted = self._shares > self.strata_df / self.strata_df.sum()
        return bool((is_underweighted & (exceeds.sum(axis=1) > _LEAST_SHARE * known.sum(axis=1))).any())

    @cached_property
    def strata_df(self) -> Array:
        return self._split(np.ones((len(self.basis), 1)), np.ones(1, bool), None)[2][:, 0]

    @property
    def error_df(self) -> float:
        return float(self._satterthwaite(self.strata_df[:, None])[0])

    def _satterthwaite(self, df: Array) -> Array:
        return (self._shares @ (df > 0) > 0.5) / (np.square(self._shares) @ (1 / df.clip(1)))

    def _split(
        self, values: Array, complete: NDArray[np.bool_], weights: Array | None, compiled: bool = False
    ) -> tuple[Array, Array, Array]:
        """The plain model's rows, and the mean squares and df of the strata."""
        rows = super().fit_sites(values, complete, weights, compiled=compiled)
        inner = [
            SiteFits.of(fit_sites(values, complete, each.nested, FIXED_SUBJECTS, weights, compiled=compiled))
            for each in self.effects
        ]
        whole = SiteFits.of(rows)
        squares = [whole.residual_squares, *(each.residual_squares / self._within_share for each in inner)]
        df = -np.diff([each.df for each in (whole, *inner)], axis=0, append=0)
        return rows, -np.diff(squares, axis=0, append=0).clip(max=0) / df.clip(1), df

    @property
    def _within_share(self) -> float:
        return 1 if self.correlation == FIXED_SUBJECTS else 1 - self.correlation

    @cached_property
    def _weights(self) -> Array:
        """Noise and each random effect add as much to the strata, so weighted, as to the tested effect."""
        to_strata, to_tested = [np.ones(len(self.effects) + 1)], [1.0]
        for _, groups, loadings in self.effects:
            columns = np.eye(_MOST_COLUMNS)[groups % _MOST_COLUMNS] * loadings[:, None]
            to_strata.append(self._split(columns, np.ones(_MOST_COLUMNS, bool), None)[1].sum(axis=1))
            sways = [np.bincount(groups, loadings * each) for each in self.whiten(self.contrasts).T]
            to_tested.append(np.square(sways).sum(axis=1).mean() / self._within_share)
        return np.linalg.lstsq(to_strata, to_tested)[0].astype(np.float64)

    @property
    def _shares(self) -> Array:
        """The weights without the negative ones, which alone could make a variance too small."""
        return self._weights.clip(0) / self._weights.clip(0).sum()


class BetweenCells(StratifiedModel):
    """Hidden factors are sought between cells, since what varies within them sways no effect."""

    @property
    def df(self) -> int:
        return int(self.strata_df[:-1].sum())

    def residuals(self, whitened: Array) -> Array:
        within = self.effects[-1].nested.within_subjects(residuals := super().residuals(whitened))
        return residuals - within + self._within_basis @ (self._within_basis.T @ within)

    @cached_property
    def _within_basis(self) -> Array:
        return column_basis(self.effects[-1].nested.within_subjects(self.basis))


def error_model(
    design: Design, correlation: float, sampled: Callable[[], tuple[Array, Array | None]]
) -> WhitenedModel:
    """The plain model, or a stratified one if the values and weights of the `sampled` sites call for it."""
    plain = WhitenedModel(design, correlation)
    if not design.has_repeats and design.blocks is None:
        return plain
    subjects = _RandomEffect(design, design.subjects, np.ones(len(design.subjects)))
    cells = _RandomEffect.of_cells(plain)
    for model in (
        BetweenCells(design, correlation, (subjects, cells)),
        BetweenCells(design, correlation, (cells,)),
        StratifiedModel(design, correlation, (subjects,)),
    ):
        if model.strata_df.min() >= _FEWEST_DF:
            return model if model.is_needed(*sampled()) else plain
    return plain


def _codes(*columns: NDArray[np.generic]) -> Index:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]
