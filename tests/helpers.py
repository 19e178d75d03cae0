import subprocess
import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from typer.testing import CliRunner

import methbridge as mb
from methbridge.cli import app
from methbridge.datasets._arrays import write_idat
from methbridge.matrix.layers import layers_of
from methbridge.r.client import run_r

CONTRAST = {"case": "case", "control": "control"}
NATIVE = [name for name in mb.select.METHODS if not name.startswith("r.")]
# Fewer rounds and trees for the methods that take seconds.
_LASSO, _FOREST = {"n_rounds": 12}, {"n_trees": 200, "n_trees_later": 50}
QUICK = {
    "stability_lasso": _LASSO,
    "rf_elimination": _FOREST,
    "consensus": _LASSO | _FOREST,
    "subset_svm": {"n_draws": 2, "max_iter": 1, "n_folds": 2},
}


def select(adata, method, **options):
    return mb.tl.select(adata, method=method, **{**CONTRAST, **QUICK.get(method, {}), **options})


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def assert_same_cohort(found, expected, history=True):
    for name in ("obs", "var"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name), check_categorical=False)
    assert set(layers_of(found)) == set(layers_of(expected))
    for name, values in {"X": expected.X, **layers_of(expected)}.items():
        actual = np.asarray(found.X if name == "X" else found.layers[name])
        assert actual.dtype == values.dtype
        np.testing.assert_allclose(actual, values, rtol=1e-5, err_msg=name)
    assert not history or mb.pp.history(found) == mb.pp.history(expected)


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


def in_r(code, **inputs):
    """R code in the worker that the wrappers use, which spares CI loading Bioconductor a second time."""
    return run_r("session/evaluate", code, inputs, "", False)


def as_cohort(table, obs=None, var=None):
    """From a table of sites by samples."""
    return anndata.AnnData(
        table.to_numpy(np.float32, copy=True).T,
        *(
            pd.DataFrame(index=ids) if known is None else known.loc[ids]
            for ids, known in ((table.columns, obs), (table.index, var))
        ),
    )


def assert_close(actual, expected, **tolerances):
    """Matched by the labels of `expected`. float32 holds about seven digits."""
    actual = (
        actual.loc[expected.index] if expected.ndim == 1 else actual.loc[expected.index, expected.columns]
    )
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), **{"rtol": 1e-6, **tolerances})


def write_idats(stem, addresses, green, red):
    for colour, means in (("Grn", green), ("Red", red)):
        write_idat(Path(f"{stem}_{colour}.idat"), addresses, means)


def by_prefix(table, prefix):
    """The columns named `prefix.sample`, by sample."""
    return table.filter(regex=f"^{prefix}\\.").rename(columns=lambda name: name.partition(".")[2])
