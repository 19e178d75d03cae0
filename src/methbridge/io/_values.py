"""What a cohort's numbers mean: betas, M-values or percentages, and the reads behind them."""

from pathlib import Path

import numpy as np
from anndata import AnnData

from methbridge._runtime.errors import InputError, count, listing
from methbridge.cohort.contract import BETA_SLACK, are_betas, check_betas
from methbridge.cohort.scale import betas_from_m
from methbridge.io._summary import leave_out
from methbridge.matrix.assembly import Arrays, assemble
from methbridge.matrix.blocks import MatrixView, evenly_spaced


def looks_like_betas_on_disk(adata: AnnData) -> bool:
    """Another scale shows in a few blocks, which spares a pass. Selectors and steps check the rest."""
    matrix = MatrixView.of(adata)
    if not matrix.on_disk:
        return False
    blocks = matrix.site_spans()
    sampled = (matrix.read_sites(blocks[at]) for at in evenly_spaced(np.arange(len(blocks)), 3))
    return all(
        are_betas(*(end.reduce(values, axis=None) for end in (np.fmin, np.fmax))) for values in sampled
    )


def convert_to_betas(adata: AnnData, values: str, where: str) -> None:
    matrix, unit = MatrixView.of(adata), 100 if values == "percent" else 1
    lowest, highest = matrix.extremes()
    if values != "beta" and lowest >= 0 and highest <= 1:
        raise InputError(f"The values in {where} lie between 0 and 1, so they are betas and not {values!r}.")
    if values != "m":
        if lowest < -BETA_SLACK * unit or highest > (1 + BETA_SLACK) * unit:
            _blame_few_samples(adata, unit, where)
        check_betas(lowest / unit, highest / unit, where)
    elif max(-lowest, highest) > 50 and np.isfinite([lowest, highest]).all():
        raise InputError(f"The values in {where} reach {highest:.4g}, so they are not M-values.")
    if (
        values == "beta"
        and adata.X.dtype == np.float32
        and (matrix.on_disk or isinstance(adata.X, np.ndarray))
    ):
        return

    def converted(sites: slice) -> Arrays:
        block = matrix.read_sites(sites).astype(np.float32)
        return {"X": betas_from_m(block) if values == "m" else block / np.float32(unit)}

    adata.X = assemble(converted, adata.shape, ["X"], by="sites", on_disk=matrix.on_disk)["X"]


def zero_negative_differences(adata: AnnData, where: str) -> None:
    """5hmC is often bisulfite minus oxidative bisulfite, which noise takes below zero."""
    matrix = MatrixView.of(adata)
    lowest, highest = matrix.extremes()
    if -1 <= lowest < 0 < highest <= 1:
        n_negative = int(matrix.count(lambda values: values < 0)[0].sum())
        leave_out(f"{count(n_negative, 'value')} of 5hmC in {where}, down to {lowest:.3g}, were set to zero.")
        adata.X = assemble(
            lambda sites: {"X": matrix.read_sites(sites).clip(0)},
            adata.shape,
            ["X"],
            by="sites",
            on_disk=matrix.on_disk,
        )["X"]


def _blame_few_samples(adata: AnnData, unit: int, where: str) -> None:
    """Where most samples hold betas, the others are a stray column or a slip, and no other scale."""
    matrix = MatrixView.of(adata)

    def outside(values: np.ndarray) -> np.ndarray:
        return np.abs(values / unit - 0.5) > 0.5 + BETA_SLACK

    shares = matrix.count(outside)[0] / adata.n_vars
    if (shares > 0).mean() <= 0.5 and shares.mean() < 0.5:
        row = int(np.argmax(shares > 0))
        column = outside(matrix.store[row, :]).argmax()
        raise InputError(
            f"In {where}, {adata.obs_names[row]!r} holds {matrix.store[row, column] / unit:.6g} at "
            f"{adata.var_names[column]!r}, so its values are not betas (0 to 1), as the other samples' are."
        )


def add_coverage(adata: AnnData, path: Path) -> None:
    from methbridge.io._samples.names import KnownSamples
    from methbridge.io._tables.table import read_table, table_layout

    on_disk = MatrixView.of(adata).on_disk
    table = read_table(table_layout(path), KnownSamples([adata.obs_names]), on_disk=on_disk)
    rows, columns = table.obs_names.get_indexer(adata.obs_names), table.var_names.get_indexer(adata.var_names)
    for kind, absent in (("sample", adata.obs_names[rows < 0]), ("site", adata.var_names[columns < 0])):
        if len(absent):
            raise InputError(f"{path} has no coverage for the {kind}s {listing(absent, 3)}.")
    depths = MatrixView.of(table).take_rows(rows)

    def aligned(samples: slice) -> Arrays:
        coverage = np.nan_to_num(depths.read_samples(samples, columns))
        if coverage.min() < 0 or (coverage % 1).any():
            raise InputError(f"{path} holds no read depths: its values are not whole numbers from 0 up.")
        return {"coverage": coverage}

    adata.layers.update(assemble(aligned, adata.shape, ["coverage"], by="samples", on_disk=on_disk))


def holds_counts(adata: AnnData, where: str) -> bool:
    """Whether the values beside a table of coverage are methylated reads, and not betas."""
    matrix, depths = MatrixView.of(adata), MatrixView.of(adata, "coverage")
    lowest, highest = matrix.extremes()
    if not (lowest >= 0 and highest > 1):
        return False
    if highest <= 100 and matrix.count(lambda values: values % 1 > 0)[0].any():
        return False
    # Rounded percentages would exceed the coverage somewhere, unless that is mostly over 100.
    if highest <= 100 and np.median(depths.site_means()) > 100:
        raise InputError(
            f"The values in {where} are whole numbers up to {highest:.0f}, so they may be methylated reads "
            "or percentages. Say which with values='counts' or values='percent' (--values)."
        )
    return True


def convert_counts(adata: AnnData, where: str) -> None:
    """From methylated reads to their share of `layers["coverage"]`."""
    if "coverage" not in adata.layers:
        raise InputError(f"The counts in {where} need the read depths beside them; pass those as coverage=.")
    matrix, depths = MatrixView.of(adata), MatrixView.of(adata, "coverage")

    def converted(sites: slice) -> Arrays:
        meth, depth = matrix.read_sites(sites), depths.read_sites(sites)
        if len(wrong := np.argwhere((meth > depth) | (meth < 0) | (meth % 1 > 0))):
            row, column = wrong[0]
            raise InputError(
                f"In {where}, {adata.obs_names[row]!r} has {meth[row, column]:g} methylated reads of "
                f"{depth[row, column]:g} at {adata.var_names[sites][column]!r}. Counts must be whole, "
                "and coverage= must count all reads, not only the unmethylated. For percentages, pass "
                "values='percent' (--values percent)."
            )
        with np.errstate(invalid="ignore"):
            return {"X": meth / depth, "coverage": np.where(np.isnan(meth), 0, depth)}

    arrays = assemble(converted, adata.shape, ["X", "coverage"], by="sites", on_disk=matrix.on_disk)
    adata.X, adata.layers["coverage"] = arrays["X"], arrays["coverage"]
