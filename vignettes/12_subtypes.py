# %% [markdown]
# # Finding subtypes, and testing them
#
# Without labels, a cohort is explored by its most variable sites. methbridge chooses these and computes the
# principal components, and [scanpy](https://scanpy.readthedocs.io) clusters the samples on them. This page
# needs `pip install scanpy igraph`.
#
# We simulate 120 blood samples. In a third of them, 150 sites have gained methylation.

# %%
import numpy as np
import pandas as pd
import scanpy as sc

import methbridge as mb

adata = mb.datasets.blood_cohort(120)
is_planted = np.arange(adata.n_obs) % 3 == 0
adata.X[is_planted, :150] = 0.5 + adata.X[is_planted, :150] / 2
adata.obs["planted"] = np.where(is_planted, "yes", "no")

# %% [markdown]
# ## Clustering
#
# `variable_sites` leaves out X and Y, since otherwise the clearest subtypes would be the sexes. With real
# arrays, first remove failed samples with `mb.pp.preprocess`. Both calls write where scanpy reads, so its
# functions take the cohort as it is. `sc.tl.umap(adata)` would work here too.

# %%
mb.pp.variable_sites(adata, top=500)
mb.tl.pca(adata, n_comps=10)
sc.pp.neighbors(adata, n_neighbors=20, use_rep="X_pca", method="gauss")
sc.tl.leiden(adata, resolution=0.1, flavor="igraph", n_iterations=2, key_added="subtype")
print(pd.crosstab(adata.obs["subtype"], adata.obs["planted"]).to_string())
mb.pl.pca(adata, color="subtype")

# %% [markdown]
# One cluster is the planted subtype, but the other samples fall into two. A cluster may be a batch, an age
# group or a cell type, so set the sheet's columns beside it. These two differ in age: the simulation has
# two batches that the sheet omits, and the older samples lie more often in one.

# %%
print(adata.obs.groupby("subtype", observed=True)["age"].mean().round().to_string())
mb.pl.heatmap(adata, top=500, by="subtype", annotate=["sex", "age"], z_score=True)

# %% [markdown]
# ## Testing the subtypes
#
# The subtypes are now a column of the sheet, and `ewas` ranks the sites that tell them apart.

# %%
markers = mb.tl.ewas(adata, "~ subtype + age + sex", test="subtype")
print(markers.filter(regex="^(mean_beta|q_value$)").head(3).to_string())

# %% [markdown]
# ## Why these p-values flatter
#
# A test assumes that the groups were fixed before anyone saw the values. These groups were chosen because
# their values differ, so they differ even where there are no subtypes. To see that, we shuffle each site's
# values among the samples, which leaves only noise. Then we split the samples in two along their first
# component, and once more at random.

# %%
rng = np.random.default_rng(0)
noise = mb.datasets.blood_cohort(120)[:, :100].copy()
noise.X = rng.permuted(noise.X, axis=0)
mb.tl.pca(noise, n_comps=2)
noise.obs["found"] = np.where(noise.obsm["X_pca"][:, 0] > 0, "right", "left")
noise.obs["random"] = rng.permutation(noise.obs["found"])
for split in ("found", "random"):
    print(f"{split} halves: {mb.tl.ewas(noise, f'~ {split}')['selected'].sum()} markers")

# %% [markdown]
# The halves that were found in noise have markers, and the random ones have none. So use the table to rank
# and describe the sites, and not as evidence that the subtypes exist. Evidence has to come from something
# that the clustering never saw. That can be an outcome such as survival, or a second cohort that falls into
# the same clusters by itself.
