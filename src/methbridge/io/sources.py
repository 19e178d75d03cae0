"""The two halves of reading: what the files hold, and then what the sheet and the annotation add.

Between them, `mb.read` normalises raw arrays and merges those of several kinds.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import anndata
import pandas as pd
from anndata import AnnData

from methbridge import io
from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.options import choice
from methbridge.cohort.contract import check_cohort, metadata, record_step
from methbridge.cohort.cytosines import Cytosines, same_cytosines
from methbridge.cohort.genome import UNKNOWN, agreed, known_genome
from methbridge.cohort.names import casefold
from methbridge.cohort.state import set_state, state_of
from methbridge.illumina.platforms import PLATFORMS, Source, platform_named
from methbridge.io._readers.request import ENGINES, Contents, Request
from methbridge.io._samples.cells import MissingValues as MissingValues
from methbridge.io._samples.cells import without_codes
from methbridge.io._samples.join import rows_for
from methbridge.io._samples.sheet import read_sheet
from methbridge.io._samples.tcga import from_barcodes
from methbridge.io._sites.annotate import add_genes, annotate, check_platform, describe_by_ids
from methbridge.io._sites.islands import add_islands, holds_islands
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

Annotations = Source | Sequence[Source]


class Reading:
    """Reads the files as it is made. The arguments are those of `mb.read`."""

    def __init__(
        self,
        path: str | Path | Sequence[str | Path],
        *,
        samples: str | Path | pd.DataFrame | None = None,
        missing_values: MissingValues = (),
        annotation: Annotations | None = None,
        values: str = "beta",
        genes: str | Path | None = None,
        genome: str | None = None,
        platform: str | None = None,
        normalize: str | None = None,
        engine: str = "native",
        coverage: str | Path | None = None,
        min_depth: int = 1,
        merge_strands: bool = True,
        context: str = "CG",
        modification: str = "5mC",
        r_object: str | None = None,
        on_disk: bool | None = None,
        preview: bool = False,
        r_args: dict[str, Any] | None = None,
    ) -> None:
        paths = [Path(each).expanduser() for each in ([path] if isinstance(path, str | Path) else path)]
        if not paths:
            raise InputError("The list of files to read is empty.")
        self._values = choice(values, ("beta", "m", "percent", "counts"), "kind of values")
        self._coverage, self._missing_values = coverage, missing_values
        sources = (
            [] if annotation is None else annotation if isinstance(annotation, list | tuple) else [annotation]
        )
        self._islands = [Path(str(each)).expanduser() for each in sources if holds_islands(each)]
        self._sources = [each for each in sources if not holds_islands(each)]
        if len(self._islands) > 1:
            raise InputError(f"{listing(self._islands)} would each be read as the CpG islands; give one.")
        array = UNKNOWN if platform is None else platform_named(platform)
        if platform is not None and array == UNKNOWN:
            raise InputError(f"Unknown platform {platform!r}; choose from {', '.join(PLATFORMS)}.")
        engine = choice(engine, ENGINES, "engine")
        if engine == "native" and r_args:
            raise InputError(f"mb.read has no option {listing(r_args)}.")
        self._request = Request(
            paths=paths,
            sheet=None if samples is None else read_sheet(samples),
            annotations=[io.read_annotation(source, genome=genome) for source in self._sources],
            platform=array,
            genome=known_genome(genome),
            normalize=normalize,
            engine=engine,
            r_args=r_args or {},
            min_depth=min_depth,
            merge_strands=merge_strands,
            cytosines=Cytosines.named(context, modification),
            r_object=r_object,
            on_disk=on_disk,
            values=self._values,
            preview=preview,
        )
        self._genes = None if genes is None else io.read_genes(genes)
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
        if self.contents.are_calls and self._values == "m":
            raise InputError(f"{where} holds calls, and no M-values.")
        if self.contents.are_calls or request.cytosines != Cytosines():
            if "context" in metadata(adata):
                same_cytosines({"this call": request.cytosines, where: Cytosines.of(adata)})
            metadata(adata).update(request.cytosines._asdict())
        if (
            request.cytosines.modification == "5hmC"
            and self._values == "beta"
            and not self.contents.are_calls
        ):
            with collected(self._findings):
                zero_negative_differences(adata, where)
        if self._coverage is not None:
            add_coverage(adata, Path(self._coverage).expanduser())
            if self._values == "beta" and holds_counts(adata, where):
                self._values = "counts"
        if self._values == "counts" and not self.contents.are_calls:
            convert_counts(adata, where)
        elif not (
            self.contents.are_calls
            or (self.contents.is_stored and self._values == "beta" and looks_like_betas_on_disk(adata))
        ):
            convert_to_betas(adata, self._values, where)
        if request.min_depth > 1 and "coverage" not in adata.layers:
            raise InputError(f"min_depth needs read depths, and {where} has none; pass them as coverage=.")
        with collected(self._findings):
            self._describe_samples(adata)
            self._describe_sites(adata, where)
        self._summarise(adata)
        set_state(adata, state_of(adata))  # which migrates a cohort of an earlier format
        details = {
            "format": self._format,
            "values": self._values,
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
            else rows.join(from_barcodes(rows), rsuffix=" by barcode")
        )
        store_summary(adata, facts, self._findings, sheet)

    def _describe_samples(self, adata: AnnData) -> None:
        """The sheet overrules what the data say of themselves, and that overrules what barcodes imply."""

        def beside(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
            taken = set(map(casefold, first))
            return first.join(second[[name for name in second if casefold(name) not in taken]])

        obs, rows, sheet = adata.obs, self.contents.rows, self._request.sheet
        if rows is not None:
            # A preview describes all the sheet's rows, and has read only some of their files.
            self.contents = replace(self.contents, rows=(rows := without_codes(rows, self._missing_values)))
            obs = rows.drop(columns=obs.columns, errors="ignore").loc[adata.obs_names].join(obs)
        elif sheet is not None:
            obs = beside(rows_for(sheet, adata.obs_names, self.contents.matching_advice), obs)
        if rows is None:
            obs = without_codes(obs, self._missing_values)
        adata.obs = beside(obs, from_barcodes(obs))

    def _describe_sites(self, adata: AnnData, where: str) -> None:
        request, info = self._request, metadata(adata)
        describe_by_ids(adata)
        check_platform(adata, request.platform, "platform=")
        info["platform"] = agreed("platform", {"platform=": request.platform, where: info["platform"]})
        for source, each in zip(self._sources, request.annotations, strict=True):
            if isinstance(source, str) and platform_named(source) != UNKNOWN and len(self._sources) == 1:
                check_platform(adata, each.platform, "annotation=")
                agreed("platform", {"annotation=": each.platform, where: info["platform"]})
        annotate(adata, request.annotations, request.genome)
        if self._genes is not None:
            add_genes(adata, self._genes)
        for path in self._islands:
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
    reading = Reading(path)
    return reading.described(next(iter(reading.contents.cohorts.values())))
