"""The study: the one input of every selector and of every held-out figure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import are_betas, check_betas, check_cohort
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.scale import Scale, on_scale
from methbridge.cohort.sites import locations
from methbridge.cohort.state import state_of
from methbridge.matrix.blocks import MatrixView, evenly_spaced
from methbridge.study.depth import depth_weights, half_weight_depth
from methbridge.study.design import Design
from methbridge.study.estimator_inputs import fitted_samples, values_and_sites
from methbridge.study.replicates import with_replicates_joined
from methbridge.study.samples import Samples, Specification, resolve_samples
from methbridge.study.sex import is_sex
from methbridge.study.site_screen import Exclusions, SiteScreen

# Enough to fix the correlation within subjects to about 0.005.
_REPRESENTATIVE_SITES = 5000
_COMPILED_CELLS = 2**23
# Folds share a pass only if they convert with the very same function.
_CONVERTERS = {scale: partial(on_scale, scale=scale) for scale in get_args(Scale)}


class SiteSummary(NamedTuple):
    """By site, over the samples where it is not missing. `group_means` has a row for each group."""

    varies: NDArray[np.bool_]
    group_means: NDArray[np.float64]
    n_observed: NDArray[np.int32]
    extremes: tuple[float, float]

    @property
    def typical(self) -> NDArray[np.float64]:
        """The mean of the groups that have a value."""
        known = ~np.isnan(self.group_means)
        return np.where(known, self.group_means, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)


@np.errstate(invalid="ignore")  # The caller refuses infinite values.
def _totals(values: NDArray[Any], classes: Index, n_classes: int) -> tuple[Array, ...]:
    """By site the lowest and the highest value, and by class and site the sum and the number of values."""
    groups = (classes == np.arange(n_classes)[:, None]).astype(np.float64)
    sums = groups @ values
    counts = np.broadcast_to(groups.sum(axis=1, keepdims=True), sums.shape)
    if np.isnan(sums).any():
        observed = ~np.isnan(values)
        sums, counts = groups @ np.where(observed, values, 0), groups.astype(np.float32) @ observed
    return np.fmin.reduce(values), np.fmax.reduce(values), sums, counts


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """Some samples' values with their design, which is what a selector's `_score` is given.

    Selectors that are fitted to one study share its summaries.

    Attributes
    ----------
    matrix, coverage
        The betas, samples by sites, and for sequencing the read depths.
    sites
        `chrom`, `pos` and `gene`, by site id.
    design
        What is tested, the covariates and the subjects.
    rows
        The samples' positions in the cohort.
    screen
        What keeps unreliable sites from being selected, or None if the cohort was not cleaned.
    specification
        The labels, the columns of the sheet and the samples left out, as reports describe them.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> study = mb.select.Study.from_anndata(adata, labels=("control", "case"))
    >>> study.design.n_pairs, study.delta_beta.shape
    (10, (3000,))
    >>> study.take_rows([0, 1, 2, 3]).take_sites([5, 6, 7]).imputed([0, 1]).shape
    (4, 2)
    """

    matrix: MatrixView
    coverage: MatrixView | None
    sites: pd.DataFrame
    design: Design
    rows: Index
    specification: Specification
    screen: SiteScreen | None = None

    @classmethod
    def from_anndata(cls, adata: AnnData, *, join_replicates: bool = True, **contrast: Any) -> Self:
        """Make the study of some groups of a cohort. Unlike `mb.tl.select`, this does not clean the cohort.

        Parameters
        ----------
        adata
            The cohort, which is not changed.
        join_replicates
            Count samples whose values show them to be replicates as one subject.
        **contrast
            `labels` lists the groups, with the control first. `condition`, `subject` and `covariates` are
            optional, and are as for `mb.tl.select`.

        Returns
        -------
        The study of the samples that have one of the labels.
        """
        check_cohort(adata)
        return cls.from_samples(
            adata, resolve_samples(adata.obs, **contrast), join_replicates=join_replicates
        )

    @classmethod
    def from_samples(cls, adata: AnnData, samples: Samples, *, join_replicates: bool = True) -> Self:
        """From samples whose groups or formula have been resolved.

        :meta private:
        """
        study = cls._of(adata, MatrixView.of(adata), adata.var, samples)
        return study._with_replicates_joined() if join_replicates else study

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: ArrayLike,
        sites: pd.DataFrame | None = None,
        design: pd.DataFrame | None = None,
        *,
        join_replicates: bool = True,
        clean: bool = True,
    ) -> Self:
        """From the arguments of a selector's `fit`.

        :meta private:
        """
        matrix, sites = values_and_sites(X, sites)
        study = cls._of(X, matrix, sites, fitted_samples(X, matrix.shape[0], y, design))
        if clean and not isinstance(X, AnnData):
            study = study._screened(with_published_flags(sites), study.design.table)
        return study._with_replicates_joined() if join_replicates and study.holds_betas else study

    @classmethod
    def _of(cls, source: Any, matrix: MatrixView, sites: pd.DataFrame, samples: Samples) -> Self:
        has_coverage = isinstance(source, AnnData) and "coverage" in source.layers
        study = cls(
            matrix=matrix.take_rows(samples.rows),
            coverage=MatrixView.of(source, "coverage").take_rows(samples.rows) if has_coverage else None,
            sites=locations(sites),
            **samples._asdict(),
        )
        if isinstance(source, AnnData):
            study.require_betas()
            if state_of(source).cleaned:
                return study._screened(sites, source.obs.iloc[samples.rows])
        return study

    def _screened(self, sites: pd.DataFrame, sheet: pd.DataFrame) -> Self:
        told = self.specification
        tests_sex = any(is_sex(name, told.labels) for name in told.model.get("variables", [told.condition]))
        screened = replace(
            self, screen=SiteScreen.of(self.matrix, sites, sheet, self.design, tests_sex=tests_sex)
        )
        vars(screened)["summary"] = self.summary
        return screened

    def _with_replicates_joined(self) -> Self:
        design, named = with_replicates_joined(self.design, self.matrix, self.sites.index)
        return self.with_design(design, specification=replace(self.specification, replicates=named))

    def with_design(self, design: Design, **changes: Any) -> Self:
        """With other subjects or covariates, which leave the summary as it is.

        :meta private:
        """
        study = replace(self, design=design, **changes)
        vars(study)["summary"] = self.summary
        return study

    def take_rows(self, rows: Index) -> Self:
        """Narrow the study to some samples.

        Parameters
        ----------
        rows
            Their positions in this study.

        Returns
        -------
        A new study of those samples.
        """
        return replace(
            self,
            matrix=self.matrix.take_rows(rows),
            coverage=self.coverage and self.coverage.take_rows(rows),
            design=self.design.take(rows),
            rows=self.rows[rows],
            screen=self.screen and self.screen.take_rows(rows),
        )

    def take_sites(self, columns: Index) -> Self:
        """Narrow the study to some sites.

        Parameters
        ----------
        columns
            Their positions in this study.

        Returns
        -------
        A new study of those sites.
        """
        return replace(
            self,
            matrix=self.matrix.at_sites(columns),
            coverage=self.coverage and self.coverage.at_sites(columns),
            sites=self.sites.iloc[columns],
            screen=self.screen and self.screen.take_sites(columns),
        )

    def two_group_studies(self) -> list[Self]:
        """The study itself, or of more than two groups each one against the rest.

        :meta private:
        """
        if self.design.n_classes == 2:
            return [self]
        return [replace(self, design=self.design.against_the_rest(k)) for k in range(self.design.n_classes)]

    def describe(self) -> dict[str, Any]:
        """What `run.json` says of the study.

        :meta private:
        """
        told, design = self.specification, self.design
        record: dict[str, Any] = {
            "subject": told.subject,
            "covariates": list(design.covariate_names),
            "covariates_read_as": design.covariates_read_as,
            "samples": {"subjects": design.n_subjects, "pairs": design.n_pairs, "left_out": told.left_out},
            "replicates": told.replicates,
            "cleaning": self.exclusions and self.exclusions.describe(),
        }
        sizes = np.bincount(design.classes, minlength=design.n_classes).tolist()
        if design.has_two_groups:
            record["samples"] = {"cases": sizes[1], "controls": sizes[0], **record["samples"]}
            record = {
                "case": told.labels[1],
                "control": told.labels[0],
                "condition": told.condition,
                **record,
            }
        if told.model:
            record["samples"] |= {"total": sum(sizes), "groups": dict(zip(told.labels, sizes, strict=False))}
            record["model"] = told.model
        return record

    @cached_property
    def summary(self) -> SiteSummary:
        classes, n_classes, totals = self.design.classes, self.design.n_classes, _totals
        if self.pays_to_compile:
            from methbridge.study.compiled_summary import compiled_totals as totals

        def summarise(values: NDArray[Any], _: slice) -> tuple[NDArray[Any], ...]:
            lowest, highest, sums, counts = totals(values, classes, n_classes)
            with np.errstate(invalid="ignore"):
                return lowest, highest, sums / counts, counts.sum(axis=0).astype(np.int32)

        lowest, highest, group_means, n_observed = self.matrix.map_sites(summarise)
        extremes = float(np.fmin.reduce(lowest)), float(np.fmax.reduce(highest))
        if np.isinf(extremes).any():
            raise InputError("The matrix holds infinite values, so they are not betas.")
        return SiteSummary(lowest < highest, group_means, n_observed, extremes)

    @property
    def delta_beta(self) -> NDArray[np.float64]:
        """Of two groups, the plain difference of their means."""
        return self.summary.group_means[1] - self.summary.group_means[0]

    @cached_property
    def is_complete(self) -> NDArray[np.bool_]:
        return self.summary.n_observed == self.matrix.shape[0]

    @cached_property
    def exclusions(self) -> Exclusions | None:
        """Each training part finds its own, since they depend on the labels."""
        return self.screen.exclusions(self.matrix, self.design) if self.screen else None

    @cached_property
    def testable(self) -> NDArray[np.bool_]:
        """Whether the site is informative and may be a marker."""
        return self.informative if self.exclusions is None else self.informative & ~self.exclusions.sites

    @cached_property
    def informative(self) -> NDArray[np.bool_]:
        """Whether the site varies, and was measured in at least two groups if there are groups."""
        measured = np.count_nonzero(~np.isnan(self.summary.group_means), axis=0)
        return self.summary.varies & (measured >= min(self.design.n_classes, 2))

    @property
    def holds_betas(self) -> bool:
        return are_betas(*self.summary.extremes)

    def require_betas(self) -> None:
        """Refuse values that are not betas.

        :meta private:
        """
        check_betas(*self.summary.extremes, "the matrix")

    @property
    def pays_to_compile(self) -> bool:
        """Whether the matrix is large enough to pay for loading the compiler.

        :meta private:
        """
        return self.matrix.shape[0] * self.matrix.shape[1] >= _COMPILED_CELLS

    def converter(self, scale: Scale) -> Callable[[NDArray[Any]], Array]:
        """`on_scale`, compiled where that pays.

        :meta private:
        """
        if scale == "m" and self.pays_to_compile:
            from methbridge.cohort.compiled_scale import compiled_m_values

            return compiled_m_values
        return _CONVERTERS[scale]

    def weighted(self, function: Callable[[NDArray[Any], slice, Any], Any]) -> tuple[Any, ...]:
        """The arguments with which `map_sites` or `stream_sites` gives `function` each tile's weights too.

        :meta private:
        """
        if self.coverage is None:
            return (lambda betas, sites: function(betas, sites, None),)
        half = self.half_weight_depth
        return lambda betas, sites, depth: function(betas, sites, depth_weights(depth, half)), self.coverage

    @cached_property
    def half_weight_depth(self) -> float:
        assert self.coverage is not None
        columns = self.representative_sites()
        return half_weight_depth(self.matrix.take_sites(columns), self.coverage.take_sites(columns))

    def representative_sites(self, most: int = _REPRESENTATIVE_SITES) -> NDArray[np.intp]:
        """Testable columns for estimates that all sites share, chosen by mean so that order has no say.

        :meta private:
        """
        columns = np.flatnonzero(self.testable)
        return np.sort(evenly_spaced(columns[np.argsort(self.summary.typical[columns])], most))

    def imputed(self, columns: NDArray[np.intp]) -> NDArray[np.float64]:
        """Read some sites, with each site's mean in place of its missing values. The labels play no part.

        Parameters
        ----------
        columns
            The positions of sites that have at least one value.

        Returns
        -------
        An array of betas, samples by those sites.
        """
        values = self.matrix.take_sites(columns).astype(np.float64)
        missing = np.isnan(values)
        if missing.any():
            np.copyto(values, np.nanmean(values, axis=0), where=missing)
        return values
