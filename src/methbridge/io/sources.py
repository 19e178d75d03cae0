"""The two halves of reading: what the files hold, and then what the sheet and the annotation add.

Between them, `mb.read` normalises raw arrays and merges those of several kinds.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import anndata
import pandas as pd
from anndata import AnnData

from methbridge import io
from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.contract import check_cohort, metadata, record_step
from methbridge.cohort.cytosines import Cytosines, same_cytosines
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.names import casefold
from methbridge.cohort.state import set_state, state_of
from methbridge.illumina.platforms import platform_named
from methbridge.io._readers.request import Annotations as Annotations
from methbridge.io._readers.request import Contents, Request
from methbridge.io._samples.cells import MissingValues as MissingValues
from methbridge.io._samples.cells import without_codes
from methbridge.io._samples.join import rows_for
from methbridge.io._samples.tcga import from_barcodes
from methbridge.io._sites.annotate import add_genes, annotate, check_platform, describe_by_ids
from methbridge.io._sites.islands import add_islands
from methbridge.io._summary import Findings, collected, store_summary
from methbridge.io._values import (
    add_coverage,
    convert_counts,
    convert_to_betas,
    holds_counts,
    looks_like_betas_on_disk,
    zero_negative_differences,
)
from methbridge.io.formats import READERS
from methbridge.matrix.layers import layers_of
from methbridge.r.client import r_provenance


class Reading:
    """Reads the files as it is made. The arguments are those of `mb.read`."""

    def __init__(self, **arguments: Any) -> None:
        self._request = request = Request(**arguments)
        self._genes = None if request.genes is None else io.read_genes(request.genes)
        self._findings: Findings = {}
        # `described` checks the ids, and hashing millions of them twice takes seconds.
        with collected(self._findings), anndata.settings.override(check_uniqueness=False):
            self._format, self.contents = _first_reader_that_fits(self._request)

    def described(self, adata: AnnData) -> AnnData:
        """The cohort that the contents have become, as betas, with its samples and sites described."""
        request, where = self._request, str(self._request.paths[0])
        # The ids of calls are made from distinct positions.
        if not self.contents.are_calls:
            check_cohort(adata, where)
        if self.contents.are_calls or request.cytosines != Cytosines():
            if "context" in metadata(adata):
                same_cytosines({"this call": request.cytosines, where: Cytosines.of(adata)})
            metadata(adata).update(request.cytosines._asdict())
        values = self._convert(adata, where)
        if request.min_depth > 1 and "coverage" not in adata.layers:
            raise InputError(f"min_depth needs read depths, and {where} has none; pass them as coverage=.")
        with collected(self._findings):
            self._describe_samples(adata)
            self._describe_sites(adata, where)
        self._summarise(adata)
        set_state(adata, state_of(adata))  # which migrates a cohort of an earlier format
        details = {
            "format": self._format,
            "values": values,
            "samples": adata.n_obs,
            "sites": adata.n_vars,
        }
        depth = {"min_depth": request.min_depth} if request.min_depth > 1 else {}
        packages = {"r.minfi": ["minfi"], "r.champ": ["ChAMP"]}.get(request.engine)
        versions = r_provenance(packages) if packages else {}
        record_step(adata, "read", file=request.paths[0].name, **details, **depth, **versions)
        if self.contents.rows is not None:
            # Per-sample files bring no history, so every step so far has followed the reading.
            *later, reading = metadata(adata)["steps"]
            metadata(adata)["steps"] = [reading, *later]
        return adata

    def _convert(self, adata: AnnData, where: str) -> str:
        """Make the values betas, and tell what they were."""
        request, values, are_calls = self._request, self._request.values, self.contents.are_calls
        if are_calls and values == "m":
            raise InputError(f"{where} holds calls, and no M-values.")
        if request.cytosines.modification == "5hmC" and values == "beta" and not are_calls:
            with collected(self._findings):
                zero_negative_differences(adata, where)
        if request.coverage is not None:
            add_coverage(adata, Path(request.coverage).expanduser())
            values = "counts" if values == "beta" and holds_counts(adata, where) else values
        if are_calls or (self.contents.is_stored and values == "beta" and looks_like_betas_on_disk(adata)):
            return values
        if values == "counts":
            convert_counts(adata, where)
        else:
            convert_to_betas(adata, values, where)
        return values

    def _summarise(self, adata: AnnData) -> None:
        info, rows = metadata(adata), self.contents.rows
        samples = adata.obs_names if rows is None else rows.index
        placed = adata.var["pos"].count() if "pos" in adata.var else 0
        facts = {
            "Format": self._format + (f", with {', '.join(layers)}" if (layers := layers_of(adata)) else ""),
            "Samples": f"{len(samples):,} ({listing(samples, 3)})",
            "Sites": f"{adata.n_vars:,} ({listing(adata.var_names[:2])}), {placed:,} with a position",
            "Platform": info["platform"],
            "Genome build": info["genome"],
        }
        if "context" in info:
            facts["Calls"] = str(Cytosines.of(adata))
        sheet = (
            adata.obs
            if rows is None or len(rows) == adata.n_obs
            else rows.join(from_barcodes(rows).rename(columns={name: f"{name} by barcode" for name in rows}))
        )
        store_summary(adata, facts, self._findings, sheet)

    def _describe_samples(self, adata: AnnData) -> None:
        """The sheet overrules what the data say of themselves, and that overrules what barcodes imply."""

        def beside(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
            taken = set(map(casefold, first))
            return first.join(second[[name for name in second if casefold(name) not in taken]])

        obs, rows, sheet = adata.obs, self.contents.rows, self._request.sheet
        codes = self._request.missing_values
        if rows is not None:
            # A preview describes all the sheet's rows, and has read only some of their files.
            self.contents = replace(self.contents, rows=(rows := without_codes(rows, codes)))
            obs = rows.drop(columns=obs.columns, errors="ignore").loc[adata.obs_names].join(obs)
        elif sheet is not None:
            obs = beside(rows_for(sheet, adata.obs_names, self.contents.matching_advice), obs)
        if rows is None:
            obs = without_codes(obs, codes)
        adata.obs = beside(obs, from_barcodes(obs))

    def _describe_sites(self, adata: AnnData, where: str) -> None:
        request, info = self._request, metadata(adata)
        describe_by_ids(adata)
        check_platform(adata, request.array, "platform=")
        info["platform"] = agreed("platform", {"platform=": request.array, where: info["platform"]})
        for source, each in zip(request.sources, request.annotations, strict=True):
            if isinstance(source, str) and platform_named(source) != UNKNOWN and len(request.sources) == 1:
                check_platform(adata, each.platform, "annotation=")
                agreed("platform", {"annotation=": each.platform, where: info["platform"]})
        annotate(adata, request.annotations, request.build)
        if self._genes is not None:
            add_genes(adata, self._genes)
        for path in request.islands:
            add_islands(adata, path)


def _first_reader_that_fits(request: Request) -> tuple[str, Contents]:
    for reader in READERS.values():
        if contents := reader.estimator(request):
            return contents.format or reader.name, contents
    from methbridge.io._per_sample.call_formats import FORMATS

    held = f"it has {listing(file.name for file in request.files)}" if request.files else "it is empty"
    calls = ", ".join(dict.fromkeys(kind.name for kind in FORMATS))
    raise InputError(
        f"{request.paths[0]} has no IDATs, bisulfite calls or per-sample tables in a known format: "
        f"{held}. The known formats of calls are {calls}. To read a matrix, name its file or files."
    )


def read_cohort(path: str | Path) -> AnnData:
    """A table of betas, or a saved cohort, as it is."""
    reading = Reading(path=path)
    return reading.described(next(iter(reading.contents.cohorts.values())))
