"""What a selector is fitted on: a matrix, its sites and the study design, checked and aligned."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import dask.array
import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, column_or_1d

from methbridge.core.contract import check_betas, check_cohort
from methbridge.core.design import Design
from methbridge.core.errors import InputError, listing
from methbridge.core.matrix.blocks import MatrixView
from methbridge.core.names import require_unique
from methbridge.core.sites import locations
from methbridge.core.study import Study, resolve_study
from methbridge.select._depth import depth_weights, half_weight_depth

# Enough to fix the correlation within subjects to about 0.005.
_SPREAD_SITES = 5000


class SiteSummary(NamedTuple):
    """One value a site, over the samples where it is not missing, and the extremes of all."""

    varies: NDArray[np.bool_]
    case_mean: NDArray[np.float64]
    control_mean: NDArray[np.float64]
    n_observed: NDArray[np.int32]
    extremes: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Problem:
    """Several selectors can be fitted on one problem, and then share its pass over the matrix."""

    matrix: MatrixView
    sites: pd.DataFrame
    design: Design
    coverage: MatrixView | None = None

    @classmethod
    def build(
        cls, X: Any, y: ArrayLike, sites: pd.DataFrame | None = None, design: pd.DataFrame | None = None
    ) -> Self:
        """Join `sites` to the columns and `design` to the rows: by id where `X` has ids, else in order."""
        matrix, ids = _view(X)
        labels = column_or_1d(y)
        if len(labels) != matrix.shape[0]:
            raise InputError(f"There are {len(labels)} labels for {matrix.shape[0]} samples.")
        if pd.isna(labels).any():
            raise InputError("Some labels are missing.")
        classes = np.unique(labels)
        if len(classes) != 2:
            held = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"A selector compares two classes, and y has {held}: {listing(classes)}.")
        samples = X.obs_names if isinstance(X, AnnData) else X.index if isinstance(X, pd.DataFrame) else None
        if samples is not None and design is not None and not design.index.equals(samples):
            design = _join_rows(design, samples)
        joined = _join_sites(sites, ids)
        return cls(matrix, locations(joined), Design.build(labels == classes[1], design))

    @classmethod
    def pose(cls, adata: AnnData, obs: pd.DataFrame | None = None, **contrast: Any) -> tuple[Study, Self]:
        """The samples of a cohort that take part in a contrast, and their problem. `obs` replaces its own."""
        check_cohort(adata)
        study = resolve_study(adata.obs if obs is None else obs, **contrast)
        matrix = MatrixView.of(adata).take_rows(study.rows)
        coverage = (
            MatrixView.of(adata, "coverage").take_rows(study.rows) if "coverage" in adata.layers else None
        )
        problem = cls(matrix, locations(adata.var), study.design, coverage)
        problem.require_betas()
        return study, problem

    def take_rows(self, rows: NDArray[np.intp]) -> "Problem":
        design = Design.build(self.design.is_case[rows], self.design.table.iloc[rows])
        return Problem(
            self.matrix.take_rows(rows), self.sites, design, self.coverage and self.coverage.take_rows(rows)
        )

    def take_sites(self, columns: NDArray[np.intp]) -> "Problem":
        sites = self.sites.iloc[columns]
        return Problem(
            self.matrix.at_sites(columns),
            sites,
            self.design,
            self.coverage and self.coverage.at_sites(columns),
        )

    @cached_property
    def summary(self) -> SiteSummary:
        groups = np.array([self.design.is_case, ~self.design.is_case], dtype=np.float64)

        members = groups.astype(np.float32)

        def summarise(values: NDArray[Any], _: slice) -> NDArray[np.float64]:
            lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
            if np.isinf(lowest).any() or np.isinf(highest).any():
                raise InputError("The matrix holds infinite values, so they are not betas.")
            sums = groups @ values
            counts = np.broadcast_to(groups.sum(axis=1, keepdims=True), sums.shape)
            if np.isnan(sums).any():
                observed = ~np.isnan(values)
                sums, counts = groups @ np.where(observed, values, 0), members @ observed
            with np.errstate(invalid="ignore"):
                return np.vstack([lowest, highest, sums / counts, counts.sum(axis=0)])

        lowest, highest, case_mean, control_mean, counts = self.matrix.map_sites(summarise)
        extremes = np.fmin.reduce(lowest), np.fmax.reduce(highest)
        return SiteSummary(
            lowest < highest, case_mean.copy(), control_mean.copy(), counts.astype(np.int32), extremes
        )

    @property
    def delta_beta(self) -> NDArray[np.float64]:
        return self.summary.case_mean - self.summary.control_mean

    @cached_property
    def testable(self) -> NDArray[np.bool_]:
        """Whether the site varies, and was measured in both groups."""
        return self.summary.varies & ~np.isnan(self.delta_beta)

    def require_betas(self) -> None:
        check_betas(*self.summary.extremes, "the matrix")

    def weighted(self, function: Callable[[NDArray[Any], slice, Any], Any]) -> tuple[Any, ...]:
        """The arguments with which `map_sites` or `stream_sites` gives `function` each tile's weights too."""
        if self.coverage is None:
            return (lambda betas, sites: function(betas, sites, None),)
        half = self.half_weight_depth
        return lambda betas, sites, depth: function(betas, sites, depth_weights(depth, half)), self.coverage

    @cached_property
    def half_weight_depth(self) -> float:
        assert self.coverage is not None
        columns = self.spread_sites()
        return half_weight_depth(self.matrix.take_sites(columns), self.coverage.take_sites(columns))

    def spread_sites(self) -> NDArray[np.intp]:
        """Testable columns for estimates that all sites share, chosen by mean so that order has no say."""
        columns = np.flatnonzero(self.testable)
        if len(columns) <= _SPREAD_SITES:
            return columns
        means = (self.summary.case_mean + self.summary.control_mean)[columns]
        evenly = np.linspace(0, len(columns) - 1, _SPREAD_SITES).astype(np.intp)
        return np.sort(columns[np.argsort(means)[evenly]])

    def imputed(self, columns: NDArray[np.intp]) -> NDArray[np.float64]:
        """Testable columns, each with its mean in place of missing values. The labels play no part."""
        values = self.matrix.take_sites(columns).astype(np.float64)
        missing = np.isnan(values)
        if missing.any():
            np.copyto(values, np.nanmean(values, axis=0), where=missing)
        return values


def _view(X: Any) -> tuple[MatrixView, pd.Index]:
    """The matrix and its site ids."""
    if isinstance(X, AnnData):
        check_cohort(X)
        return MatrixView.of(X), X.var_names
    is_lazy = isinstance(X, dask.array.Array)
    values = X if is_lazy else check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
    ids = X.columns if isinstance(X, pd.DataFrame) else pd.RangeIndex(values.shape[1])
    require_unique(ids, "site", "X")
    return MatrixView(values), ids


def _join_rows(design: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    if isinstance(design.index, pd.RangeIndex) and not samples.isin(design.index).any():
        return design
    require_unique(design.index, "sample", "the design")
    if len(absent := samples.difference(design.index)):
        raise InputError(f"The design has no row for {listing(absent)}.")
    return design.loc[samples]


def _join_sites(sites: pd.DataFrame | None, ids: pd.Index) -> pd.DataFrame:
    if sites is None:
        return pd.DataFrame(index=ids)
    if isinstance(ids, pd.RangeIndex):
        if len(sites) != len(ids):
            raise InputError(f"X has no site ids and {len(ids)} columns, but sites has {len(sites)} rows.")
        return sites
    if sites.index.equals(ids):
        return sites
    require_unique(sites.index, "site", "sites")
    if not ids.isin(sites.index).any():
        raise InputError(f"sites shares no ids with the columns of X, such as {listing(ids[:3])}.")
    return sites.reindex(ids)
