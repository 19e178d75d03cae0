"""Cohorts that AnnData or R has saved."""

from pathlib import Path

import anndata
from anndata import AnnData

from methbridge import r
from methbridge.core.errors import InputError
from methbridge.core.platforms import Annotation
from methbridge.io._files import reading


def read_anndata(path: Path) -> AnnData:
    with reading(path):
        try:
            return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not an AnnData file: {error}") from None


def read_rds(path: Path, annotations: list[Annotation]) -> AnnData:
    with reading(path):
        parts = r.run("interchange/read_rds", path.absolute())
    manifest = next((each for each in annotations if "address_a" in each.sites), None)
    if manifest is not None and manifest.controls is None:
        controls = next((each.controls for each in annotations if each.controls is not None), None)
        manifest = Annotation(manifest.sites, controls, manifest.platform, manifest.genome, manifest.source)
    return r.cohort_from(parts, manifest)
