# %% [markdown]
# # A pan-cancer panel
#
# We choose a small panel, train a network on it, see what it goes by, and apply it to new samples. Models are
# for research, and are no diagnostic device.
#
# For real tumours, `cohort` becomes
# `mb.pp.merge({name: mb.read(mb.io.fetch(name)) for name in ("TCGA-LUAD", "TCGA-COAD")}, key="tissue")`.

# %%
import tempfile
from pathlib import Path

import numpy as np

import methbridge as mb

cohort = mb.datasets.confounded_cohort(n_pairs=0, n_unpaired=400, effect=0.6)[:, :600].copy()
rng = np.random.default_rng(0)
cohort.obs["tissue"] = rng.choice(["lung", "colon", "breast"], cohort.n_obs)
is_new = rng.random(cohort.n_obs) < 0.25
known, new = cohort[~is_new].copy(), cohort[is_new].copy()

# %% [markdown]
# ## The panel and its network
#
# `consensus` keeps the sites that both a repeated lasso and a random forest choose. The paper's 1,000 rounds
# and 5,000 trees are the defaults; fewer keep this page quick. The figures are from cross-validation in which
# the panel, too, was chosen without the fold.

# %%
selector = mb.select.Consensus(n_rounds=12, n_trees=300, n_trees_later=100, n_screened=100)
model = mb.tl.train(
    known, case="case", control="control", method=selector, tissue="tissue", specificity=0.9, folds=3
)
print(model)

# %% [markdown]
# A tissue whose curve lies well below the others is one where the panel should not be trusted.

# %%
mb.pl.roc(model.held_out, by=model.held_out["tissue"])

# %% [markdown]
# ## What the network goes by
#
# Each point is a sample. A site far from zero moves its probability much, and a site whose points all lie
# near zero could be left out of the assay.

# %%
mb.pl.shap(mb.tl.explain(known[:80], model=model, n_orders=20))

# %% [markdown]
# ## A new cohort
#
# The saved model finds its markers by locus, so the columns may come in any order, or from another array.

# %%
scratch = tempfile.TemporaryDirectory()
path = model.save(Path(scratch.name, "model.npz"))
predictions = mb.tl.predict(new[:, ::-1], model=path)
figures = mb.tl.evaluate(predictions, truth=new.obs["condition"])
print(figures[["samples", "auroc", "sensitivity", "specificity"]].round(2).to_string())

# %% [markdown]
# Points near the diagonal mean that a stated probability comes true about that often.

# %%
mb.pl.calibration(predictions, truth=new.obs["condition"])
