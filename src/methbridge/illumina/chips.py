"""Where on which chip a sample lay."""

import re

import pandas as pd

from methbridge.cohort.names import find_column

SENTRIX = re.compile(r"(\d{8,})_(R\d\dC\d\d|[A-L])(?![A-Za-z\d])", re.IGNORECASE)


def chip_positions(obs: pd.DataFrame) -> pd.DataFrame:
    """`chip` and `position`, from the files' names or else from the sheet, or missing."""
    places = obs.index.to_series().astype(str).str.extract(SENTRIX).set_axis(["chip", "position"], axis=1)
    for name, columns in (
        ("chip", ("Sentrix_ID", "SentrixBarcode_A", "Slide")),
        ("position", ("Sentrix_Position", "SentrixPosition_A", "Array")),
    ):
        if column := find_column(obs.columns, *columns):
            stated = obs[column].astype(object).map(str, na_action="ignore")
            places[name] = places[name].where(places[name].notna(), stated)
    return places
