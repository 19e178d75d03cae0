"""A column that names subjects under a heading of the lab's own, known by how alike its samples are."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.cohort.quality import measures_quality
from methbridge.matrix.blocks import MatrixView
from methbridge.study.cells import subject_ids
from methbridge.study.columns import how_to_name_subjects
from methbridge.study.design import Design
from methbridge.study.replicates import nearest_samples, sampled_sites

# Fewer or larger sets of alike samples are tissues, batches or slides, and so are values without a digit.
_FEWEST_SUBJECTS, _MOST_SAMPLES = 6, 6
# Of samples that share a value, the share whose nearest sample has it too.
_LEAST_SHARE = 0.7


def refuse_unnamed_subjects(
    sheet: pd.DataFrame, modelled: Collection[str], design: Design, matrix: MatrixView, ids: pd.Index
) -> None:
    """Repeated samples that count as unrelated people give false finds."""
    nearest, found = None, dict[str, float]()
    for name, column in sheet.items():
        if name in modelled or measures_quality(name) or column.nunique() < _FEWEST_SUBJECTS:
            continue
        codes, values = pd.factorize(subject_ids(column))
        if not all(any(map(str.isdigit, each)) for each in values):
            continue
        subjects = pd.Series(design.subjects).groupby(codes)
        is_split = (codes >= 0) & (subjects.transform("nunique").to_numpy() > 1)
        sizes = np.unique(codes[is_split], return_counts=True)[1]
        if len(sizes) < max(_FEWEST_SUBJECTS, design.n_classes + 1) or np.median(sizes) > _MOST_SAMPLES:
            continue
        if nearest is None:
            nearest = nearest_samples(matrix.take_sites(sampled_sites(len(sheet), ids)))
        is_own = (codes[nearest] == codes) & (design.subjects[nearest] != design.subjects)
        if (share := is_own[is_split].mean()) >= _LEAST_SHARE:
            # Of an id and a date of birth, the id is the finer.
            found[str(name)] = column.nunique() + share
    if found:
        name = max(found, key=found.__getitem__)
        raise InputError(
            f"Samples that share a value of {name!r} are most like each other, so it looks as if it names "
            f"subjects. {how_to_name_subjects(name)}"
        )
