"""The cohort among the objects of an R file."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData

from methbridge._runtime.errors import InputError, listing, quiet, warn
from methbridge.cohort.contract import new_cohort
from methbridge.cohort.names import casefold, require_unique
from methbridge.illumina.platforms import Annotation
from methbridge.io._r_files.containers import container_parts, is_container, with_strands_merged
from methbridge.io._r_files.objects import RValue, read_objects
from methbridge.io._readers.request import Request
from methbridge.io._samples.join import rows_for
from methbridge.io._samples.names import KnownSamples
from methbridge.io._samples.sheet import read_sheet
from methbridge.io._tables.table import read_table, table_layout
from methbridge.io._tables.vocabulary import SITE_ID
from methbridge.io.files import reading
from methbridge.r.client import run_r
from methbridge.r.cohorts import cohort_from

# What `champ.import` and `champ.load` return beside `beta`, and the layers that they become.
_CHAMP_LAYERS = {"detP": "detection_p", "beadcount": "beads", "Meth": "meth", "UnMeth": "unmeth"}
_DEEPEST_LIST = 3


def read_r_cohort(path: Path, request: Request) -> AnnData:
    value, siblings = _chosen(read_objects(path), request.r_object, path)
    if is_container(value):
        return _from_container(value, path, request)
    tables = {name: each for name, each in siblings.items() if each.is_table and each is not value}
    sheets = {name: table for name, each in tables.items() if not _has_sites(table := each.table())}
    columns = (column for table in sheets.values() for _, column in read_sheet(table).table.items())
    listed = request.sheet.samples if request.sheet else KnownSamples(columns)
    if value.is_table:
        adata = _from_table(value.table(), path, listed, request.on_disk)
    else:
        adata = _from_matrix(value, path, listed)
    if siblings.get("beta") is value:
        _add_champ_layers(adata, siblings, path)
    _add_sheet(adata, sheets, path)
    return adata


def _chosen(objects: dict[str, RValue], wanted: str | None, path: Path) -> tuple[RValue, dict[str, RValue]]:
    """The object that holds the values, and those of the list or workspace that it is in."""
    found = {name: (value, siblings) for name, value, siblings in _candidates(objects)}
    if wanted is not None:
        names = [wanted] if wanted in found else [name for name in found if name.startswith(f"{wanted}$")]
        if not names:
            raise InputError(f"{path} has no cohort named {wanted!r}; it has {listing(found, 10) or 'none'}.")
    else:
        names = list(found)
    if len(names) > 1:
        matrices = [name for name in names if found[name][0].is_matrix]
        names = [name for name in names if _is_methylation(found[name][0])] or matrices or names
    # ChAMP's list has M-values and p-values of the same sites beside its betas.
    if len({id(found[name][1]) for name in names}) == 1 and found[names[0]][1] is not objects:
        names = [name for name in names if casefold(name.rpartition("$")[2]) in ("beta", "betas")] or names
    if not names:
        held = [f"{name} ({value.kind})" if name else value.kind for name, value in objects.items()]
        raise InputError(f"{path} holds no matrix, table or container of values, only {listing(held)}.")
    if len(names) > 1:
        raise InputError(
            f"{path} holds several possible cohorts: {listing(names, 10)}. "
            "Name one with r_object= (--r-object)."
        )
    return found[names[0]]


def _candidates(
    objects: dict[str, RValue], prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, RValue, dict[str, RValue]]]:
    for name, value in objects.items():
        if is_container(value) or value.is_matrix or value.is_table:
            yield prefix + name, value, objects
        elif value.elements and depth < _DEEPEST_LIST:
            yield from _candidates(value.items, f"{prefix}{name}$" if name else prefix, depth + 1)


def _are_sites(ids: Collection[object] | None) -> bool:
    some = [] if ids is None else list(ids)[:: max(len(ids) // 200, 1)]
    return sum(bool(SITE_ID.fullmatch(str(each))) for each in some) > len(some) / 2


def _has_sites(table: pd.DataFrame) -> bool:
    return any(map(_are_sites, (*table.axes, *(column for _, column in table.iloc[:, :3].items()))))


def _is_methylation(value: RValue) -> bool:
    """Unlike a design matrix, a sheet or an annotation."""
    if value.is_table:
        return _has_sites(table := value.table()) and bool(
            (table.select_dtypes(float) % 1 > 0).any(axis=None)
        )
    return is_container(value) or any(map(_are_sites, value.dimnames()))


def _from_container(value: RValue, path: Path, request: Request) -> AnnData:
    with reading(path):
        parts = container_parts(value, path.parent)
    if isinstance(parts["var"].index, pd.RangeIndex) and "pos" not in parts["var"]:
        raise InputError(f"The {value.kind} in {path} has neither names nor positions for its sites.")
    if request.merge_strands:
        parts = with_strands_merged(parts)
    manifest = next((each for each in request.annotations if "address_a" in each.sites), None)
    if manifest is not None and manifest.controls is None:
        controls = next((each.controls for each in request.annotations if each.controls is not None), None)
        manifest = Annotation(manifest.sites, controls, manifest.platform, manifest.genome, manifest.source)
    if "Green" in parts["assays"] and manifest is None and "manifest" not in parts:
        names = pd.Series({name: parts.get(name, "") for name in ("array", "annotation")})
        parts["manifest"] = run_r("minfi/installed_annotation", names)
    return cohort_from(parts, manifest)


def _from_matrix(value: RValue, path: Path, listed: KnownSamples) -> AnnData:
    rows, columns = value.dimnames()
    if rows is None or columns is None:
        raise InputError(f"The matrix in {path} lacks the names of its sites or of its samples.")
    # The ids' form, then the sheet, and last R's custom, as long as the shape agrees with that.
    for by_rows, by_columns in (
        (_are_sites(rows), _are_sites(columns)),
        (len(listed.among(columns)) / len(columns), len(listed.among(rows)) / len(rows)),
        (len(rows) >= len(columns), False),
    ):
        if by_rows != by_columns:
            break
    else:
        raise InputError(
            f"In {path} it is unclear whether the rows ({listing(rows, 2)}) or the columns "
            f"({listing(columns, 2)}) are the samples. Pass a sheet that lists them as samples= (--samples)."
        )
    values = value.matrix()
    sites, samples, values = (rows, columns, values.T) if by_rows > by_columns else (columns, rows, values)
    for ids, kind in ((sites, "site"), (samples, "sample")):
        require_unique(ids, kind, str(path))
        if ids.hasnans:
            raise InputError(f"The matrix in {path} has a {kind} whose name is missing.")
    return new_cohort(np.ascontiguousarray(values), pd.DataFrame(index=samples), pd.DataFrame(index=sites))


def _from_table(table: pd.DataFrame, path: Path, listed: KnownSamples, on_disk: bool | None) -> AnnData:
    """By way of Parquet, so that its columns are understood exactly as those of any other table."""
    require_unique(table.columns, "column", str(path))
    table = table if isinstance(table.index, pd.RangeIndex) else table.reset_index(names="row.names")
    columns = [
        pl.Series(str(name), values.to_numpy(np.float64, na_value=np.nan), nan_to_null=True)
        if values.dtype.kind == "f" or values.isna().all()
        else pl.Series(str(name), values.astype("string").to_numpy(na_value=None).tolist(), pl.String)
        for name, values in table.items()
    ]
    with TemporaryDirectory() as folder:
        pl.DataFrame(columns).write_parquet(copy := Path(folder, f"{path.name}.parquet"))
        try:
            return read_table(table_layout(copy), listed, on_disk=on_disk)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(path))) from None


def _add_champ_layers(adata: AnnData, items: dict[str, RValue], path: Path) -> None:
    for name, layer in _CHAMP_LAYERS.items():
        if name in items and items[name].is_matrix:
            other = _from_matrix(items[name], path, KnownSamples([adata.obs_names]))
            if adata.obs_names.isin(other.obs_names).all() and adata.var_names.isin(other.var_names).all():
                values = other[adata.obs_names, adata.var_names].X.copy()
                # ChAMP stores a count below three as NA.
                adata.layers[layer] = np.nan_to_num(values) if layer == "beads" else values
            else:
                warn(f"Left out of {path.name}, as it lacks some of the sites or samples: {name!r}.")


def _add_sheet(adata: AnnData, tables: dict[str, pd.DataFrame], path: Path) -> None:
    """Join the one table beside the values that lists their samples."""

    def lists_samples(name: str) -> bool:
        with quiet(), suppress(InputError):
            return rows_for(read_sheet(tables[name]), adata.obs_names) is not None
        return False

    if len(names := list(filter(lists_samples, tables))) == 1:
        rows = rows_for(read_sheet(tables[names[0]]), adata.obs_names)
        adata.obs = rows.join(adata.obs.drop(columns=rows.columns, errors="ignore"))
    elif tables:
        cause = "several list the samples" if names else "none names the samples"
        warn(f"Of the tables {listing(names or tables)} in {path.name} {cause}, so none is the sheet.")
