# %% [markdown]
# # From tissue markers to a plasma call
#
# We have arrays of colon and lung tumours, and want to find their DNA in plasma. There it is about 1% of
# the reads. We first ask how little a small panel would find, and then estimate the tumour's share in
# patients' plasma from many sites.
#
# The cohorts are simulated, so we know the answer. 300 of 2,000 sites are silent in healthy DNA and gain
# methylation in tumours: 100 in both kinds, and 100 in each kind alone. A tumour has 70% of its kind's marks.

# %%
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

import methbridge as mb

rng, sites = np.random.default_rng(0), np.arange(2000)
levels = np.where(sites < 300, -4, rng.choice([-4, 2.5], len(sites)))
marks = {"colon": sites < 200, "lung": (sites < 100) | (sites // 100 == 2), "healthy": sites < 0}
var = pd.DataFrame({"chrom": "chr1", "pos": 1000 * (sites + 1)}, [f"site{number}" for number in sites])


def cohort(name, kinds, shares, depth=None):
    """Healthy DNA with a share of tumour, as an array's betas or as reads."""
    healthy = expit(levels + rng.normal(0, 0.3, (len(kinds), len(sites))))
    carried = np.array([marks[kind] for kind in kinds]) & (rng.random(healthy.shape) < 0.7)
    betas = healthy + np.reshape(shares, (-1, 1)) * carried * (0.8 - healthy)
    obs = pd.DataFrame({"condition": kinds, "truth": shares}, [f"{name}{row}" for row in range(len(kinds))])
    if depth is None:
        return AnnData(betas, obs=obs, var=var)
    reads = 1 + rng.poisson(depth, betas.shape)
    return AnnData(rng.binomial(reads, betas) / reads, obs=obs, var=var, layers={"coverage": reads})


tissue = cohort("tissue", ["colon", "healthy"] * 30, [1, 0] * 30)
tumors = cohort("tumor", ["colon", "lung"] * 15, 1.0)
healthy = cohort("healthy", ["healthy"] * 40, 0.0, depth=100)

# %% [markdown]
# ## How little would a panel find?
#
# `assay_markers` chooses a few windows that part colon tumours from normal tissue. `detection_limit` then
# mixes reads of other colon tumours into reads of healthy plasma. This is a simulation, and a real test will
# do worse. The cut-offs from tissue, in grey, miss much of what cut-offs set for plasma find.

# %%
windows = mb.tl.assay_markers(tissue, case="colon", control="healthy")
colon = tumors[tumors.obs["condition"] == "colon"]
panel_rates = mb.tl.detection_limit(tumors=colon, controls=healthy, depth=100, model=windows, sensitivity=0.9)
mb.pl.detection_limit(panel_rates)

# %% [markdown]
# Without a `model`, the test is the fraction estimator, which adds up the evidence of all sites. At the same
# depth it finds far less tumour.

# %%
rates = mb.tl.detection_limit(tumors=tumors, controls=healthy, depth=100, sensitivity=0.9, n_mixtures=100)
print(f"The panel's limit is {panel_rates['limit'][0]:.1%}, and the estimator's {rates['limit'][0]:.1%}.")
mb.pl.detection_limit(rates)

# %% [markdown]
# ## The patients' plasma
#
# The tumours are arrays and the plasmas are sequenced. The controls are healthy plasmas, measured as the
# patients' were, since they set the threshold. `origin` is given only where one kind clearly leads.

# %%
kinds = ["healthy"] * 3 + ["colon", "lung"] * 4
plasma = cohort("patient", kinds, [0, 0, 0, 0.001, 0.003, 0.01, 0.01, 0.03, 0.05, 0.1, 0.2], depth=100)
fractions = mb.tl.tumor_fraction(plasma, tumors=tumors, controls=healthy)
print(plasma.obs.join(fractions[["fraction", "low", "high", "detected", "origin"]]).round(4).to_string())

# %% [markdown]
# A negative result does not rule tumour out: the sample may hold as much as the upper end of its interval.

# %%
mb.pl.tumor_fraction(fractions)
