"""Clinical tables that give a patient several rows, one for each treatment, diagnosis or visit."""

import pandas as pd

from methbridge._runtime.errors import count, listing
from methbridge.cohort.names import casefold
from methbridge.io._samples.tcga import barcode_levels
from methbridge.io._summary import leave_out
from methbridge.study.columns import names_subjects

# The GDC's names, with or without the name of their table in front.
_CASE_IDS, _IS_PRIMARY = ("submitterid", "casessubmitterid", "casescaseid"), "diagnosisisprimarydisease"


def names_patients(heading: str, cells: list[str]) -> bool:
    is_so_headed = names_subjects(heading) or casefold(heading) in _CASE_IDS
    return is_so_headed or all(len(barcode_levels(cell)) == 1 for cell in cells)


def one_row_each(table: pd.DataFrame, patients: pd.Series, where: str) -> pd.DataFrame:
    """`table`, with what is known of each of the `patients` in all of their rows, and other rows blank.

    A column in which a patient's rows disagree is dropped. To blank only those patients would bias a study,
    since they are the ones who were treated again or seen longer.
    """
    telling = table[patients.notna()]
    # The GDC also lists a patient's earlier and later cancers.
    for name in (name for name in table if casefold(name).endswith(_IS_PRIMARY)):
        is_primary = telling[name].astype(str).str.casefold() == "true"
        telling = telling[is_primary | ~is_primary.groupby(patients).transform("any")]
    grouped = telling.groupby(patients)
    disputed = table.columns[(grouped.nunique() > 1).any()]
    n_repeated = int((patients.value_counts() > 1).sum())
    if len(disputed):
        leave_out(
            f"{where} has several rows for {count(n_repeated, 'patient')}, which count as one. Left out, as "
            f"they differ among a patient's rows: columns {listing(disputed, 12)}."
        )
    return grouped.first().reindex(patients).set_axis(table.index).drop(columns=disputed)
