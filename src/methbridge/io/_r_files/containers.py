"""Bioconductor's containers, from their slots to the parts that `cohort_from` takes."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError
from methbridge.io._r_files.objects import RValue


def is_container(value: RValue) -> bool:
    """A SummarizedExperiment or an eSet, or an object of any class derived from them."""
    return ("assays" in value and "colData" in value) or ("assayData" in value and "phenoData" in value)


def container_parts(value: RValue, folder: Path) -> dict[str, Any]:
    """`folder` is where the file lies, and with it any HDF5 file of its assays."""
    parts, assays = _eset(value) if "assayData" in value else _experiment(value)
    shape = len(parts["var"]), len(parts["obs"])
    matrices = {
        name: _assay(each, folder) for name, each in assays.items() if each.is_matrix or not each.is_vector
    }
    annotation = (
        value["annotation"].vector() if "annotation" in value and value["annotation"].is_vector else []
    )
    return parts | {
        "methbridge_class": value.kind,
        "assays": {name: matrix for name, matrix in matrices.items() if matrix.shape == shape},
        **dict(zip(("array", "annotation"), annotation, strict=False)),
        **({"method": ", ".join(value.texts("preprocessMethod"))} if "preprocessMethod" in value else {}),
    }


def _eset(value: RValue) -> tuple[dict[str, Any], dict[str, RValue]]:
    assays = value["assayData"].items
    obs, var = (value[name]["data"].table() for name in ("phenoData", "featureData"))
    return {"obs": obs, "var": var}, assays


def _experiment(value: RValue) -> tuple[dict[str, Any], dict[str, RValue]]:
    parts = {"obs": value["colData"].table()}
    if "rowRanges" in value:
        parts |= _ranges(value["rowRanges"])
    else:
        var = value["elementMetadata"].table()
        parts["var"] = var.set_axis(names) if (names := value.texts("NAMES")) else var
    if (ours := value["metadata"].items.get("methbridge")) is not None:
        parts |= {name: each.vector()[0] for name, each in ours.items.items() if each.is_vector}
        if tables := ours.items.get("manifest", ours).items:
            parts |= {"manifest": {k: v.table() for k, v in tables.items()}} if "sites" in tables else {}
    holder = value["assays"]
    # Before Bioconductor 3.10 the assays lay in an environment.
    fields = holder[".xData"].items if ".xData" in holder else {"data": holder["data"]}
    return parts, fields.get(".->data", fields["data"])["listData"].items


def _ranges(ranges: RValue) -> dict[str, Any]:
    var = ranges["elementMetadata"].table()
    if "partitioning" in ranges:
        # A list of ranges for each row gives no position.
        return {"var": var.set_axis(names) if (names := ranges["partitioning"].texts("NAMES")) else var}
    places = ranges["ranges"]
    chrom, strand = ranges["seqnames"].vector(), ranges["strand"].vector()
    pos = pd.array(places["pos" if "pos" in places else "start"].vector(), "Int64")
    unmapped = chrom == "unmapped"
    chrom[unmapped], pos[unmapped] = np.nan, pd.NA
    var = var.assign(chrom=chrom.remove_unused_categories(), pos=pos)
    if (strand != "*").any():
        var["strand"] = strand.remove_unused_categories()
    genome = next(iter(ranges["seqinfo"].texts("genome")), None)
    return {"var": var.set_axis(names) if (names := places.texts("NAMES")) else var, "genome": genome}


def _assay(value: RValue, folder: Path) -> NDArray[np.float32]:
    """A matrix, or a DelayedMatrix that has only been named, subset or bound together."""
    if value.is_matrix:
        return value.matrix()
    if value.is_table:
        return value.table().to_numpy(np.float32, na_value=np.nan)
    if "filepath" in value and "name" in value:
        with h5py.File(folder / value.texts("filepath")[0]) as file:
            return file[value.texts("name")[0]][...].astype(np.float32).T
    if "seeds" in value and "along" in value:
        seeds = [_assay(each, folder) for each in value["seeds"].elements]
        return np.concatenate(seeds, axis=value.texts("along")[0] - 1)
    if "seed" in value and not any(name in value for name in ("OPS", "OP", "perm", "Lindex", "delayed_ops")):
        matrix = _assay(value["seed"], folder)
        for axis, chosen in enumerate(value["index"].elements if "index" in value else []):
            matrix = matrix.take(chosen.vector().astype(np.intp) - 1, axis) if chosen.is_vector else matrix
        return matrix
    raise InputError(
        f"An assay is a {value.kind}, which only R can compute. In R, replace each assay by its "
        "as.matrix(), and save the object again."
    )


def with_strands_merged(parts: dict[str, Any]) -> dict[str, Any]:
    """Read counts with the two strands of each CpG added up, as bsseq's `strandCollapse` does."""
    var, assays = parts["var"], parts["assays"]
    if not ({"M", "Cov"} <= set(assays) and "strand" in var and (var["strand"] == "-").any()):
        return parts
    # The C of a CpG's minus strand lies one base on.
    var = var.assign(pos=var["pos"] - (var["strand"] == "-")).drop(columns="strand")
    sites = var.groupby(["chrom", "pos"], observed=True, dropna=False).ngroup().to_numpy()
    merged = {name: pd.DataFrame(assays[name]).groupby(sites).sum().to_numpy() for name in ("M", "Cov")}
    first = np.unique(sites, return_index=True)[1]
    return parts | {"var": var.iloc[first].reset_index(drop=True), "assays": merged}
