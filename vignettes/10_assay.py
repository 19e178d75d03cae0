# %% [markdown]
# # From markers to a PCR assay
#
# We want a test that finds tumour DNA in plasma. Its targets must be methylated in tumours, and unmethylated
# both in normal tissue and in blood cells, which shed most of the DNA in plasma.
#
# The cohorts are simulated, so we know the answer. Four runs of sites gain methylation in tumours. Two of
# them are unmethylated in all other samples, and each marks a different subtype. The third marks every
# tumour, but is partly methylated in normal tissue. The fourth is unmethylated in normal tissue, but
# methylated in blood.

# %%
import numpy as np
from scipy.special import expit

import methbridge as mb

rng, cohort = np.random.default_rng(0), mb.datasets.blood_cohort(210)[:, :3000].copy()
condition = np.array(["normal", "tumor"] * 90 + ["blood"] * 30)
subtype, purity = rng.random(210), rng.uniform(0.3, 0.8, 210) * (condition == "tumor")
# For each run, the tumours that carry it, and its level without a tumour on the logit scale.
runs = {
    "subtype A": (subtype < 0.65, -3.5),
    "subtype B": (subtype > 0.55, -3.5),
    "methylated in tissue": (True, -0.7),
    "methylated in blood": (True, np.where(condition == "blood", 0, -3.5)),
}
for number, (carriers, level) in enumerate(runs.values()):
    healthy = expit(level + rng.normal(0, 0.3, (8, 210)))
    cohort.X[:, 8 * number : 8 * number + 8] = (healthy + purity * carriers * (0.9 - healthy)).T
cohort.obs["condition"] = condition
cohort.var["gene"] = [*np.repeat(list(runs), 8), *[None] * 2968]
tissue, new, blood = cohort[:80].copy(), cohort[80:180].copy(), cohort[180:].copy()

# %% [markdown]
# ## The best windows
#
# Each row is a window of at most 150 bp. Its sensitivity is corrected for the luck of choosing
# it. The column `gene` holds the names that we gave the runs, and only the two subtypes' runs reach the
# top.

# %%
windows = mb.tl.assay_markers(tissue, case="tumor", control="normal", background=blood)
columns = ["gene", "n_sites", "control_level", "background_level", "cutoff", "sensitivity", "sensitivity_low"]
print(windows[columns].head(8).round(2).to_string())

# %% [markdown]
# Each point of the plot is a sample. On the left is the window as a whole, with its cut-off as a dashed
# line. The tumours under the line are of the other subtype. On the right are the single sites in and around
# the window.

# %%
mb.pl.assay(tissue, windows, background=blood)

# %% [markdown]
# ## A panel
#
# The best three windows lie in one run, so they all miss the same tumours. The panel instead adds the window
# that detects the most of those missed. In the plot, each column is a sample, and a coloured cell is a
# positive result. Together, the two windows detect every tumour and no normal sample.

# %%
panel = windows.dropna(subset="panel").sort_values("panel")
print(panel[["gene", "rank", "panel_cutoff", "panel_sensitivity", "panel_specificity"]].round(2).to_string())
mb.pl.assay_panel(tissue, windows)

# %% [markdown]
# ## New samples
#
# `window_betas` reads the windows from any cohort. A sample is positive if any window of the panel is over
# its cut-off. The output is the share of positive samples in each group.

# %%
is_positive = (mb.tl.window_betas(new, windows=panel) > panel["panel_cutoff"]).any(axis=1)
print(is_positive.groupby(new.obs["condition"]).mean())

# %% [markdown]
# A classifier can weigh the windows in place of this rule. Its cross-validation chooses them anew in each
# fold.

# %%
model = mb.tl.train(
    tissue, case="tumor", control="normal", method="assay", background=blood, classifier="logistic"
)
print(model)
print(mb.tl.predict(new, model=model).head(4).round(2))
