"""The annotation of regions, from that of their sites."""

import pandas as pd

from methbridge._runtime.arrays import Index


def joined_names(annotations: pd.Series, numbers: Index) -> pd.Series:
    """By region, each name that any of its sites has, as in `A;B`."""
    listed = pd.DataFrame({"number": numbers, "names": annotations.array}).dropna().drop_duplicates()
    names = dict[int, dict[str, None]]()
    for number, text in zip(listed["number"], listed["names"], strict=True):
        names.setdefault(number, {}).update(dict.fromkeys(str(text).split(";")))
    return pd.Series({number: ";".join(each) for number, each in names.items()}, dtype=object)
