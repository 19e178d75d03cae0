"""The sources that several methods, or the reports themselves, cite."""

CHAMP = "Tian et al. 2017. ChAMP: updated methylation analysis pipeline. Bioinformatics 33:3982."
MINFI = "Aryee et al. 2014. Minfi. Bioinformatics 30:1363."
GLMNET = "Friedman et al. 2010. Regularization paths for generalized linear models. J Stat Softw 33:1."
SGL = "Simon et al. 2013. A sparse-group lasso. J Comput Graph Stat 22:231."
VARSELRF = (
    "Díaz-Uriarte and Alvarez de Andrés 2006. Gene selection using random forest. BMC Bioinformatics 7:3."
)
PAN_CANCER = "DNA methylation markers for pan-cancer prediction by deep learning."
NOOB = "Triche et al. 2013. Low-level processing of Infinium BeadArrays. Nucleic Acids Res 41:e90."
BMIQ = "Teschendorff et al. 2013. A beta-mixture quantile normalization method. Bioinformatics 29:189."
COMBAT = "Johnson et al. 2007. Adjusting batch effects using empirical Bayes methods. Biostatistics 8:118."
FDR = "Benjamini and Hochberg 1995. Controlling the false discovery rate. J R Stat Soc B 57:289."
CORRECTED_VARIANCE = "Nadeau and Bengio 2003. Inference for the generalization error. Mach Learn 52:239."
OVERLAP_WEIGHTS = (
    "Li et al. 2018. Balancing covariates via propensity score weighting. J Am Stat Assoc 113:390."
)
POOBAH = (
    "Zhou et al. 2018. SeSAMe: reducing artifactual detection of DNA methylation. Nucleic Acids Res 46:e123."
)
PROBE_MASKS = (
    "Chen et al. 2013. Discovery of cross-reactive probes and polymorphic CpGs. Epigenetics 8:203.",
    "McCartney et al. 2016. Polymorphic and off-target probe binding sites on EPIC. Genomics Data 9:22.",
    "Zhou et al. 2017. Characterization of Infinium methylation probes. Nucleic Acids Res 45:e22.",
    "Peters et al. 2024. Characterisation of the EPIC v2.0 BeadChip. BMC Genomics 25:251.",
)
CATE = "Wang et al. 2017. Confounder adjustment in multiple hypothesis testing. Ann Stat 45:1863."
BACON = "van Iterson et al. 2017. Controlling bias and inflation in association studies. Genome Biol 18:19."
