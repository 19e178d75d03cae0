"""The ranking of windows, as one procedure that any set of samples can go through.

With values x that rise in cases, a window's score is the product of

    detection   the cases' mean of (x - cut-off) / 0.2, kept between 0 and 1
    quietness   1 / (1 + ((mean + sd) / max_level) ** 4), of the controls and again of the background
    support     1 - 0.1 / the number of sites, or 1 - 0.5 / that for sequencing
"""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compat import check_constraints, interval, one_of
from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.contract import KEY, PROMOTER_SITES, check_cohort, genome_of
from methbridge.cohort.quality import failure_causes
from methbridge.cohort.shared_sites import CohortValues, Readings
from methbridge.cohort.sites import loci, outdone_replicates
from methbridge.matrix.algebra import range_matrix
from methbridge.matrix.blocks import MatrixView
from methbridge.matrix.layers import IMPUTED
from methbridge.pp.cleaning import cleaned_copy
from methbridge.study.study import Study
from methbridge.tl._assay.candidates import SiteLine, without_overlaps
from methbridge.tl._assay.levels import Negatives, subject_weights, weighted_means
from methbridge.tl._assay.windows import WindowReader, Windows, enough_reads

ASSAY, MOST_WINDOWS = "assay", 1000
# A case that lies so far above the cut-off counts as surely detected.
_CLEAR_SIGNAL = 0.2
_QUIETNESS_POWER = 4
# Sequencing has a site's neighbours too, so there a site that stands alone is more likely noise.
_SINGLE_PROBE_DISCOUNT, _SINGLE_CPG_DISCOUNT = 0.1, 0.5
# A window that the background does not measure ranks as if it had this many times `max_level` there.
_UNMEASURED_LEVEL = 3.0
# With more than this many times `max_level` in the background, a window is of no use and ranks last.
_LOUD_LEVEL = 2.0
# A further window joins a panel if it adds this share of the cases.
_LEAST_GAIN = 0.02


@dataclass(frozen=True, kw_only=True)
class AssayOptions:
    """As `mb.tl.assay_markers` describes them."""

    direction: str = "hyper"
    width: int = 150
    min_sites: int = 1
    specificity: float = 0.95
    max_level: float = 0.1
    panel_size: int = 5

    @classmethod
    def checked(cls, **given: Any) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := set(given) - set(known):
            raise InputError(f"assay has no option {listing(unknown)}; it takes {', '.join(known)}.")
        constraints = {
            "direction": [one_of("hyper", "hypo")],
            "width": [interval(1, 10_000, whole=True)],
            "min_sites": [interval(1, None, whole=True)],
            "specificity": [interval(0.5, 0.9999)],
            "max_level": [interval(0, 1, open_below=True)],
            "panel_size": [interval(1, 50, whole=True)],
        }
        check_constraints(constraints, given, "assay")
        return cls(**given)

    @property
    def member_specificity(self) -> float:
        """Any member makes a sample positive, so the members share the false positives that are allowed."""
        return 1 - (1 - self.specificity) / self.panel_size

    def oriented(self, betas: NDArray[Any]) -> NDArray[Any]:
        """From betas to values that rise in cases, and back."""
        return betas if self.direction == "hyper" else 1 - betas


class RankedWindows(NamedTuple):
    """Windows that do not overlap, best first. `figures` are of values that rise in cases.

    `panel` lists some of the windows in the order in which they joined it, and `panel_cutoffs` are theirs.
    `negatives` are the controls and the background that have set the cut-offs.
    """

    windows: Windows
    spans: NDArray[np.intp]
    figures: pd.DataFrame
    panel: Index
    panel_cutoffs: Array
    negatives: dict[str, Negatives]


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowSearch:
    """What the search needs besides labelled samples. None of it has seen a label."""

    options: AssayOptions
    line: SiteLine
    sites: pd.DataFrame
    genome: str
    background: WindowReader | None = None
    background_means: Array | None = None

    @classmethod
    def of(
        cls, adata: AnnData, study: Study, options: AssayOptions, background: AnnData | None, *, clean: bool
    ) -> Self:
        sites = study.sites.set_axis(loci(study.sites.index))
        # A flagged probe stays on the line, even without values, so that no window reaches across it.
        flagged = np.zeros(len(sites), bool) if study.screen is None else study.screen.flagged
        listed = (study.summary.n_observed > 0) | flagged
        if flagged.any() and sites.index.has_duplicates:
            listed &= ~outdone_replicates(adata.var)
        line = SiteLine.of(sites, np.flatnonzero(listed), options.width)
        search = cls(options=options, line=line, sites=sites, genome=genome_of(adata))
        return search if background is None else search._with_background(background, clean)

    def _with_background(self, background: AnnData, clean: bool) -> Self:
        check_cohort(background, "the background")
        background = cleaned_copy(background, clean, judges_missing=False)
        if (failed := failure_causes(background.obs).notna().to_numpy()).all():
            raise InputError("Every sample of the background fails the quality checks.")
        if failed.any():
            warn(f"Left out of the background for their quality: {listing(background.obs_names[failed])}.")
        reader = WindowReader(background, np.flatnonzero(~failed))
        single_sites = Windows(self.sites, np.arange(len(self.sites) + 1), self.genome)
        members, means = reader.members(single_sites), reader.values.matrix.site_means()
        reader.require_same_build(single_sites)
        if not members.nnz:
            raise InputError(
                f"The background has none of the cohort's sites, such as {listing(self.sites.index[:3], 3)}, "
                "by id or by position. For another platform, both need positions on the same genome build."
            )
        means = CohortValues(MatrixView(means[None]), None).pooled(members).with_gaps()[0]
        return replace(self, background=reader, background_means=self.options.oriented(means))

    def describe(self) -> dict[str, Any]:
        """What `run.json` says of the search."""
        background = self.background and {"samples": self.background.values.matrix.shape[0]}
        return {"method": ASSAY, "options": asdict(self.options), "background": background}

    def readings(self, study: Study, spans: NDArray[np.intp]) -> Readings:
        """Samples by the windows that begin and stop at these places on the line."""
        members = range_matrix(spans[0], spans[1], len(self.sites))
        members.indices = self.line.columns[members.indices].astype(members.indptr.dtype)
        return CohortValues(study.matrix, study.coverage).pooled(members)

    def values(self, readings: Readings) -> NDArray[np.float32]:
        return self.options.oriented(enough_reads(readings))

    def rank(self, study: Study) -> RankedWindows:
        spans = self._candidates(study)
        windows, values, design = self._windows(spans), self.values(self.readings(study, spans)), study.design
        cases, weights = values[design.is_case], subject_weights(design.subjects[design.is_case])
        groups = {
            "control": Negatives(values[~design.is_case], subject_weights(design.subjects[~design.is_case]))
        }
        if self.background is not None:
            betas = self.background.betas(windows)
            groups["background"] = Negatives(self.options.oriented(betas), np.ones(len(betas)))

        levels = {f"{name}_level": group.level() for name, group in groups.items()}
        quietness = np.prod([self._quietness(each.upper_level()) for each in groups.values()], axis=0)
        cutoffs = joint_cutoffs(groups, self.options.specificity)
        detection = weights @ _detected(cases, cutoffs) / weights.sum()
        discount = _SINGLE_PROBE_DISCOUNT if study.coverage is None else _SINGLE_CPG_DISCOUNT
        score = detection * quietness * (1 - discount / self._n_sites(spans))
        case_level = weighted_means(cases, weights)
        difference = case_level - levels["control_level"]
        is_loud = levels.get("background_level", np.zeros(len(score))) > _LOUD_LEVEL * self.options.max_level
        score[is_loud] = quietness[is_loud] = 0
        order = np.lexsort((-difference, -score, is_loud))
        order = order[difference[order] > 0]
        self._require_some(len(order))
        best = without_overlaps(spans[0], spans[1], order, MOST_WINDOWS)

        caught = np.where(np.isnan(cases), np.nan, cases > cutoffs)
        figures = {"score": score, "cutoff": cutoffs, "case_level": case_level, **levels}
        figures["apparent_sensitivity"] = weighted_means(caught, weights)
        groups = {name: group.take(best) for name, group in groups.items()}
        strict = joint_cutoffs(groups, self.options.member_specificity)
        panel = self._panel(_detected(cases[:, best], strict), weights, quietness[best])
        table = pd.DataFrame({name: column[best] for name, column in figures.items()})
        return RankedWindows(windows.take(best), spans[:, best], table, panel, strict[panel], groups)

    def _candidates(self, study: Study) -> NDArray[np.intp]:
        controls, cases = self.options.oriented(study.summary.group_means)
        promise = (cases - controls).clip(0) * self._quietness(controls) * study.summary.n_observed
        if self.background_means is not None:
            promise *= self._quietness(self.background_means)
        blocked = np.zeros(len(promise), bool) if study.exclusions is None else study.exclusions.sites
        spans = np.array(self.line.candidates(np.nan_to_num(promise), blocked))
        spans = spans[:, self._n_sites(spans) >= self.options.min_sites]
        self._require_some(spans.shape[1])
        return spans

    def _require_some(self, n_windows: int) -> None:
        if not n_windows:
            options = self.options
            raise InputError(
                f"No window of {options.width} bp with {options.min_sites} or more reliable sites is "
                f"{'more' if options.direction == 'hyper' else 'less'} methylated in the cases and measured "
                "in half of the controls."
            )

    def _n_sites(self, spans: NDArray[np.intp]) -> Index:
        """Replicate probes count once."""
        places = np.cumsum(np.diff(self.line.keys, prepend=-1) > 0)
        return places[spans[1] - 1] - places[spans[0]] + 1

    def _windows(self, spans: NDArray[np.intp]) -> Windows:
        members = range_matrix(spans[0], spans[1], len(self.line.columns))
        sites = self.sites.iloc[self.line.columns[members.indices]]
        return Windows(sites, members.indptr.astype(np.intp), self.genome)

    def _quietness(self, levels: Array) -> Array:
        ratios = np.nan_to_num(levels / self.options.max_level, nan=_UNMEASURED_LEVEL)
        return 1 / (1 + ratios**_QUIETNESS_POWER)

    def _panel(self, detected: Array, weights: Array, quietness: Array) -> Index:
        """Add, one at a time, the quiet window that detects the most of what the panel still misses."""
        covered, panel = np.zeros((len(detected), 1)), list[int]()
        while len(panel) < self.options.panel_size:
            gains = weights @ (detected - covered).clip(0) / weights.sum() * quietness
            best = int(gains.argmax())
            if panel and gains[best] < _LEAST_GAIN:
                break
            panel.append(best)
            covered = np.maximum(covered, detected[:, [best]])
        return np.array(panel)


def measured_study(adata: AnnData, study: Study) -> Study:
    """An assay reads what is there, so imputed values are missing again."""
    if study.design.n_classes != 2 or study.design.covariate_names:
        raise InputError(
            "An assay compares one case label with one control label by their plain methylation, so it takes "
            "neither classes nor covariates."
        )
    if PROMOTER_SITES in adata.uns.get(KEY, {}):
        raise InputError("An assay needs single sites, and this cohort holds promoter averages.")
    if IMPUTED not in adata.layers:
        return study
    return replace(study, matrix=MatrixView.of(adata, measured=True).take_rows(study.rows))


def joint_cutoffs(groups: dict[str, Negatives], specificity: float) -> Array:
    """The controls and the background must both test negative."""
    return np.fmax.reduce([group.cutoff(specificity) for group in groups.values()])


def _detected(cases: NDArray[Any], cutoffs: Array) -> Array:
    return np.nan_to_num((cases - cutoffs) / _CLEAR_SIGNAL).clip(0, 1)
