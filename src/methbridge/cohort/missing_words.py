"""The words by which a sample sheet says that it has no value."""

import pandas as pd

# "none", "-" and "nd" are left out, as they are real answers: no treatment, ER-negative, not diabetic.
MISSING_WORDS = frozenset(
    {
        *("", ".", "?", "--", "---", "'--", "na", "n/a", "n.a.", "n.a", "n.d.", "nan", "null"),
        *("<na>", "#n/a", "#na", "#null!", "#value!", "#div/0!", "#ref!", "#num!", "_missing"),
        *("missing", "unknown", "unk", "not known", "no data", "unavailable", "unspecified"),
        *("not available", "not applicable", "not reported", "not recorded", "not specified", "not stated"),
        *("not evaluated", "not assessed", "not determined", "not measured", "not tested", "not done"),
        *("not collected", "not provided", "not allowed to collect", "restricted access"),
        *("don't know", "do not know", "prefer not to answer", "prefer not to say"),
        *("[discrepancy]", "[pending]", "[completed]"),
    }
)


def is_missing_word(values: pd.Series) -> pd.Series:
    """Which cells are text that means "no value", in any letter case and with or without brackets."""
    words = [value for value in values.dropna().unique() if isinstance(value, str) and _is_missing(value)]
    return values.isin(words).astype(bool)


def _is_missing(text: str) -> bool:
    text = " ".join(text.casefold().split())
    return text in MISSING_WORDS or text.strip("[]() ").replace("_", " ") in MISSING_WORDS
