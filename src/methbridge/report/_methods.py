"""A paragraph on the methods of a run, with their sources, that a paper can start from."""

from collections.abc import Collection, Mapping
from typing import Any

# What each method is, the R package behind it if any, and its source.
_METHODS = {
    "clusters": (
        "methbridge's model of runs of neighbouring sites that differ with the condition",
        None,
        None,
    ),
    "cdreg": ("causality-driven deep regularisation, solved to convergence", None, "cdreg"),
    "sgl": ("the sparse group lasso over genes", None, "sgl"),
    "ttest": ("a t-test of each site", None, None),
    "moderated_t": ("a moderated t-test of each site", None, "smyth"),
    "stability_lasso": ("stability selection with the binomial lasso", None, "stability"),
    "rf_elimination": ("backward elimination with random forests", None, "varselrf"),
    "consensus": ("the sites that the stability lasso and the forests both select", None, "pan_cancer"),
    "subset_svm": ("a search over random subsets, judged by an SVM", None, "alzheimer"),
    "r.limma": ("a moderated t-test of each site", "limma", "limma"),
    "r.lasso": ("the lasso", "glmnet", "glmnet"),
    "r.enet": ("the elastic net", "glmnet", "glmnet"),
    "r.sgl": ("the sparse group lasso over genes", "SGL", "sgl"),
    "r.pclogit": ("logistic regression with a network penalty", "pclogit", "pclogit"),
    "r.dmpfinder": ("dmpFinder", "minfi", "minfi"),
    "r.champ_dmp": ("champ.DMP", "ChAMP", "champ"),
    "r.dmrcate": ("kernel-smoothed regions", "DMRcate", "dmrcate"),
    "r.varselrf": ("backward elimination with random forests", "varSelRF", "varselrf"),
}
_SOURCES = {
    "cdreg": "Causality-driven candidate identification for reliable DNA methylation biomarker discovery "
    "(CDReg).",
    "sgl": "Simon et al. 2013. A sparse-group lasso. J Comput Graph Stat 22:231.",
    "stability": "Meinshausen and Bühlmann 2010. Stability selection. J R Stat Soc B 72:417.",
    "pan_cancer": "DNA methylation markers for pan-cancer prediction by deep learning.",
    "alzheimer": "Alzheimer identification through DNA methylation and artificial intelligence techniques.",
    "smyth": "Smyth 2004. Linear models and empirical Bayes methods. Stat Appl Genet Mol Biol 3:3.",
    "limma": "Ritchie et al. 2015. limma powers differential expression analyses. Nucleic Acids Res 43:e47.",
    "glmnet": "Friedman et al. 2010. Regularization paths for generalized linear models. J Stat Softw 33:1.",
    "pclogit": "Sun and Wang 2012. Penalized logistic regression for DNA methylation data. Bioinformatics "
    "28:1368.",
    "minfi": "Aryee et al. 2014. Minfi. Bioinformatics 30:1363.",
    "champ": "Tian et al. 2017. ChAMP: updated methylation analysis pipeline. Bioinformatics 33:3982.",
    "dmrcate": "Peters et al. 2015. De novo identification of differentially methylated regions. "
    "Epigenetics Chromatin 8:6.",
    "varselrf": "Díaz-Uriarte and Alvarez de Andrés 2006. Gene selection using random forest. BMC "
    "Bioinformatics 7:3.",
    "noob": "Triche et al. 2013. Low-level processing of Infinium BeadArrays. Nucleic Acids Res 41:e90.",
    "bmiq": "Teschendorff et al. 2013. A beta-mixture quantile normalization method. Bioinformatics 29:189.",
    "combat": "Johnson et al. 2007. Adjusting batch effects using empirical Bayes methods. Biostatistics "
    "8:118.",
    "em": "Bø et al. 2004. LSimpute. Nucleic Acids Res 32:e34.",
    "bh": "Benjamini and Hochberg 1995. Controlling the false discovery rate. J R Stat Soc B 57:289.",
    "nadeau": "Nadeau and Bengio 2003. Inference for the generalization error. Mach Learn 52:239.",
}
_STEP_WORDS = {"normalize": "normalised", "impute": "imputed", "correct_batch": "corrected for batches"}


def methods_paragraph(
    run: Mapping[str, Any], methods: Collection[str], *, held_out: bool
) -> tuple[str, list[str]]:
    """The text, and the sources that its numbers in brackets refer to."""
    cited: dict[str, int] = {}

    def cite(key: str | None) -> str:
        return f" [{cited.setdefault(str(key), len(cited) + 1)}]" if key in _SOURCES else ""

    def described(method: str) -> str:
        words, package, source = _METHODS.get(method, ("supplied by the user", None, None))
        version = f"; R package {package} {run['versions'].get(package, '')}".rstrip() if package else ""
        return f"{method} ({words}{version}){cite(source)}"

    samples, done = run["samples"], [step for step in run["steps"] if step["step"] in _STEP_WORDS]
    paired = f", of which {samples['pairs']:,} gave both" if samples["pairs"] else ""
    sentences = [
        f"We analysed {samples['cases']:,} {run['case']} and {samples['controls']:,} {run['control']} "
        f"samples from {samples['subjects']:,} subjects{paired}, with methbridge "
        f"{run['versions']['methbridge']}.",
        *(
            f"Betas were {_STEP_WORDS[step['step']]} with "
            f"{step['method']}{cite(step['method'].replace('_', '.').rpartition('.')[2])}."
            for step in done
        ),
        f"Sites were ranked by {', '.join(map(described, methods))}"
        + (f", adjusted for {', '.join(run['covariates'])}." if run["covariates"] else "."),
        f"Site-wise p-values were adjusted for the false discovery rate{cite('bh')}.",
    ]
    if held_out:
        sentences.append(
            f"Panels of top sites were judged by {run['design']}. Selection, imputation and scaling used "
            "only the training samples, and standard errors allow for the overlap between "
            f"splits{cite('nadeau')}."
        )
    return " ".join(sentences), [_SOURCES[key] for key in cited]
