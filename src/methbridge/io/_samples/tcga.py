"""What a TCGA barcode says: the patient, and whether the sample is a tumour."""

import re
from itertools import accumulate

import pandas as pd

BARCODE = re.compile(
    r"TCGA[-._](\w\w)[-._](\w{4})[-._](\d\d)(?:[A-Z](?:[-._]\d\d[A-Z][-._]\w{4}[-._]\d\d)?)?"
)
_CONDITIONS = {"0": "tumor", "1": "normal"}
_PARTS = re.compile(
    r"TCGA[-._](\w\w[-._]\w{4})(?:([-._]\d\d)(?:([A-Z])([-._]\d\d[A-Z])?([-._]\w{4}[-._]\d\d)?)?)?"
)


def barcode_levels(text: str) -> list[str]:
    """The patient, the sample, the vial, the portion and the aliquot, as far as a barcode goes."""
    parts = _PARTS.fullmatch(text.upper())
    return list(accumulate(re.sub("[._]", "-", part) for part in parts.groups() if part)) if parts else []


def from_barcodes(obs: pd.DataFrame) -> pd.DataFrame:
    """`subject`, `condition` and `sample_type`, from the sample ids or else from a column of barcodes."""
    for texts in (
        obs.index,
        *(values for _, values in obs.select_dtypes(exclude=["number", "bool"]).items()),
    ):
        found = [BARCODE.fullmatch(str(text).upper()) for text in texts]
        if any(found):
            rows = [
                (f"TCGA-{each[1]}-{each[2]}", _CONDITIONS.get(each[3][0], "other"), each[3])
                if each
                else (None,) * 3
                for each in found
            ]
            return pd.DataFrame(rows, obs.index, ["subject", "condition", "sample_type"]).astype("category")
    return obs[[]]
