"""The markers of "DNA Methylation Markers for Pan-Cancer Prediction by Deep Learning", Tables 1 and 2."""

import pandas as pd

from methbridge.cohort.sites import marked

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

SET_ASIDE = "set_aside"


def named_effects(table: pd.DataFrame) -> list[str]:
    """The contrasts, or a meta-analysis's studies, that have a column `effect[name]`."""
    return [name.removeprefix("effect[")[:-1] for name in table if name.startswith("effect[")]


def tells_the_samples(column: object) -> bool:
    """Whether it has a group's means or a pooled study's errors, which other samples would not give."""
    return str(column).startswith(("mean_beta", "se["))


def stated_contrast(table: pd.DataFrame) -> str | None:
    """What a table's one effect is of, such as `tumor vs normal`, if the table tells."""
    return stated(table, "contrast")


def effect_of(table: pd.DataFrame) -> str:
    """The contrast in words that can follow an effect's name: `tumor vs normal`, or `per unit of age`."""
    contrast = stated_contrast(table) or ""
    is_trait = contrast and contrast == stated(table, "variable")
    return f"per unit of {contrast}" if is_trait else contrast


def stated(table: pd.DataFrame, column: str) -> str | None:
    """The text that a column has in every row."""
    return next(map(str, table[column].iloc[:1].dropna()), None) if column in table else None


def eligible(markers: pd.DataFrame, column: str) -> pd.Series:
    """A column of a marker table, missing at the sites that cleaning has set aside."""
    if not (is_set_aside := marked(markers, SET_ASIDE)).any():
        return markers[column]
    # With the ids for an index, pandas would make Python strings of a whole genome's.
    return markers[column].reset_index(drop=True).mask(is_set_aside).set_axis(markers.index)
