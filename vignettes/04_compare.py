# %% [markdown]
# # All baselines side by side
#
# `compare` gives every method the same training samples, and judges its top sites on the same held-out ones.
#
# For a real cohort the line becomes `adata = mb.read(mb.io.fetch("TCGA-LUAD"), annotation="450k")`. On a
# whole array, add `prefilter=2000` for the slow methods.

# %%
from sklearn.feature_selection import SelectKBest

import methbridge as mb

adata = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=120, effect=0.4)[:, :400].copy()

# %% [markdown]
# ## Your own method
#
# A method is a name, a scikit-learn selector, or a function that gives each site a score. The function sees
# the training samples only.


# %%
def mean_difference(X, y):
    return (X[y == 1].mean() - X[y == 0].mean()).abs()


native = ["clusters", "cdreg", "sgl", "moderated_t", "ttest"]
in_r = ["r.limma", "r.lasso", "r.enet", "r.sgl", "r.pclogit", "r.dmpfinder", "r.champ_dmp", "r.dmrcate"]
methods = {name: name for name in native + in_r} | {"mine": mean_difference, "anova": SelectKBest()}
result = mb.tl.compare(adata, methods=methods, case="case", control="control", top_k=10, folds=3, repeats=1)

# %% [markdown]
# A method whose R package is not installed is shown as such, and the others finish. `truth_auprc` exists only
# because the cohort is simulated.

# %%
print(result.summary[["status", "auroc", "stability", "truth_auprc"]].round(2).to_string(max_colwidth=50))

# %% [markdown]
# ## Reading the result
#
# Where the intervals overlap widely, the cohort does not tell the methods apart. Three folds keep this page
# quick; the default is two rounds of five.

# %%
mb.pl.held_out(result)

# %% [markdown]
# A curve that flattens early means that a small panel is enough.

# %%
mb.pl.panel_size(result)

# %% [markdown]
# Each bar counts the sites that exactly the methods marked below it have in their top ten. Sites that many
# methods share are the safest to follow up.

# %%
mb.pl.upset(result)

# %% [markdown]
# Folds share training samples, so trust `p_corrected` and not `p_plain`.

# %%
tests = result.tests.query("classifier == 'svm' and metric == 'auroc' and method == 'clusters'")
print(tests[["against", "difference", "p_corrected", "p_plain"]].round(3).to_string(index=False))
