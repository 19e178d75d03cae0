"""A model's inputs, and how to get them from any cohort, one sample at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge import pp
from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge.cohort.contract import KEY, PROMOTER_SITES, check_betas, genome_of
from methbridge.cohort.cytosines import Cytosines, same_cytosines
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.probe_designs import ENOUGH_PROBES, FEWEST_PROBES, probe_designs
from methbridge.cohort.site_ids import is_genome_wide
from methbridge.cohort.sites import is_position, loci, outdone_replicates
from methbridge.cohort.state import BMIQ, state_of
from methbridge.matrix.algebra import average_columns, membership
from methbridge.matrix.blocks import MatrixView
from methbridge.study.columns import (
    CATEGORY,
    NUMBER,
    as_text,
    covariate_values,
    named_covariate,
    require_column,
)


class Reads(NamedTuple):
    """Samples by markers: the betas, NaN where not measured, and for sequencing the depth behind each."""

    betas: Array
    depth: Array | None = None

    def take(self, rows: Any, columns: Any = slice(None)) -> "Reads":
        return Reads(*(None if each is None else each[rows][:, columns] for each in self))  # type: ignore[arg-type]

    def beside(self, other: "Reads") -> "Reads":
        depth = None if self.depth is None or other.depth is None else np.hstack([self.depth, other.depth])
        return Reads(np.hstack([self.betas, other.betas]), depth)


class LocusValues:
    """Some samples' measured betas, by locus. Imputed values count as not measured."""

    def __init__(self, adata: AnnData, rows: Index | None = None) -> None:
        matrix = MatrixView.of(adata, measured=True)
        self._matrix, self.loci = matrix if rows is None else matrix.take_rows(rows), loci(adata.var_names)
        self._coverage = MatrixView.of(adata, "coverage") if "coverage" in adata.layers else None
        if self._coverage is not None and rows is not None:
            self._coverage = self._coverage.take_rows(rows)
        has_replicates = self.loci is not adata.var_names
        self._screened = adata.var if has_replicates and state_of(adata).cleaned else None

    def at(self, wanted: Collection[str]) -> Array:
        """Samples by loci, with replicate probes averaged, and NaN where a locus was not measured."""
        return self.reads(wanted).betas

    def reads(self, markers: Collection[str]) -> Reads:
        wanted = pd.Index(markers, dtype=object)
        # An index of a genome's sites would make a Python string of each.
        among = np.flatnonzero(self.loci.isin(wanted)) if is_genome_wide(self.loci) else None
        found = (self.loci if among is None else self.loci[among]).get_indexer_for(wanted)
        found = found if among is None else np.append(among, -1)[found]
        is_plain = len(found) == len(wanted) and (found >= 0).all() and self._screened is None
        columns = found if is_plain else np.unique(found[found >= 0])
        if self._screened is not None:
            columns = columns[~outdone_replicates(self._screened.iloc[columns])]
        values = self._matrix.take_sites(columns)
        if not np.isnan(lowest := np.fmin.reduce(values, axis=None, initial=np.nan)):
            check_betas(lowest, np.fmax.reduce(values, axis=None), "the cohort")

        def by_locus(table: NDArray[Any]) -> Array:
            if not is_plain:
                table = average_columns(
                    table, membership(wanted.get_indexer(self.loci[columns]), len(wanted))
                )
            return table.astype(np.float32, copy=False).astype(np.float64, order="C")

        depth = None if self._coverage is None else by_locus(self._coverage.take_sites(columns))
        return Reads(by_locus(values), depth)


@dataclass(kw_only=True, eq=False)
class Panel:
    """The markers, with the training means that stand in for missing values.

    `members` has for a promoter the training mean of each of its sites. `features` has for a column of the
    sheet its levels, or None for numbers. The rest describes the training cohort.
    """

    markers: list[str]
    means: list[float]
    members: dict[str, dict[str, float]] = field(default_factory=dict)
    features: dict[str, list[str] | None] = field(default_factory=dict)
    normalization: list[str] = field(default_factory=list)
    genome: str = UNKNOWN
    training_sites: int = 0
    cytosines: list[str] | None = None

    def first(self, size: int | None) -> Self:
        return replace(self, markers=self.markers[:size], means=self.means[:size])

    def take(self, columns: Index) -> Self:
        return replace(
            self, markers=[self.markers[k] for k in columns], means=[self.means[k] for k in columns]
        )

    def trained_on(self, adata: AnnData) -> Self:
        return replace(
            self,
            members=_members(adata, self.markers),
            normalization=list(state_of(adata).normalization),
            genome=genome_of(adata),
            training_sites=adata.n_vars,
            cytosines=list(Cytosines.of(adata)),
        )

    @property
    def input_names(self) -> list[str]:
        sheet = (
            name if levels is None else f"{name} = {level}"
            for name, levels in self.features.items()
            for level in levels or [""]
        )
        return [*self.markers, *sheet]

    def prepared(self, adata: AnnData) -> AnnData:
        """A new cohort as the training one was prepared, as far as that can be done a sample at a time."""
        if is_position(self.markers[0]):
            agreed(
                "genome build",
                {"the model": self.genome, "the cohort": genome_of(adata)},
            )
        if self.cytosines:
            same_cytosines({"the model": Cytosines(*self.cytosines), "the cohort": Cytosines.of(adata)})
        state = state_of(adata)
        if state.cohort_wide:
            warn(
                f"After {listing(state.cohort_wide)}, each sample's values depend on the others in this "
                "cohort."
            )
        if state.gaps_filled and _members(adata, self.markers) != self.members:
            raise InputError(
                "These promoter averages have gaps filled from the other samples. Give the cohort of single "
                "sites, which the model averages itself."
            )
        done = list(state.normalization)
        if BMIQ in self.normalization and BMIQ not in done and self._allows_bmiq(adata):
            warn("The model was trained on betas after BMIQ, so these samples get BMIQ too.")
            adata, done = pp.normalize(adata, BMIQ, copy=True), [*done, BMIQ]
        if lacking := [method for method in self.normalization if method not in done]:
            warn(
                f"The training betas had been through {listing(lacking)}, and these are not known to have "
                "been."
            )
        if further := [method for method in done if method not in self.normalization]:
            warn(f"These betas have been through {listing(further)}, and the training ones are not known to.")
        return adata

    def _allows_bmiq(self, adata: AnnData) -> bool:
        """BMIQ learns from all of a sample's probes, and would distort a panel that is cut out of them."""
        fewest = np.bincount(probe_designs(adata.var), minlength=3)[1:].min()
        return fewest >= (FEWEST_PROBES if 2 * adata.n_vars >= self.training_sites else ENOUGH_PROBES)

    def betas(self, adata: AnnData) -> Array:
        """Samples by markers, NaN where a marker was not measured. Imputed values count as not measured."""
        return self.reads(adata).betas

    def reads(self, adata: AnnData) -> Reads:
        if not self.members or adata.var_names.isin(self.markers).any():
            return LocusValues(adata).reads(self.markers)
        sites = pd.Index(dict.fromkeys(site for members in self.members.values() for site in members))
        betas = LocusValues(adata).at(sites)
        averages = np.full((adata.n_obs, len(self.markers)), np.nan)
        for column, members in zip(averages.T, map(self.members.get, self.markers), strict=True):
            if members:
                values = betas[:, sites.get_indexer(list(members))]
                filled = np.where(np.isnan(values), list(members.values()), values)
                column[:] = np.where(np.isnan(values).mean(axis=1) <= 0.5, filled.mean(axis=1), np.nan)
        return Reads(averages)

    def inputs(self, betas: Array, obs: pd.DataFrame) -> Array:
        columns = [np.where(np.isnan(betas), self.means, betas)]
        for name, levels in self.features.items():
            given = obs[require_column(obs, name, "features")]
            values = covariate_values(given, NUMBER) if levels is None else _as_known(given, levels)
            if len(odd := values.index[values.isna() if levels is None else ~values.isin(levels)]):
                wanted = "a number" if levels is None else f"one of {listing(levels)}"
                raise InputError(
                    f"The model needs {name!r} to be {wanted}, and for {listing(odd)} it is not."
                )
            columns.append(
                values.to_numpy()[:, None]
                if levels is None
                else values.to_numpy()[:, None] == np.array(levels)
            )
        return np.hstack(columns, dtype=np.float64) if self.features else columns[0]

    def require(self, betas: Array, max_missing: float, *, has_other_sites: bool = False) -> None:
        absent = np.array(self.markers)[np.isnan(betas).all(axis=0)]
        markers = count(len(self.markers), "marker")
        told = f"The cohort lacks {len(absent):,} of the model's {markers} ({listing(absent)})"
        if len(absent) == len(self.markers) and max_missing == 1 and not has_other_sites:
            raise InputError(f"{told}, and has no site that could stand in for them.")
        if len(absent) > max_missing * len(self.markers):
            raise InputError(f"{told}, and at most {max_missing:.0%} may be missing.")
        if np.isnan(self.means)[np.isnan(betas).all(axis=0)].any():
            warn(f"{told}. They are left out of the sum, which shifts every prediction by an unknown amount.")
        elif len(absent):
            warn(f"{told}. Estimates stand in for them, which makes predictions less certain.")


def _as_known(column: pd.Series, levels: list[str]) -> pd.Series:
    """A model spells its levels as its training sheet did, or in lower case."""
    text = as_text(column)
    as_read = covariate_values(column, CATEGORY).astype(object)
    in_lower_case = text.map(str.casefold, na_action="ignore")
    return text.where(text.isin(levels), as_read.where(as_read.isin(levels), in_lower_case))


def _members(adata: AnnData, markers: list[str]) -> dict[str, dict[str, float]]:
    if (members := adata.uns.get(KEY, {}).get(PROMOTER_SITES)) is None:
        return {}
    grouped = members[members["gene"].isin(markers)].dropna().groupby("gene", observed=True)
    return {gene: part.groupby("locus", observed=True)["mean"].mean().to_dict() for gene, part in grouped}


def feature_levels(sheet: pd.DataFrame, names: Sequence[str]) -> dict[str, list[str] | None]:
    """What `Panel.features` holds for these columns."""
    columns = [named_covariate(sheet, name, "features") for name in names]
    return {
        values.name: None if pd.api.types.is_numeric_dtype(values) else sorted(values.dropna().unique())
        for values in columns
    }


def lacks_too_many(missing: Index, n_markers: Any, max_missing: float) -> NDArray[np.bool_]:
    """The samples that get no call, in training and in prediction alike."""
    if not 0 <= max_missing <= 1:
        raise InputError(f"max_missing is a share from 0 to 1, and {max_missing} is not.")
    return missing > max_missing * n_markers
