# %% [markdown]
# # The Alzheimer's subset search over two cohorts
#
# `subset_svm` filters sites by regression, draws many random subsets of them, and keeps the one with which an
# SVM classifies best. With two cohorts, a site must pass in both, and in the same direction.
#
# For real cohorts, `parts` becomes
# `{name: mb.read(mb.io.fetch(name)[0]) for name in ("GSE59685", "GSE80970")}`, with their columns of
# diagnosis and age given one name each.

# %%
import numpy as np

import methbridge as mb

simulated = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=240, effect=0.5)[:, :1000].copy()
simulated.obs["age"] = np.random.default_rng(0).integers(60, 95, simulated.n_obs)
parts = {"first": simulated[:120].copy(), "second": simulated[120:].copy()}
adata = mb.pp.merge(parts)
print(adata.obs.value_counts(["cohort", "condition"], sort=False).to_string())

# %% [markdown]
# ## The search

# %%
contrast = {"case": "case", "control": "control", "covariates": ["cohort", "age"]}
options = {"cohorts": "cohort", "n_draws": 6, "max_iter": 2}
markers = mb.tl.select(adata, method="subset_svm", **contrast, **options)
print(
    markers.attrs["methbridge"]["fit"]["passed_filter"],
    "sites pass;",
    markers["selected"].sum(),
    "are chosen.",
)

# %% [markdown]
# The best hit rate rises with the size of the subset and then levels off. It is the best of many tries, so it
# is too good, and its distance from the mean shows by about how much.

# %%
mb.pl.hit_rates(markers)

# %% [markdown]
# ## An honest figure
#
# `train` repeats the filter and the whole search without each fold, and judges the result on that fold.

# %%
model = mb.tl.train(
    adata,
    **contrast,
    method=mb.select.SubsetSVM(**options),
    classifier=mb.classify.SVM(kernel="linear"),
    features="age",
    tissue="cohort",
    folds=3,
)
print(model)

# %% [markdown]
# The diagonal holds the right calls among those held-out samples.

# %%
mb.pl.confusion(model.held_out)
