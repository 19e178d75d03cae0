"""The study: the one input of every selector and of every held-out figure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import are_betas, check_betas, check_cohort
from methbridge.cohort.scale import Scale, on_scale
from methbridge.cohort.site_ids import GENOME_WIDE
from methbridge.cohort.sites import locations
from methbridge.cohort.state import state_of
from methbridge.matrix.blocks import MatrixView, evenly_spaced, sites_that_fit
from methbridge.study.depth import common_dispersion, effective_reads
from methbridge.study.design import Design
from methbridge.study.replicates import with_replicates_joined
from methbridge.study.samples import resolve_samples
from methbridge.study.sex import is_sex
from methbridge.study.site_screen import Exclusions, SiteScreen
from methbridge.study.specification import Description, Specification
from methbridge.study.unnamed_subjects import refuse_unnamed_subjects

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
    specification, description
        What was asked, and the labels, the columns of the sheet and the samples left out that it has come to.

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
    description: Description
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
        return cls.of_cohort(adata, Specification(**contrast, join_replicates=join_replicates, clean=False))

    @classmethod
    def of_cohort(cls, adata: AnnData, specification: Specification) -> Self:
        """Of a cohort as it is, cleaned or not.

        :meta private:
        """
        check_cohort(adata)
        return cls.of(
            MatrixView.of(adata),
            adata.var,
            adata.obs,
            specification,
            coverage=MatrixView.of(adata, "coverage") if "coverage" in adata.layers else None,
            screens_sites=state_of(adata).cleaned,
        )

    @classmethod
    def of(
        cls,
        matrix: MatrixView,
        sites: pd.DataFrame,
        sheet: pd.DataFrame,
        specification: Specification,
        *,
        coverage: MatrixView | None = None,
        screens_sites: bool,
        requires_betas: bool = True,
    ) -> Self:
        """The one place where a study is made.

        :meta private:
        """
        rows, design, description = resolve_samples(sheet, specification)
        study = cls(
            matrix=matrix.take_rows(rows),
            coverage=coverage and coverage.take_rows(rows),
            sites=locations(sites),
            design=design,
            rows=rows,
            specification=specification,
            description=description,
        )
        if requires_betas:
            study.require_betas()
        screen, replicates = None, list[list[str]]()
        if screens_sites:
            tests_sex = any(is_sex(name, description.labels) for name in description.variables)
            screen = SiteScreen.of(study.matrix, sites, sheet.iloc[rows], design, tests_sex=tests_sex)
        # With the subjects in the formula, their samples are already known to belong together.
        if (
            specification.join_replicates
            and study.holds_betas
            and description.subject not in description.sheet
        ):
            design, replicates = with_replicates_joined(design, study.matrix, study.sites.index)
            if specification.subject and not description.subject:
                modelled = list(description.sheet)
                refuse_unnamed_subjects(sheet.iloc[rows], modelled, design, study.matrix, study.sites.index)
        return study.with_design(
            design, screen=screen, description=replace(description, replicates=replicates)
        )

    def with_design(self, design: Design, **changes: Any) -> Self:
        """With other subjects or covariates, which leave the summary as it is.

        :meta private:
        """
        study = replace(self, design=design, **changes)
        vars(study)["summary"] = self.summary
        return study

    def adjusted_for(self, factors: Array) -> Self:
        """With hidden factors among the covariates.

        :meta private:
        """
        return self.with_design(self.design.adjusted_for(factors)) if factors.size else self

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

    @property
    def dtype(self) -> Any:
        """That of each site's figures. A whole genome has single precision, to fit in memory."""
        return np.float32 if len(self.sites) > GENOME_WIDE else np.float64

    @cached_property
    def summary(self) -> SiteSummary:
        classes, n_classes, totals, dtype = self.design.classes, self.design.n_classes, _totals, self.dtype
        if self.pays_to_compile:
            from methbridge.study.compiled_summary import compiled_totals as totals

        def summarise(values: NDArray[Any], _: slice) -> tuple[NDArray[Any], ...]:
            lowest, highest, sums, counts = totals(values, classes, n_classes)
            with np.errstate(invalid="ignore"):
                return lowest, highest, (sums / counts).astype(dtype), counts.sum(axis=0).astype(np.int32)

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
        measured = (~np.isnan(self.summary.group_means)).sum(axis=0, dtype=np.int16)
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
        dispersion = self.dispersion
        return lambda betas, sites, depth: function(
            betas, sites, effective_reads(depth, dispersion)
        ), self.coverage

    @cached_property
    def dispersion(self) -> float:
        """Of read counts, the beta-binomial dispersion that their weights assume."""
        return common_dispersion(*self.representative_counts, self.design.classes)

    @cached_property
    def representative_counts(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The betas and the depths of the representative sites.

        :meta private:
        """
        assert self.coverage is not None
        columns = self.representative_sites(sites_that_fit(_REPRESENTATIVE_SITES, len(self.rows)))
        return self.matrix.take_sites(columns), self.coverage.take_sites(columns)

    def scale_for(self, wanted: Scale) -> Scale:
        """Read counts are tested as betas, since the mean of their M-values depends on the depth.

        :meta private:
        """
        return wanted if self.coverage is None else "beta"

    def representative_sites(self, most: int = _REPRESENTATIVE_SITES) -> NDArray[np.intp]:
        """Testable columns for estimates that all sites share, chosen by mean so that order has no say.

        :meta private:
        """
        return np.sort(self.spread_over_means(np.flatnonzero(self.testable), most))

    def spread_over_means(self, columns: Index, most: int) -> Index:
        """Up to `most` of `columns`, evenly from the lowest mean to the highest.

        :meta private:
        """
        columns = evenly_spaced(columns, GENOME_WIDE)
        typical = self.summary._replace(group_means=self.summary.group_means[:, columns]).typical
        return evenly_spaced(columns[np.argsort(typical)], most)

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
