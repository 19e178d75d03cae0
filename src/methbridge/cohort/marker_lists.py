"""The markers of "DNA Methylation Markers for Pan-Cancer Prediction by Deep Learning", Tables 1 and 2."""

MARKER_LISTS = {
    "pan_cancer_cpgs": (
        *("cg01397449", "cg04374393", "cg06575035", "cg07333191", "cg16389386", "cg16508627"),
        *("cg16926102", "cg17804348", "cg19710323", "cg22620090", "cg26642667", "cg26733975"),
    ),
    "pan_cancer_promoters": (
        *("ACVRL1", "AURKB", "GRASPOS", "MC3R", "OR10H2", "OTX2-AS1", "PCDHGA12", "PCDHGA5", "PCDHGA6"),
        *("PHC3", "RHOT2", "TOX2", "WT1"),
    ),
}
