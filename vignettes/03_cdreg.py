# %% [markdown]
# # CDReg: pairs and neighbours
#
# CDReg is a sparse regression with two added terms. One holds back sites that their neighbours do not follow.
# The other favours sites that differ between the two samples of one subject.
#
# In this cohort an exposure, such as smoking, is commoner among the unpaired cases. For a real cohort with
# pairs, the line becomes `adata = mb.read(mb.io.fetch("TCGA-LUAD"), annotation="450k")`.

# %%
import pandas as pd
from sklearn.metrics import average_precision_score

import methbridge as mb

adata = mb.datasets.confounded_cohort()
print(adata.var["kind"].value_counts().to_string())

# %% [markdown]
# ## What each term does
#
# The simulation knows what each site is, so we can count what gets into each top 50. Without the pairs, sites
# that follow the exposure (`subject_specific`) crowd in. Without the neighbours, isolated sites do.

# %%
ablations = {
    "CDReg": {"method": "cdreg"},
    "no neighbours": {"method": "cdreg", "lambda_s": 0},
    "no pairs": {"method": "cdreg", "lambda_c": 0},
}
tables = {
    name: mb.tl.select(adata, case="case", control="control", **options)
    for name, options in ablations.items()
}
kinds = {name: adata.var["kind"][table.index[:50]].value_counts() for name, table in tables.items()}
print(pd.DataFrame(kinds).to_string())

# %% [markdown]
# Here is the best marker among its neighbours. Grey lines join a subject's samples. The black bars, which are
# the group means, shift one way at every site.

# %%
mb.pl.locus(adata, tables["CDReg"], max_sites=3)

# %% [markdown]
# And here is a site that follows the exposure, in the paired samples alone. Over the whole cohort it differs
# strongly, yet within pairs the means are level.

# %%
unpaired = tables["no pairs"].index
site = unpaired[adata.var["kind"][unpaired] == "subject_specific"][0]
mb.pl.locus(adata[adata.obs["subject"].duplicated(keep=False)], tables["no pairs"], site=site, max_sites=3)

# %% [markdown]
# ## The embedding
#
# Each paired sample is a point on a circle. The contrastive term pulls a subject's case and control apart, so
# the two colours should overlap less after it has acted.

# %%
result = mb.tl.discover(adata, method="cdreg", case="case", control="control", folds=0)
mb.pl.embeddings(result)

# %% [markdown]
# ## The paper's simulation
#
# The area under the precision-recall curve says how early the true markers come. The paper reports 0.26 for
# this setting. One cohort is a noisy measure; the manual's benchmarks average ten.

# %%
paper = mb.datasets.cdreg_simulation(2)
for name, options in {**ablations, "published weights": {"method": "cdreg", "preset": "simulation"}}.items():
    table = mb.tl.select(paper, case="case", control="control", **options)
    print(f"{name}: {average_precision_score(paper.var['truth'][table.index], table['score']):.2f}")
