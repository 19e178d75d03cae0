"""Bringing cohorts and platforms together by locus."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, count, listing, warn
from methbridge._runtime.options import choice
from methbridge.cohort.contract import (
    IN_ALL_COHORTS,
    KEY,
    check_cohort,
    derived_cohort,
    metadata,
    record_step,
    steps,
)
from methbridge.cohort.cytosines import Cytosines, same_cytosines
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.names import find_column, require_unique, storable
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.sites import FLAGS, OFTEN_UNDETECTED, is_position, locations, loci, marked
from methbridge.cohort.state import merged_state, set_state, state_of
from methbridge.illumina.signals import POOBAH
from methbridge.matrix.algebra import average_columns, membership
from methbridge.matrix.assembly import Arrays, assemble
from methbridge.matrix.blocks import MatrixView
from methbridge.matrix.disk import is_large
from methbridge.matrix.layers import IMPUTED
from methbridge.study.columns import subject_ids

_MERGED_LAYERS = ("detection_p", POOBAH, "coverage", IMPUTED)
_OF_A_PROBE = ["address_a", "address_b", "channel", "n_cpg"]
_PLACE = ["chrom", "pos"]


def by_locus(adata: AnnData, *, sites: Collection[str] | None = None) -> AnnData:
    """Average the replicate probes of EPICv2, so that the cohort has one column for each locus.

    Parameters
    ----------
    adata
        The cohort, which is not changed.
    sites
        The loci to keep, in this order, such as a marker list from another platform. Those that the cohort
        lacks are missing, with no replicates.

    Returns
    -------
    A new cohort whose sites are named by locus. `var["replicates"]` counts the probes behind each.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)[:, :3].copy()
    >>> adata.var_names = ["cg00000029_TC21", "cg00000109_TC21", "cg00000109_TC22"]
    >>> mb.pp.by_locus(adata).var["replicates"].to_dict()
    {'cg00000029': 1, 'cg00000109': 2}
    """
    check_cohort(adata)
    own = loci(adata.var_names)
    wanted = (own if sites is None else loci(pd.Index(list(sites), dtype=object))).unique()
    target = wanted.get_indexer(own)
    columns = np.flatnonzero(target >= 0)
    if not len(columns):
        raise InputError(f"The cohort has none of these loci: {listing(wanted[:3], 3)}.")
    members = membership(target[columns], len(wanted))
    probes = with_published_flags(adata.var) if own is not adata.var_names else adata.var
    var = probes.iloc[columns].set_axis(own[columns]).drop(columns=_OF_A_PROBE, errors="ignore")
    var = (
        var[~var.index.duplicated()].reindex(wanted).assign(locus=wanted, replicates=np.diff(members.indptr))
    )
    for flag in var.columns.intersection([*FLAGS, OFTEN_UNDETECTED]):
        var[flag] = members @ marked(probes, flag)[columns] > 0
    if len(absent := wanted[var["replicates"] == 0]):
        warn(f"The cohort lacks {len(absent):,} of the {len(wanted):,} loci: {listing(absent)}.")

    views = {
        name: MatrixView.of(adata, name) for name in ("X", *_MERGED_LAYERS) if name in ("X", *adata.layers)
    }
    if np.array_equal(target[columns], np.arange(len(wanted))):
        arrays = {name: _columns_of(view, columns) for name, view in views.items()}
    else:
        arrays = assemble(
            lambda rows: {
                name: _as_layer(name, average_columns(view.read_samples(rows, columns), members))
                for name, view in views.items()
            },
            shape := (adata.n_obs, len(wanted)),
            views,
            by="samples",
            on_disk=views["X"].on_disk and is_large(shape),
        )
    result = derived_cohort(adata, arrays.pop("X"), storable(var))
    result.layers.update(arrays)
    record_step(result, "by_locus", loci=len(wanted), averaged=int((var["replicates"] > 1).sum()))
    return result


def _columns_of(view: MatrixView, columns: NDArray[np.intp]) -> Any:
    part = view.at_sites(columns)
    return part.store.lazy() if part.on_disk else part.store


def _as_layer(name: str, values: NDArray[np.float32]) -> NDArray[Any]:
    return values > 0 if name == IMPUTED else values


def merge(
    cohorts: Sequence[AnnData] | Mapping[str, AnnData], *, join: str = "inner", key: str = "cohort"
) -> AnnData:
    """Join several cohorts into one, with their sites matched by locus.

    The values are not normalised or corrected, so adjust for the cohort as a covariate.

    Parameters
    ----------
    cohorts
        A dict of cohorts by name, or a list, whose cohorts are then numbered from 1. No two samples may have
        the same id.
    join
        `"inner"` keeps the loci that all cohorts have, and `"outer"` those that any has.
    key
        The name of the new column of `obs` that says which cohort each sample came from.

    Returns
    -------
    A new cohort with the samples of all, and one column for each locus.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)
    >>> merged = mb.pp.merge({"first": adata[:6, :300], "second": adata[6:, 100:400]})
    >>> merged.shape, merged.obs["cohort"].value_counts().to_dict()
    ((10, 200), {'first': 6, 'second': 4})
    """
    named = dict(cohorts) if isinstance(cohorts, Mapping) else {str(n): c for n, c in enumerate(cohorts, 1)}
    if len(named) < 2 or isinstance(cohorts, AnnData):
        raise InputError("merge takes a list, or a dict by name, of two cohorts or more.")
    if any(key in cohort.obs for cohort in named.values()):
        raise InputError(f"A sheet has a column {key!r} already; name the new one with key=.")
    kind = same_cytosines({f"cohort {name}": Cytosines.of(each) for name, each in named.items()})
    parts = {name: by_locus(cohort) for name, cohort in named.items()}
    obs = pd.concat([part.obs.assign(**{key: name}) for name, part in parts.items()])
    require_unique(obs.index, "sample", "the cohorts to merge")
    _warn_of_shared_subjects(obs, key)
    var, genome = _merged_sites(parts, choice(join, ("inner", "outer"), "join"))

    arrays = _stacked(
        list(parts.values()), var.index, any(MatrixView.of(each).on_disk for each in named.values())
    )
    merged = AnnData(arrays.pop("X"), obs=storable(obs), var=storable(var), layers=arrays)
    platforms = {metadata(part)["platform"] for part in parts.values()}
    metadata(merged).update(platform="+".join(sorted(platforms)), genome=genome)
    if kind != Cytosines():
        metadata(merged).update(kind._asdict())
    for name, part in parts.items():
        for step in steps(part):
            record_step(merged, step.pop("step"), **{"cohort": name, **step})
    set_state(merged, merged_state([state_of(part) for part in parts.values()]))
    sizes = {name: {"samples": part.n_obs, "loci": part.n_vars} for name, part in parts.items()}
    record_step(merged, "merge", join=join, cohorts=sizes, loci=len(var))
    return merged


def _stacked(parts: list[AnnData], sites: pd.Index, from_disk: bool) -> dict[str, Any]:
    names = ["X"] + [
        name
        for name in _MERGED_LAYERS
        if (all if name == "coverage" else any)(name in part.layers for part in parts)
    ]
    views = [
        {name: MatrixView.of(part, name) for name in names if name in ("X", *part.layers)} for part in parts
    ]
    places = [part.var_names.get_indexer(sites) for part in parts]
    starts = np.cumsum([0, *(part.n_obs for part in parts)]).tolist()

    def strip(rows: slice) -> Arrays:
        arrays = {name: np.full((rows.stop - rows.start, len(sites)), np.nan, np.float32) for name in names}
        for own, at, (start, stop) in zip(views, places, pairwise(starts), strict=True):
            first, last = max(rows.start, start), min(rows.stop, stop)
            for name, view in own.items() if first < last else ():
                values = view.read_samples(slice(first - start, last - start), at[at >= 0])
                arrays[name][first - rows.start : last - rows.start, at >= 0] = values
        return {name: _as_layer(name, values) for name, values in arrays.items()}

    shape = starts[-1], len(sites)
    on_disk = from_disk and is_large(shape)
    return assemble(strip, shape, names, by="samples", on_disk=on_disk, doing="Merging" if on_disk else None)


def _warn_of_shared_subjects(obs: pd.DataFrame, key: str) -> None:
    if column := find_column(obs.columns, "subject"):
        seen_in = obs.groupby(subject_ids(obs[column]))[key].nunique()
        if len(shared := seen_in.index[seen_in > 1]):
            warn(
                f"{count(len(shared), 'subject id')} occur in several cohorts and count as one person each: "
                f"{listing(shared)}. Rename them if they are different people."
            )


def _merged_sites(parts: Mapping[str, AnnData], join: str) -> tuple[pd.DataFrame, str]:
    tables = {name: part.var.drop(columns="replicates") for name, part in parts.items()}
    first, *others = tables.values()
    ids = first.index
    for table in others:
        ids = (
            ids.intersection(table.index, sort=False)
            if join == "inner"
            else ids.union(table.index, sort=False)
        )
    if ids.empty:
        examples = "; ".join(f"{name} has {listing(table.index[:2])}" for name, table in tables.items())
        raise InputError(f"The cohorts share no locus: {examples}.")
    builds = {f"cohort {name}": part.uns[KEY]["genome"] for name, part in parts.items()}
    if is_position(ids[0]):
        agreed("genome build", builds)
    var, genome = pd.DataFrame(index=ids), UNKNOWN
    for (name, table), build in zip(tables.items(), builds.values(), strict=True):
        table = table.reindex(ids)
        moved = (locations(var)["pos"] - locations(table)["pos"]).abs().dropna() > 2
        if (len(moved) and moved.mean() > 0.5) or UNKNOWN != genome != build != UNKNOWN:
            warn(f"Cohort {name} is on another genome build ({build}), so its positions are left out.")
            table = table.drop(columns=_PLACE, errors="ignore")
        elif genome == UNKNOWN and "pos" in table:
            genome = build
        for column, values in table.items():
            var[column] = _filled_from(var[column], values) if column in var else values
    if join == "outer":
        var[IN_ALL_COHORTS] = np.all([ids.isin(table.index) for table in tables.values()], axis=0)
    return var, genome


def _filled_from(known: pd.Series, more: pd.Series) -> pd.Series:
    if isinstance(known.dtype, pd.CategoricalDtype):
        return known.astype(object).where(known.notna(), more.astype(object)).astype("category")
    return known.where(known.notna(), more)
