# %% [markdown]
# # A first marker list from a beta table
#
# A lab usually has three files: betas with one row a site, a sample sheet, and an annotation. We write a
# simulated cohort in that form, so that this page runs anywhere.

# %%
import tempfile
from pathlib import Path

import methbridge as mb

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
simulated = mb.datasets.confounded_cohort(n_pairs=30, n_unpaired=60, effect=0.7)
simulated.to_df().T.to_csv(folder / "betas.tsv.gz", sep="\t", index_label="probe_id")
simulated.obs.to_csv(folder / "samples.csv", index_label="sample")
simulated.var.to_csv(folder / "sites.csv", index_label="probe_id")

# %% [markdown]
# The sheet and the annotation are joined by id. For a real cohort only the first line changes, to
# `adata = mb.read(mb.io.fetch("TCGA-LUAD"), annotation="450k")`, whose labels are `tumor` and `normal`.

# %%
adata = mb.read(folder / "betas.tsv.gz", samples=folder / "samples.csv", annotation=folder / "sites.csv")
markers = mb.tl.select(adata, case="case", control="control")
print(markers.iloc[:10, :9].round(3).to_string())

# %% [markdown]
# In the volcano plot, look at the grey points high up. They differ strongly between the groups, yet the
# default selector, `clusters`, passed them over: they stand alone, or they do not differ within pairs.

# %%
mb.pl.volcano(markers)

# %% [markdown]
# A credible marker has neighbours that shift the same way, and lines of one slope between paired samples.

# %%
mb.pl.locus(adata, markers)

# %% [markdown]
# The simulation knows what each site is. A site-wise test fills much of its list with sites that follow an
# exposure, which is commoner among the unpaired cases.

# %%
site_wise = mb.tl.select(adata, method="moderated_t", case="case", control="control")
for name, table in {"clusters": markers, "moderated_t": site_wise}.items():
    print(name, simulated.var["kind"][table.index[:100]].value_counts().to_dict())

# %% [markdown]
# The report has these plots and more, on one page that a colleague can read without Python.

# %%
report = mb.report.write_discovery(adata, markers, folder / "result")
print(sorted(path.name for path in report.parent.iterdir()))
