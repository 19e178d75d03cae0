# %% [markdown]
# # Read counts, with few replicates and low depth
#
# We have three treated and three untreated samples of bisulfite sequencing. The untreated ones were sequenced
# three times as deep, as happens when groups are run at different times.
#
# The reads are simulated, so we know the answer. 20,000 CpGs lie in stretches of high and low methylation,
# people vary, and 40 regions differ by 0.15 to 0.4. From a folder of Bismark files,
# `mb.read("calls/", samples="sheet.csv")` gives the same kind of cohort.

# %%
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

import methbridge as mb

rng, n_sites = np.random.default_rng(0), 20_000
positions = np.cumsum(rng.geometric(1 / 80, n_sites) + 1)
var = pd.DataFrame({"chrom": "chr1", "pos": positions}, [f"chr1:{each}" for each in positions])
levels = expit(np.repeat(rng.choice([-3, 1.5], n_sites // 50), 50) + rng.normal(0, 0.4, (6, n_sites)))
people = AnnData(levels, pd.DataFrame(index=[f"sample{number}" for number in range(6)]), var)
cohort = mb.datasets.plant_runs(people, n_runs=40, run_length=(6, 30), delta_beta=(0.15, 0.4))

reads = rng.poisson(np.where(cohort.obs["condition"] == "case", 5, 15)[:, None], cohort.shape)
cohort.X = np.where(reads > 0, rng.binomial(reads, cohort.X) / reads.clip(1), np.nan)
cohort.layers["coverage"] = reads

# %% [markdown]
# ## Single sites have little power
#
# The layer `coverage` makes every test a test of counts, so 5 methylated reads of 5 are weak evidence and 50
# of 50 are strong. No filter by depth is needed. Taken alone, few of the true sites stand out.

# %%
contrast = {"case": "case", "control": "control"}
alone = mb.tl.select(cohort, method="moderated_t", **contrast)
print(f"{alone['selected'].sum()} sites are selected, and {cohort.var['truth'].sum()} truly differ.")

# %% [markdown]
# ## Regions borrow strength from their neighbours
#
# The default method also tests each run of neighbours. `q_value` is the false discovery rate among regions,
# and `min_delta` leaves out those whose difference is too small to matter.

# %%
regions = mb.tl.regions(cohort, min_delta=0.1, **contrast)
truth = cohort.var["pos"][cohort.var["truth"]]
is_true = [
    truth.between(start, end).any() for start, end in zip(regions["start"], regions["end"], strict=True)
]
print(f"{sum(is_true)} of the {len(regions)} regions touch one of the 40 true ones.")
print(regions[["n_sites", "delta_beta", "ci_low", "ci_high", "q_value"]].head().round(3))

# %%
markers = mb.tl.select(cohort, **contrast)
mb.pl.locus(cohort, markers, region=regions.index[0])

# %% [markdown]
# ## Depth alone makes no region
#
# Outside the planted regions, the groups differ only in their depth. A test of those sites finds nothing.

# %%
rest = cohort[:, ~cohort.var["truth"]].copy()
print(f"{len(mb.tl.regions(rest, **contrast))} regions are found.")

# %% [markdown]
# ## Regions that you already know
#
# If the question is about promoters, enhancers or other given regions, add up their reads and test each as
# one site. Choose them without looking at these samples' labels.

# %%
starts = np.arange(1, positions[-1], 1000)
tiles = mb.pp.aggregate(cohort, pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 999}))
tested = mb.tl.select(tiles, method="moderated_t", **contrast)
print(f"{tested['selected'].sum()} of {len(tested):,} tiles are selected.")
