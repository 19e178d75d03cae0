"""The steps of Bioconductor's cross-package workflow (Maksimovic et al. 2016), from Python and in plain R."""

from dataclasses import replace

import numpy as np
import pandas as pd
from helpers import assert_close, rscript, write_idats

import methbridge as mb

ANNOTATION = "IlluminaHumanMethylation450kanno.ilmn12.hg19"
PLAIN = """
suppressMessages({{library(minfi); library(limma); library(DMRcate); library(missMethyl)}})
rg <- subsetByLoci(read.metharray(file.path("{folder}", rownames(targets))), rownames(kept))
detected <- detectionP(rg)
ratios <- preprocessQuantile(rg)
ratios <- ratios[rowSums(detected[rownames(ratios), ] >= 0.01) == 0, ]
ratios <- ratios[!seqnames(ratios) %in% c("chrX", "chrY"), ]
m <- getM(dropLociWithSnps(ratios))
design <- model.matrix(~ 0 + cell + subject, targets)
contrasts <- makeContrasts(cellb - cella, levels = design)
top <- topTable(eBayes(contrasts.fit(lmFit(m, design), contrasts)), number = Inf)
regions <- dmrcate(cpg.annotate("array", m, what = "M", arraytype = "450K", analysis.type = "differential",
    design = design, contrasts = TRUE, cont.matrix = contrasts, coef = colnames(contrasts)), C = 2)
variable <- topVar(varFit(m, model.matrix(~ cell, targets), coef = 1:2), 2, nrow(m))
result <- rbind(data.frame(t = top$t, variability = variable[rownames(top), "t"], row.names = rownames(top)),
                data.frame(t = regions@no.cpgs, variability = NA, row.names = regions@coord))
"""


def write_arrays(folder, annotation, targets):
    """Drawn intensities at the 450k's addresses. In cell type b, the first sites of chr21 are methylated."""
    sites, controls, rng = annotation.sites, annotation.controls, np.random.default_rng(0)
    addresses = pd.Index(
        np.union1d(sites[["address_a", "address_b"]].stack().astype(int), controls["address"])
    )
    spare = np.arange(622_399 - len(addresses)) + addresses.max() + 1
    usual = pd.DataFrame(rng.lognormal(8, 0.5, (len(addresses), 2)), addresses)
    usual.loc[controls.query("type == 'NEGATIVE'")["address"]] /= 20
    markers = sites.query("chrom == 'chr21' and design == 'II'").sort_values("pos")["address_a"][:200]
    on_y = sites.query("chrom == 'chrY'")[["address_a", "address_b"]].stack()
    for name, (cell, subject) in targets.iterrows():
        means = usual * rng.lognormal(0, 0.15, usual.shape)
        means.loc[markers, 0] *= 3 if cell == "b" else 1
        means.loc[on_y] *= 0.02 if subject == "s0" else 1
        channels = np.pad(means.to_numpy().clip(1, 65535), ((0, len(spare)), (0, 0)), constant_values=100)
        write_idats(folder / name, np.append(addresses, spare), *channels.T)


def test_each_step_has_rs_numbers(needs, tmp_path):
    needs("minfi", "DMRcate", "missMethyl", ANNOTATION)
    annotation = mb.io.read_annotation(ANNOTATION)
    targets = pd.DataFrame(
        {"cell": list("ababab"), "subject": [f"s{n // 2}" for n in range(6)]},
        [f"200_R0{n + 1}C01" for n in range(6)],
    )
    write_arrays(tmp_path, annotation, targets)
    sites = annotation.sites.query("chrom in ('chr21', 'chr22', 'chrY') or (chrom == 'chrX' and pos < 2e7)")
    expected = rscript(PLAIN.format(folder=tmp_path), targets=targets, kept=sites[["design"]])
    at_sites = expected[expected["variability"].notna()]
    in_regions = expected["t"].drop(at_sites.index)

    adata = mb.read(
        tmp_path,
        samples=targets,
        annotation=replace(annotation, sites=sites),
        engine="r.minfi",
        normalize="raw",
    )
    mb.pp.detection_p(adata, "r.minfi")
    detected = (adata.layers["detection_p"] < 0.01).all(axis=0)
    mb.pp.normalize(adata, "r.quantile")
    adata = adata[:, detected & ~adata.var["chrom"].isin(["chrX", "chrY"])]
    adata = mb.r.call("minfi::dropLociWithSnps", mb.r.as_class(adata, "GenomicRatioSet"))
    assert set(adata.var_names) == set(at_sites.index)

    study = {"condition": "cell", "case": "b", "control": "a", "join_replicates": False, "clean": False}
    close = {"rtol": 1e-4, "atol": 1e-4}
    assert_close(mb.tl.select(adata, method="r.limma", **study)["t"], at_sites["t"], **close)
    regions = mb.tl.regions(adata, method="r.dmrcate", C=2, **study)
    assert regions.set_index("coord")["no.cpgs"].to_dict() == in_regions.to_dict() != {}
    variable = mb.tl.select(adata, method="r.diffvar", subject=None, **study)
    assert_close(variable["t"], at_sites["variability"], **close)

    m = mb.r.eval("getM(x)", x=mb.r.as_class(adata, "GenomicRatioSet"))
    design = mb.r.call("stats::model.matrix", mb.r.Formula("~ 0 + cell + subject"), data=adata.obs)
    contrasts = mb.r.call("limma::makeContrasts", contrasts="cellb - cella", levels=design)
    fit = mb.r.call("limma::contrasts.fit", mb.r.call("limma::lmFit", m, design), contrasts)
    top = mb.r.eval("limma::topTable(limma::eBayes(fit), number = Inf)", fit=fit)
    assert_close(top["t"], at_sites["t"], **close)
    options = {"contrasts": True, "cont.matrix": contrasts, "coef": "cellb - cella", "arraytype": "450K"}
    annotated = mb.r.call("DMRcate::cpg.annotate", "array", m, what="M", design=design, **options)
    assert set(mb.r.call("DMRcate::dmrcate", annotated, C=2)["coord"]) == set(in_regions.index)
    assert mb.r.eval("limma::plotMDS(m, labels = cell)", m=m, cell=adata.obs["cell"]).png
