# %% [markdown]
# # From IDATs to a clean cohort
#
# We simulate what a scanner hands over: two files a sample, a sample sheet, and the array's manifest. One
# array is dim, and the sheet has one subject's sex wrong.

# %%
import tempfile
from pathlib import Path

import numpy as np

import methbridge as mb

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name, "idats")
manifest = mb.datasets.write_arrays(folder)

# %% [markdown]
# `normalize="raw"` keeps what every normalisation needs. For a GEO series the line becomes
# `raw = mb.read(idats, samples=matrix, normalize="raw")`, after
# `matrix, idats = mb.io.fetch("GSE68777", raw=True)`.

# %%
raw = mb.read(folder, annotation=manifest, normalize="raw")
mb.pp.qc(raw)
print(raw.obs[["Sample_Name", "qc_problems"]].dropna().to_string())

# %% [markdown]
# ## Quality
#
# A good array has next to no undetected probes. A bar past the dashed line is a failed sample.

# %%
mb.pl.detection(raw)

# %% [markdown]
# The same arrays where they lay on their chip. The control probes show that the bisulfite has worked in all.

# %%
mb.pl.chips(raw, measure="qc_conversion")

# %% [markdown]
# The sexes form two groups. A named point lies in the wrong row: a slip in the sheet, or a swapped sample.

# %%
mb.pl.sex(raw)

# %% [markdown]
# Two samples of one subject should lie right of the dashed line, and strangers left of it.

# %%
mb.pl.genotypes(raw)

# %% [markdown]
# ## Cleaning
#
# `mb.tl.discover` and the other workflows mask undetected values and leave out the dim array by themselves.
# Here we take the steps one by one. Noob needs the whole array, so it comes before the filters. BMIQ then
# gives type II probes the range of type I probes.

# %%
noob = mb.pp.normalize(raw, "noob", copy=True)
filtered = mb.pp.preprocess(noob, copy=True)
clean = mb.pp.normalize(filtered, "bmiq", copy=True)
print(mb.pp.removed(clean).value_counts(["kind", "reason"]).to_string())

# %% [markdown]
# Each curve is a sample. The dim one has lost its two peaks. After cleaning it is gone, and the peaks of the
# others lie nearer to 0 and 1.

# %%
mb.pl.densities(raw)

# %%
mb.pl.densities(clean)

# %% [markdown]
# ## The same in minfi and ChAMP
#
# A name that begins with `r.` runs the R package itself. Where one is not installed, the call says so. ChAMP
# takes seconds a sample, so it gets two.

# %%
for method, before, native in (("r.noob", raw, noob), ("r.champ_bmiq", filtered[:2], clean[:2])):
    try:
        in_r = mb.pp.normalize(before, method, copy=True)
        is_cpg = native.var_names.str.startswith("cg")
        print(f"{method} differs by {np.nanmean(np.abs(in_r.X - native.X)[:, is_cpg]):.1g} on average.")
    except mb.RUnavailableError as absent:
        print(f"{method}: {absent}")
