"""A model's inputs, and how to get them from any cohort, one sample at a time."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge import pp
from methbridge.core.arrays import Array
from methbridge.core.contract import KEY, PROMOTER_SITES, check_betas, genome_of, steps
from methbridge.core.errors import InputError, count, listing, quiet, warn
from methbridge.core.matrix.blocks import MatrixView
from methbridge.core.platforms import UNKNOWN, agreed
from methbridge.core.sites import is_position, loci
from methbridge.core.study import as_levels, covariate_values, require_column


@dataclass(kw_only=True, eq=False)
class Panel:
    """The markers, with the training means that stand in for missing values.

    `members` has for a promoter the training mean of each of its sites. `features` has for a column of the
    sheet its levels, or None for numbers. `normalization` lists the methods that the training betas had had.
    """

    markers: list[str]
    means: list[float]
    members: dict[str, dict[str, float]] = field(default_factory=dict)
    features: dict[str, list[str] | None] = field(default_factory=dict)
    normalization: list[str] = field(default_factory=list)
    genome: str = UNKNOWN

    @classmethod
    def learn(cls, adata: AnnData, rows: NDArray[np.intp], sites: pd.Index, features: list[str]) -> Self:
        markers = loci(sites).unique()
        panel = cls(
            markers=list(markers),
            means=[],
            normalization=_normalization(adata),
            genome=genome_of(adata),
        )
        panel.means = pd.DataFrame(panel.betas(adata)[rows]).mean().fillna(0.5).tolist()
        panel.members = _members(adata, panel.markers)
        for name in features:
            values = covariate_values(adata.obs[require_column(adata.obs, name, "features")])
            panel.features[name] = (
                None if pd.api.types.is_numeric_dtype(values) else sorted(values.dropna().unique())
            )
        return panel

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
        if shared := dict.fromkeys(step["method"] for step in steps(adata) if step.get("cohort_wide")):
            warn(f"After {listing(shared)}, each sample's values depend on the others in this cohort.")
        if any(step.get("filled") for step in steps(adata)) and _members(adata, self.markers) != self.members:
            raise InputError(
                "These promoter averages have gaps filled from the other samples. Give the cohort of single "
                "sites, which the model averages itself."
            )
        done = _normalization(adata)
        if (
            "bmiq" in self.normalization
            and "bmiq" not in done
            and "design" in adata.var
            and adata.var["design"].eq("II").any()
        ):
            warn("The model was trained on betas after BMIQ, so these samples get BMIQ too.")
            adata, done = pp.normalize(adata, "bmiq", copy=True), [*done, "bmiq"]
        if lacking := [method for method in self.normalization if method not in done]:
            warn(
                f"The training betas had been through {listing(lacking)}, and these are not known to have "
                "been."
            )
        if further := [method for method in done if method not in self.normalization]:
            warn(f"These betas have been through {listing(further)}, and the training ones are not known to.")
        return adata

    def betas(self, adata: AnnData) -> Array:
        """Samples by markers, NaN where a marker was not measured. Imputed values count as not measured."""
        if not self.members or adata.var_names.isin(self.markers).any():
            return _at_loci(adata, self.markers)
        sites = pd.Index(dict.fromkeys(site for members in self.members.values() for site in members))
        table = pd.DataFrame(_at_loci(adata, sites), columns=sites)
        averages = [
            table[list(members)]
            .fillna(members)
            .mean(axis=1)
            .where(table[list(members)].notna().mean(axis=1) >= 0.5)
            for members in (self.members.get(marker, {}) for marker in self.markers)
        ]
        return np.column_stack(averages)

    def inputs(self, betas: Array, obs: pd.DataFrame) -> Array:
        columns = [np.where(np.isnan(betas), self.means, betas)]
        for name, levels in self.features.items():
            given = obs[require_column(obs, name, "features")]
            values = (
                pd.to_numeric(given.astype(object), errors="coerce") if levels is None else as_levels(given)
            )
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
        return np.hstack(columns, dtype=np.float64)

    def require(self, betas: Array, max_missing: float) -> None:
        absent = np.array(self.markers)[np.isnan(betas).all(axis=0)]
        markers = count(len(self.markers), "marker")
        told = f"The cohort lacks {len(absent):,} of the model's {markers} ({listing(absent)})"
        if len(absent) > max_missing * len(self.markers):
            raise InputError(f"{told}, and at most {max_missing:.0%} may be missing.")
        if len(absent):
            warn(f"{told}. Their training means stand in, which pulls predictions towards the middle.")


def _members(adata: AnnData, markers: list[str]) -> dict[str, dict[str, float]]:
    if (members := adata.uns.get(KEY, {}).get(PROMOTER_SITES)) is None:
        return {}
    grouped = members[members["gene"].isin(markers)].dropna().groupby("gene", observed=True)
    return {gene: part.groupby("locus", observed=True)["mean"].mean().to_dict() for gene, part in grouped}


def _normalization(adata: AnnData) -> list[str]:
    """R's versions of a method count as the method."""
    names = (step["method"] for step in steps(adata) if step["step"] == "normalize")
    return list(dict.fromkeys(name.removeprefix("r.").removeprefix("champ_") for name in names))


def _at_loci(adata: AnnData, wanted: Any) -> Array:
    columns = np.flatnonzero(loci(adata.var_names).isin(wanted))
    values = MatrixView.of(adata, measured=True).take_sites(columns)
    if np.isnan(values).all():
        return np.full((adata.n_obs, len(wanted)), np.nan)
    check_betas(np.nanmin(values), np.nanmax(values), "the cohort")
    with quiet():
        return pp.by_locus(AnnData(values, var=adata.var.iloc[columns, :0]), sites=wanted).X.astype(
            np.float64
        )
