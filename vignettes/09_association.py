# %% [markdown]
# # An association study in blood
#
# We look for sites that change with age in whole blood. The cohort is simulated, so that we know the answer.
# Its samples are mixtures of blood cells whose shares shift with age, half of them are from a batch that the
# sheet does not record, and five runs of sites really do change.

# %%

import methbridge as mb

cohort = mb.datasets.blood_cohort()
print(cohort.obs.head(3))

# %% [markdown]
# ## The trait alone
#
# In the QQ plot, sites without an effect follow the diagonal. Here nearly all of them leave it, so something
# other than age is at work.


# %%
def judge(markers):
    selected = cohort.var["truth"][markers.index[markers["selected"]]]
    inflation = markers.attrs["methbridge"]["inflation"]["lambda"]
    print(f"λ = {inflation:.2f}; {selected.sum()} true and {(~selected).sum()} false sites")


plain = mb.tl.ewas(cohort, "~ age + sex", test="age")
judge(plain)
mb.pl.qq(plain)

# %% [markdown]
# ## Cell fractions and surrogates
#
# The cell fractions join the sheet, and the star in the formula takes them all. Surrogates stand in for the
# batch.

# %%
mb.pp.cell_fractions(cohort, reference="blood")
model = "~ age + sex + `fraction_*`"
judge(mb.tl.ewas(cohort, model, test="age"))
markers = mb.tl.ewas(cohort, model, test="age", surrogates="auto")
judge(markers)
print(markers[["effect", "ci_low", "ci_high", "delta_beta", "q_value"]].head(3))
mb.pl.qq(markers)

# %% [markdown]
# The effect is the change in M-value for each year, and `delta_beta` is that in beta. A slope that a few
# samples make would be less credible than this one.

# %%
mb.pl.locus(cohort, markers)

# %% [markdown]
# ## Regions

# %%
regions = mb.tl.regions(cohort, model, test="age", surrogates="auto", method="clusters")
print(regions[["n_sites", "delta_beta", "fdr"]])

# %% [markdown]
# ## A meta-analysis
#
# Each half of the cohort stands for a study. In the forest plot, the studies' intervals should overlap, and
# I², the share of their disagreement that chance does not explain, should be low.

# %%
halves = {"first": cohort[::2], "second": cohort[1::2]}
pooled = mb.tl.meta_analyze(
    {name: mb.tl.ewas(half, model, test="age", surrogates="auto") for name, half in halves.items()}
)
judge(pooled)
mb.pl.forest(pooled)
