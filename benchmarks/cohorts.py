"""Simulated inputs of any size, made a strip at a time, in the formats that labs bring."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from harness import DATA, write_idats

import methbridge as mb
from methbridge._runtime.parallel import parallel_map
from methbridge.matrix.assembly import assemble, stack_samples
from methbridge.matrix.disk import is_large

MANIFEST = [DATA / f"annotation/hm450_{name}.tsv.gz" for name in ("manifest_hg19", "controls")]
RUNS, RUN_LENGTH = 40, 8


class Simulation:
    """Three states of methylation, two probe types, a hidden factor, and 40 runs that rise in cases.

    `paired` is the share of samples that come in pairs. `gene_size` 0 gives no genes.
    """

    def __init__(self, n_samples: int, n_sites: int, *, missing=0.0, paired=0.0, gene_size=20) -> None:
        rng, sites, samples = np.random.default_rng(100), np.arange(n_sites), np.arange(n_samples)
        self.shape, self._missing = (n_samples, n_sites), missing
        is_two = rng.random(n_sites) < 0.72
        level = rng.choice([-2.6, 0, 2.4], n_sites, p=[0.4, 0.2, 0.4]) + rng.normal(0, 0.45, n_sites)
        self._level = (level * np.where(is_two, 0.8, 1)).astype(np.float32)
        self._loading = rng.normal(0, 0.1, n_sites).astype(np.float32)
        truth = sites % (n_sites // RUNS) < RUN_LENGTH
        self._effect = (truth * max(5 / n_samples**0.5, 0.2)).astype(np.float32)
        chrom = sites * 22 // n_sites
        pos = np.cumsum(np.where(sites % RUN_LENGTH, rng.integers(2, 200, n_sites), 3000))
        self.var = pd.DataFrame(
            {
                "chrom": pd.Categorical.from_codes(chrom, [f"chr{number}" for number in range(1, 23)]),
                "pos": pos - pos[np.searchsorted(chrom, chrom)] + 1000,
                "design": pd.Categorical.from_codes(is_two.astype(int), ["I", "II"]),
                "truth": truth,
            }
        )
        if gene_size:
            names = [f"G{number}" for number in range(n_sites // gene_size + 1)]
            self.var["gene"] = self.var["promoter"] = pd.Categorical.from_codes(sites // gene_size, names)
        subject = np.where(samples < paired * n_samples, samples // 2, samples)
        self.obs = pd.DataFrame(
            {"condition": np.where(samples % 2, "case", "control"), "subject": [f"p{n}" for n in subject]},
            [f"s{number}" for number in samples],
        )

    def betas(self, row: int) -> np.ndarray:
        rng = np.random.default_rng([100, row])
        logits = self._level + row % 2 * self._effect + np.float32(rng.normal()) * self._loading
        logits += np.float32(0.4) * rng.standard_normal(len(logits), dtype=np.float32)
        if self._missing:
            logits[rng.random(len(logits), dtype=np.float32) < self._missing] = np.nan
        return 1 / (1 + np.exp(-logits))

    def cohort(self) -> AnnData:
        def strip(rows: slice) -> dict[str, np.ndarray]:
            numbers = range(rows.start, rows.stop)
            return stack_samples(({"X": self.betas(row)} for row in numbers), len(numbers))

        betas = assemble(strip, self.shape, ["X"], by="samples", on_disk=is_large(self.shape))["X"]
        var = self.var.set_axis([f"cg{number:08}" for number in range(self.shape[1])])
        return AnnData(betas, obs=self.obs, var=var)

    def write_calls(self, folder: Path) -> Path:
        """Bismark coverage files, each without another twentieth of the sites. Returns their sheet."""
        folder.mkdir()
        chrom = pl.Series(self.var["chrom"].cat.categories.tolist()).gather(
            self.var["chrom"].cat.codes.to_numpy()
        )
        places = pl.DataFrame({"chrom": chrom, "start": self.var["pos"].to_numpy()}).with_columns(end="start")

        def write(row: int) -> None:
            rng = np.random.default_rng([101, row])
            depth = rng.poisson(20, len(places)) * (rng.random(len(places)) > 0.05)
            meth = rng.binomial(depth, self.betas(row))
            table = places.with_columns(percent=100 * meth / depth.clip(1), meth=meth, unmeth=depth - meth)
            table.filter(depth > 0).write_csv(
                folder / f"s{row}.cov", separator="\t", include_header=False, float_precision=2
            )

        parallel_map(write, range(self.shape[0]))
        self.obs.to_csv(sheet := folder.with_suffix(".csv"), index_label="sample")
        return sheet

    def write(self, path: Path) -> Path:
        return mb.write(self.cohort(), path, force=True)


def write_arrays(folder: Path, n_samples: int) -> None:
    """IDATs of 450k: one real green channel, with noise, and a shuffled copy for red."""
    folder.mkdir()
    beads = pd.read_csv(next(DATA.glob("idat/450k_minfi_subset/*all_beads*")), sep="\t")
    rng = np.random.default_rng(0)
    for number in range(n_samples):
        channels = (
            (means * rng.lognormal(0, 0.1, len(beads))).clip(1, 65535)
            for means in (beads["Mean"].to_numpy(), rng.permutation(beads["Mean"]))
        )
        write_idats(folder / f"s{number}", beads["address"], *channels)
