# %% [markdown]
# # Bisulfite data, large cohorts and Dask
#
# We write a simulated cohort as Bismark coverage files, one a sample, with uneven read depth.

# %%
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import methbridge as mb

scratch = tempfile.TemporaryDirectory()
folder, rng = Path(scratch.name), np.random.default_rng(0)
(folder / "calls").mkdir()
simulated = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=1.5)
chrom, pos = simulated.var["chrom"], simulated.var["pos"]
for sample, betas in simulated.to_df().iterrows():
    depth = rng.negative_binomial(3, 0.12, len(betas))
    meth = rng.binomial(depth, betas)
    rows = pd.DataFrame({"chrom": chrom, "start": pos, "end": pos, "percent": 100 * meth / depth.clip(1)})
    rows = rows.assign(meth=meth, unmeth=depth - meth)[depth > 0]
    rows.to_csv(folder / f"calls/{sample}.cov", sep="\t", header=False, index=False)

# %% [markdown]
# ## Into a store
#
# A cohort of over 512 MB stays on disk by itself. This one is small, so we ask for it. For a GEO series the
# line becomes `calls = mb.read(files, samples=matrix)`, after `matrix, files = mb.io.fetch(name, raw=True)`.

# %%
calls = mb.read(folder / "calls", samples=simulated.obs, on_disk=True)
mb.write(calls, folder / "cohort.zarr")
adata = mb.read(folder / "cohort.zarr", on_disk=True)
print(adata.X)

# %% [markdown]
# From here on the calls are those for a cohort in memory. They read a block at a time, and never change the
# store. The default recipe masks values of under five reads and drops the sites that are then mostly missing.

# %%
mb.pp.qc(adata)
mb.pp.preprocess(adata)
markers = mb.tl.select(adata, case="case", control="control")
print(markers.iloc[:5, :6].round(3).to_string())

# %% [markdown]
# Each value was weighed by its read depth. Markers show as towers, since neighbouring CpGs move together. A
# single high point is more often an artefact.

# %%
mb.pl.manhattan(markers)

# %% [markdown]
# ## On a cluster
#
# While a Dask client is active, samples, folds, resamples and searches go to its workers, which read the
# store themselves. This client's workers are in our own process. For a cluster, write `Client("tcp://host:8786")`.

# %%
options = {
    "methods": ["clusters", "moderated_t"],
    "case": "case",
    "control": "control",
    "folds": 3,
    "repeats": 1,
}
here = mb.tl.compare(adata, **options)
try:
    from distributed import Client
except ImportError:
    print('Dask distributed is not installed: run `pip install ".[dask]"`.')
else:
    with Client(processes=False, dashboard_address="127.0.0.1:0"):
        there = mb.tl.compare(adata, **options)
    print("The same scores:", there.scores.equals(here.scores))
