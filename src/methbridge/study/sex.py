"""The sex that the sheet states, against the one that the values show."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge.cohort.names import casefold, find_column
from methbridge.study.columns import as_levels

CANNOT_TELL = "cannot tell"
SPELLINGS = {
    "f": "female",
    "female": "female",
    "woman": "female",
    "women": "female",
    "xx": "female",
    "m": "male",
    "male": "male",
    "man": "male",
    "men": "male",
    "xy": "male",
}


_SEX_COLUMNS = ("sex", "gender", "sex_code", "sexF", "sexM", "is_male", "is_female")


def _as_stated(obs: pd.DataFrame) -> pd.Series:
    column = find_column(obs.columns, *_SEX_COLUMNS)
    return as_levels(obs[column]) if column else pd.Series(None, obs.index, dtype=object)


def stated_sex(obs: pd.DataFrame) -> pd.Series:
    """Missing where the sheet does not say, or only in a code such as 1 and 2."""
    return _as_stated(obs).map(SPELLINGS.get)


def _predicted_sex(obs: pd.DataFrame) -> pd.Series:
    """The column may be another program's, in its own spelling."""
    return as_levels(obs.get("predicted_sex", pd.Series(None, obs.index, dtype=object))).map(SPELLINGS.get)


def known_sexes(obs: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Indicators of the stated sex, in any code, and of the predicted one. And who has either."""
    texts, spelt = _as_stated(obs), stated_sex(obs)
    is_coded = spelt.isna().all() and texts.nunique() == 2
    sexes = pd.DataFrame({"stated": texts if is_coded else spelt, "predicted": _predicted_sex(obs)})
    indicators = pd.get_dummies(sexes.astype(object)).to_numpy(np.float64)
    return indicators, sexes.notna().any(axis=1).to_numpy()


def is_sex(column: object, labels: Collection[str]) -> bool:
    """Whether a study's variable is sex itself. Its values cannot tell, as groups may be all of one sex."""
    are_sexes = {SPELLINGS.get(label.casefold()) for label in labels} == {"female", "male"}
    return are_sexes or casefold(column) in map(casefold, (*_SEX_COLUMNS, "predicted_sex"))


def sex_mismatches(obs: pd.DataFrame) -> NDArray[np.bool_]:
    stated, predicted = stated_sex(obs), _predicted_sex(obs)
    return (stated.notna() & predicted.notna() & (stated != predicted)).to_numpy()
