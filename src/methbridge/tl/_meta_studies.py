"""The marker tables of a meta-analysis: checked, and named alike by locus."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.genome import UNKNOWN
from methbridge.cohort.marker_lists import eligible, stated_contrast
from methbridge.cohort.names import require_unique
from methbridge.cohort.sites import is_position, locations, loci

_SMALL_STUDY = 30
# Tables on different builds share about this many positions by chance, at most.
_LEAST_SHARED = 0.01


def study_by_locus(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """The sites that are tested and not set aside, with `effect`, `se`, `n`, `flag` and their places."""
    if not isinstance(table, pd.DataFrame) or not {"effect", "se"} <= set(table):
        raise InputError(
            f"Study {name!r} has no columns `effect` and `se`. A meta-analysis needs one effect a site, as "
            "from a trait or a single contrast."
        )
    if pd.api.types.is_numeric_dtype(table.index):
        raise InputError(f"The rows of study {name!r} have no site ids; read it with index_col=0.")
    require_unique(table.index, "site", f"study {name!r}")
    study = locations(table).join(table.reindex(columns=["effect", "se", "n"]).astype(np.float64))
    study["flag"] = table.get("flag")
    study = study[
        np.isfinite(eligible(table, "effect").astype(np.float64)) & study["se"].between(0, np.inf, "neither")
    ]
    if study.empty:
        raise InputError(f"Study {name!r} has no site with an effect and a standard error.")
    return _replicates_joined(study.set_axis(loci(study.index.astype(str))))


def _replicates_joined(study: pd.DataFrame) -> pd.DataFrame:
    """Replicate probes read the same samples, so their mean is taken to be no more precise than one."""
    repeated = study.index.duplicated(keep=False)
    joined = study[~study.index.duplicated()].copy()
    if repeated.any():
        means = study.loc[repeated, ["effect", "se"]].groupby(level=0).mean()
        joined.loc[means.index, ["effect", "se"]] = means
    return joined


def common_scale(tables: Mapping[str, pd.DataFrame]) -> str | None:
    scales = {
        name: str(table["effect_scale"].iloc[0]) for name, table in tables.items() if "effect_scale" in table
    }
    if len(set(scales.values())) > 1:
        told = "; ".join(f"{name} has {scale}" for name, scale in scales.items())
        raise InputError(
            f"The effects are on different scales ({told}). Run each study with the same scale=."
        )
    return next(iter(scales.values()), None)


def common_contrast(tables: Mapping[str, pd.DataFrame]) -> tuple[str | None, list[int]]:
    """The first study's contrast, and -1 for each study that has compared the same groups the other way."""
    contrasts = {name: text for name, table in tables.items() if (text := stated_contrast(table))}
    first = next(iter(contrasts.values()), "")
    opposite = " vs ".join(reversed(first.casefold().split(" vs ")))
    turned = [name for name, text in contrasts.items() if text.casefold() == opposite != first.casefold()]
    if turned:
        warn(
            f"The effects of {listing(turned)} were turned round, to give {first!r} as the first study does."
        )
    if others := {text for text in contrasts.values() if text.casefold() not in (first.casefold(), opposite)}:
        warn(
            f"The studies tested {listing([first, *sorted(others)])}. Check that these have one direction "
            "and unit."
        )
    return first or None, [-1 if name in turned else 1 for name in tables]


def named_alike(studies: dict[str, pd.DataFrame], genomes: Mapping[str, str]) -> dict[str, pd.DataFrame]:
    """A sequenced site takes the id of the probe at its position, if there is one."""
    sequenced = [name for name, study in studies.items() if is_position(study.index[0])]
    if not sequenced:
        return studies
    builds = {genomes[name] for name in sequenced} - {UNKNOWN}
    arrays = [name for name in studies if name not in sequenced]
    placed = [name for name in arrays if not builds or genomes[name] in (*builds, UNKNOWN)]
    if len(builds) > 1 or (arrays and not placed):
        told = "; ".join(f"{name} is on {build}" for name, build in genomes.items())
        raise InputError(f"Sequenced sites are joined by position, which needs one genome build ({told}).")
    ids = pd.concat(
        [pd.Series(studies[name].index, _positions(studies[name])) for name in [*placed, *sequenced]]
    )
    ids = ids[ids.index.notna() & ~ids.index.duplicated()]
    renamed = {
        name: _replicates_joined(
            study.set_axis(_positions(study).map(ids).where(study["pos"].notna(), study.index))
        )
        for name, study in studies.items()
        if name in sequenced
    }
    return studies | renamed


def _positions(study: pd.DataFrame) -> pd.Index:
    chrom = study["chrom"].astype("string").str.removeprefix("chr")
    return pd.Index((chrom + ":" + study["pos"].astype("string")).astype(object))


def check_studies(names: list[str], effects: Array, sizes: Array) -> None:
    known = ~np.isnan(effects)
    for row, name in enumerate(names):
        others = np.delete(known, row, axis=0).any(axis=0)
        if (known[row] & others).sum() < max(_LEAST_SHARED * min(known[row].sum(), others.sum()), 1):
            raise InputError(
                f"Study {name!r} shares hardly any locus with the others. Check its ids and its genome build."
            )
    for first, second in combinations(range(len(names)), 2):
        both = known[first] & known[second]
        if both.sum() > 2 and np.allclose(effects[first, both], effects[second, both], 1e-4, 0):
            raise InputError(
                f"Studies {names[first]!r} and {names[second]!r} have the same effects, so they are one "
                "study."
            )
    if small := [
        name for name, n in zip(names, np.fmax.reduce(sizes, axis=1), strict=True) if n < _SMALL_STUDY
    ]:
        warn(
            f"With under {_SMALL_STUDY} samples, the errors of {listing(small)} are rough, and pooled "
            "p-values too small."
        )


def shared_annotation(aligned: Mapping[str, pd.DataFrame], genomes: Mapping[str, str]) -> pd.DataFrame:
    """`chrom`, `pos`, `gene` and `flag` from the first study that has them. Positions keep to one build."""
    build = next((genome for genome in genomes.values() if genome != UNKNOWN), UNKNOWN)
    columns = {}
    for column in ("chrom", "pos", "gene", "flag"):
        first, *others = (
            study[column].astype(object)
            for name, study in aligned.items()
            if column != "pos" or genomes[name] in (build, UNKNOWN)
        )
        for other in others:
            first = first.where(first.notna(), other)
        columns[column] = first.astype("Int64" if column == "pos" else "category")
    return pd.DataFrame(columns)
