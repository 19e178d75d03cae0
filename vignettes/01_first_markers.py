# %% [markdown]
# # A first marker list from a beta table
#
# Most studies start from three files: a table of betas with one row for each site, a sample sheet, and an
# annotation. We write a simulated cohort in that form, so that this page runs anywhere. It has 20 subjects
# with both a case and a control sample, and 80 subjects with one sample each.

# %%
import tempfile
from pathlib import Path

import pandas as pd

import methbridge as mb

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
simulated = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=80, effect=0.6)
simulated.to_df().T.to_csv(folder / "betas.tsv", sep="\t", index_label="probe_id")
simulated.obs.to_csv(folder / "samples.csv", index_label="sample")
simulated.var.to_csv(folder / "sites.csv", index_label="probe_id")

# %% [markdown]
# ## Ranking the sites
#
# `mb.read` joins the three files by their ids, and `select` ranks every site with the default method,
# `clusters`. In the table, `delta_beta` is the cases' mean beta minus the controls', and a site is selected
# if its `q_value` is at most 0.05.
#
# To try a real cohort, read `mb.io.fetch("TCGA-LUAD")` with `annotation="450k"`. Its labels are `tumor` and
# `normal`.

# %%
adata = mb.read(folder / "betas.tsv", samples=folder / "samples.csv", annotation=folder / "sites.csv")
markers = mb.tl.select(adata, case="case", control="control")
print(markers[["gene", "delta_beta", "q_value", "selected", "verdict"]].head().to_string())

# %% [markdown]
# In the volcano plot, each point is a site, and the selected ones are coloured. Points further from the
# middle have a larger difference, and higher points have stronger evidence. The grey points that lie far out
# but low differ between the groups, yet not within pairs. We come back to them below.

# %%
mb.pl.volcano(markers)

# %% [markdown]
# ## Looking at a marker
#
# The locus plot shows every sample at each site within 5,000 bp of the best one, with the groups' smoothed
# means. The marker is credible, because its neighbours in the shaded region shift in the same direction. On
# the right is the best site alone, where grey lines join the two samples of a subject.

# %%
mb.pl.locus(adata, markers)

# %% [markdown]
# Neighbours that differ together form a region, which has its own effect and false discovery rate.

# %%
regions = mb.tl.regions(adata, case="case", control="control")
print(regions[["gene", "n_sites", "delta_beta", "q_value"]].head(3).to_string())

# %% [markdown]
# ## What the verdicts mean
#
# The simulation knows what each site really is. A `marker` lies in a run of sites that follow the disease,
# an `isolated` site follows the disease alone, and a `null` site follows nothing. A `subject_specific` site
# follows an exposure such as smoking, which is more common among the unpaired cases.
#
# The table counts each kind of site by its verdict. Sites with the verdict `run` or `isolated` are selected.
# Nearly all sites that follow the exposure are recognised as `confounded`, because they do not differ within
# pairs.

# %%
print(pd.crosstab(markers["verdict"], simulated.var["kind"]).to_string())

# %% [markdown]
# A test of each site alone finds about as many true markers here, but it also selects most of the sites that
# follow the exposure.

# %%
site_wise = mb.tl.select(adata, method="moderated_t", case="case", control="control")
for name, table in {"clusters": markers, "moderated_t": site_wise}.items():
    print(name, simulated.var["kind"][table["selected"]].value_counts().to_dict())

# %% [markdown]
# ## The report
#
# The [result folder](../results.md) has the tables, and a report in which a colleague can search the markers
# and see their loci without Python.

# %%
report = mb.report.write_discovery(adata, markers, folder / "result", regions=regions)
print(sorted(path.name for path in report.parent.iterdir()))
