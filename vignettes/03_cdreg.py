# %% [markdown]
# # CDReg: pairs and neighbours
#
# [CDReg](../cdreg.md) {cite:p}`tang2025` is a sparse regression with two added terms. The spatial term
# penalises a site whose neighbours do not share its difference. The contrastive term favours sites that
# differ between the two samples of one subject.
#
# The simulated cohort has true markers that lie in runs, and two kinds of misleading sites. An `isolated`
# site differs while its neighbours do not. A `subject_specific` site follows an exposure such as smoking,
# which is more common among the unpaired cases.
#
# To try a real cohort with pairs, read `mb.io.fetch("TCGA-LUAD")` with `annotation="450k"`.

# %%
import pandas as pd
from sklearn.metrics import average_precision_score

import methbridge as mb

adata = mb.datasets.confounded_cohort()
print(adata.var["kind"].value_counts().to_string())

# %% [markdown]
# ## What each term does
#
# We fit CDReg whole and then without each term, and count the kinds of sites in each top 50. Without the
# spatial term, isolated sites enter the list. Without the contrastive term, the sites that follow the
# exposure do.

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
# The plot shows CDReg's best site and two neighbours, with a line through each group's means. The difference
# is small, but it has the same direction at all three sites. On the right, grey lines join a subject's
# samples at the best site.

# %%
mb.pl.locus(adata, tables["CDReg"], max_sites=3)

# %% [markdown]
# The next plot shows a site that follows the exposure, in the paired samples only. Its title gives the
# difference in the whole cohort, which is larger than that of the true marker above. Yet the group means are
# level here, because both samples of a subject share the exposure.

# %%
unpaired = tables["no pairs"].index
site = unpaired[adata.var["kind"][unpaired] == "subject_specific"][0]
mb.pl.locus(adata[adata.obs["subject"].duplicated(keep=False)], tables["no pairs"], site=site, max_sites=3)

# %% [markdown]
# ## The embedding
#
# CDReg projects each paired sample to two dimensions, and the contrastive term pushes a subject's case and
# control apart. Before it acts, on the left, the two colours are mixed. Afterwards they lie at opposite
# ends. These are the training samples, so the separation says nothing about accuracy on new ones.

# %%
result = mb.tl.discover(adata, method="cdreg", case="case", control="control", folds=0)
mb.pl.embeddings(result)

# %% [markdown]
# ## The paper's simulation
#
# The area under the precision-recall curve is higher when the true markers rank earlier. In the paper's
# simulation, the two samples of a pair share nothing, so the contrastive term brings no gain. One cohort
# gives only a rough figure. The [benchmarks](../benchmarks.md) average ten, and show the published figures
# beside them.

# %%
paper = mb.datasets.cdreg_simulation(2)
for name, options in {**ablations, "published weights": {"method": "cdreg", "preset": "simulation"}}.items():
    table = mb.tl.select(paper, case="case", control="control", **options)
    print(f"{name}: {average_precision_score(paper.var['truth'][table.index], table['score']):.2f}")
