# %% [markdown]
# # A clock and a risk score
#
# `train` predicts numbers and survival in the same way as classes. We use a simulated blood cohort in
# which 40 sites change with age, and keep a quarter of its people aside as a new cohort.

# %%
import numpy as np

import methbridge as mb

cohort = mb.datasets.blood_cohort()
is_new = np.arange(cohort.n_obs) % 4 == 0
clock = mb.tl.train(cohort[~is_new], target="age")
print(clock)
mb.pl.predicted(clock.held_out, name="age")

# %% [markdown]
# The model has chosen its own number of sites. This plot shows what a smaller panel would cost.

# %%
mb.pl.panel_size(clock)

# %% [markdown]
# ## New samples
#
# Each age comes with a 95% interval, and `coverage` is the share of true ages that lie within theirs. We turn
# one array into noise, and the model makes no call for it.

# %%
new = cohort[is_new].copy()
new.X[0] = np.random.default_rng(0).random(new.n_vars)
ages = mb.tl.predict(new, model=clock)
print(ages[["prediction", "low", "high", "reason"]].head(3))
print(mb.tl.evaluate(ages, truth=new.obs["age"])[["samples", "mae", "coverage"]])

# %% [markdown]
# ## Survival
#
# Here we let the risk of death depend on age alone. A risk score then finds the sites of age, and its
# held-out groups differ clearly.

# %%
years = np.random.default_rng(0).exponential(8 * np.exp((55 - cohort.obs["age"]) / 12))
cohort.obs["years"], cohort.obs["died"] = years.clip(max=10), years < 10
risk = mb.tl.train(cohort, survival=("years", "died"))
print(risk.verdict)
mb.pl.kaplan_meier(risk.held_out)

# %% [markdown]
# But a doctor already knows the age. Give the clinical columns as covariates, and the model says what the
# markers add to them, which here is nothing.

# %%
print(mb.tl.train(cohort, survival=("years", "died"), covariates="age").verdict)
