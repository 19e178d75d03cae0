"""The sex that the sheet states, against the one that the values show."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge.cohort.names import find_column
from methbridge.study.columns import as_text

CANNOT_TELL = "cannot tell"
SPELLINGS = {
    "f": "female",
    "female": "female",
    "woman": "female",
    "m": "male",
    "male": "male",
    "man": "male",
}


def stated_sex(obs: pd.DataFrame) -> pd.Series:
    """Missing where the sheet does not say, or only in a code such as 1 and 2."""
    column = find_column(obs.columns, "sex", "gender")
    texts = as_text(obs[column]) if column else pd.Series(None, obs.index, dtype=object)
    return texts.map(lambda text: SPELLINGS.get(str(text).lower()))


def sex_mismatches(obs: pd.DataFrame) -> NDArray[np.bool_]:
    stated, predicted = stated_sex(obs), obs["predicted_sex"].astype(object)
    return (stated.notna() & (predicted != CANNOT_TELL) & (stated != predicted)).to_numpy()
