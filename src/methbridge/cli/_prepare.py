"""`methbridge fetch`, `convert` and `preprocess`."""

from pathlib import Path
from typing import Annotated

import typer

import methbridge as mb
from methbridge._runtime.result_files import QC_FILES
from methbridge.cli import _options as options
from methbridge.cli._console import command, reserved_file, status
from methbridge.cli._options import grouped, option


def fetch(
    accession: Annotated[str, typer.Argument(help="A GEO series (GSE41169) or a TCGA cohort (TCGA-LUAD).")],
    out: options.Folder = Path(),
    raw: Annotated[bool, typer.Option("--raw", help="For GEO, also get the samples' own files.")] = False,
    platform: Annotated[str, option("ARRAY", "For TCGA, 450k or 27k.")] = "450k",
    force: options.Force = False,
) -> None:
    """Download a public cohort, and print the paths to read."""
    with command():
        paths = mb.io.fetch(accession, out, raw=raw, platform=platform, force=force)
    typer.echo("\n".join(map(str, paths)))


@grouped
def convert(
    cohort: options.Cohort,
    out: Annotated[
        Path, option("FILE", "Ends in .h5ad, .zarr, .rds, .csv, .tsv or .parquet.", "--out", "-o")
    ],
    r_class: Annotated[
        str, option("CLASS", "For .rds: also RGChannelSet, MethylSet, GenomicRatioSet or BSseq.")
    ] = "SummarizedExperiment",
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Read a cohort in any format, and write it in another."""
    with command(out, scheduler, threads), reserved_file(out, cohort.inputs(), force=force):
        if r_class.lower() == "rgchannelset" and cohort.data[0].suffix.lower() not in (
            ".h5ad",
            ".zarr",
            ".rds",
        ):
            cohort.normalize = cohort.normalize or "raw"
        adata = cohort.read()
        with status(f"Writing {out}"):
            mb.write(adata, out, r_class=r_class, force=force)
    typer.echo(f"Wrote {adata.n_obs:,} samples by {adata.n_vars:,} sites to {out}")


@grouped
def preprocess(
    cohort: options.Cohort,
    output: options.Output,
    preset: Annotated[
        str, option("NAME", "default, r.champ, cdreg_450k, cdreg_epic, r.cdreg_epic or cdreg_wgbs.")
    ] = "default",
    case: Annotated[str | None, option("LABEL", "For the t-test of the cdreg presets.")] = None,
    control: Annotated[str | None, option("LABEL", "For the t-test of the cdreg presets.")] = None,
    condition: options.Condition = "condition",
    subject: options.Subject = "subject",
    cell_reference: Annotated[
        str | None,
        option(
            "blood|TABLE", "Estimate cell fractions from this reference.", "--cell-types", "--cell-reference"
        ),
    ] = None,
    drop_sex: Annotated[bool, typer.Option("--drop-sex", help="Remove sites on X and Y.")] = False,
    drop_flagged: Annotated[
        bool, typer.Option("--drop-flagged", help="Remove SNP-affected, cross-reactive and masked sites.")
    ] = False,
    mask: Annotated[Path | None, option("LIST", "Remove the sites that this file lists.")] = None,
    impute: Annotated[str | None, option("NAME", "Fill missing values: em, mean, r.knn or r.champ.")] = None,
    batch: Annotated[str | None, option("COL", "Correct for this column's batches with ComBat.")] = None,
) -> None:
    """Check and clean a cohort, and write it with samples.csv, removed.csv, run.json and qc.html."""
    with output.reserved(QC_FILES, cohort.inputs(mask=mask, cell_reference=cell_reference)) as destination:
        checked = cohort.read()
        with status("Checking and cleaning"):
            mb.pp.qc(checked, subject=options.column_or_none(subject))
            if cell_reference:
                mb.pp.cell_fractions(checked, reference=cell_reference)
            clean = mb.pp.preprocess(
                checked, preset, case=case, control=control, condition=condition, copy=True
            )
            assert clean is not None
            if drop_sex or drop_flagged or mask:
                mb.pp.filter_sites(clean, sex_chromosomes=drop_sex, flagged=drop_flagged, mask=mask)
            if impute:
                mb.pp.impute(clean, impute)
            if batch:
                mb.pp.correct_batch(clean, batch=batch, condition=options.column_or_none(condition))
        with status("Writing the cohort and the report"):
            report = mb.report.write_qc(checked, clean, condition=condition, **destination)
    stored = next(filter(Path.exists, (output.out / name for name in QC_FILES)))
    typer.echo(
        f"Kept {clean.n_obs:,} of {checked.n_obs:,} samples and {clean.n_vars:,} of {checked.n_vars:,} "
        f"sites, in {stored}\nReport: {report.absolute()}"
    )
