import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import methbridge as mb

CONTRAST = {"case": "case", "control": "control"}
NATIVE = [name for name in mb.select.METHODS if not name.startswith("r.")]


def select(adata, method, **options):
    return mb.tl.select(adata, method=method, **{**CONTRAST, **options})


def fit_info(markers):
    return markers.attrs["methbridge"]["fit"]


def is_case(adata):
    return (adata.obs["condition"] == "case").to_numpy()


def frame(adata, layer=None):
    """Sites by samples in float64, as R packages take it."""
    return adata.to_df(layer).T.astype(np.float64)


def m_values(adata):
    betas = frame(adata).clip(0.001, 0.999)
    return np.log2(betas / (1 - betas))


def with_holes(adata, share=0.05):
    adata = adata.copy()
    adata.X[np.random.default_rng(0).random(adata.shape) < share] = np.nan
    return adata


def rscript(code, **tables):
    """Run plain Rscript, with no part of the bridge, on tables given by name. `code` sets `result`."""
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, table in tables.items():
            table.to_csv(Path(folder, f"{name}.csv"), float_format="%.17g")
            lines.append(f'{name} <- read.csv("{name}.csv", row.names = 1, check.names = FALSE)')
        Path(folder, "script.R").write_text("\n".join([*lines, code, 'write.csv(result, "result.csv")']))
        run = subprocess.run(["Rscript", "script.R"], cwd=folder, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return pd.read_csv(Path(folder, "result.csv"), index_col=0)
