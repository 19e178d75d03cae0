"""An outcome belongs to a subject, so of a subject's tissues only one kind may stand for it."""

import re
from collections.abc import Collection, Iterator

import pandas as pd
from scipy import special

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.quality import measures_quality
from methbridge.study.columns import as_levels

_BARCODE = r"(?i)^(TCGA[-._]\w\w[-._]\w{4})[-._](\d\d)"
_NORMAL = re.compile(
    r"(?<![a-z])normal(?![ _-]?like)|^adjacent( tissue)?$|^(non|para|peri)[ _-]?(tumou?r|cancer|malignant)"
)
_NAME_ENDING = r"(?i)[\W_\d](t|n|tumou?r|normal)\d?$"
_TUMOR = re.compile(r"tumou?r|cancer|carcinoma|malignant|primary|metasta")
_MOST_KINDS, _FEWEST_SUBJECTS = 5, 3


def other_tissues(obs: pd.DataFrame, outcome: pd.DataFrame, subjects: pd.Series) -> pd.Series:
    """Where there are tumours, the reason to leave out each sample that is not a subject's own tumour."""
    reasons, events = pd.Series(None, obs.index, object), outcome.iloc[:, 1]
    ids, texts = obs.index.to_series().astype(str), obs.select_dtypes(exclude=["number", "bool"])
    by_name = ids.str.extract(_NAME_ENDING)[0].str[0].str.lower().map({"t": "tumor", "n": "normal"})
    for column in (by_name, *(each for name, each in texts.items() if name != events.name)):
        levels = as_levels(column)
        names = levels.dropna().unique()
        is_normal = levels.isin([name for name in names if _NORMAL.search(name)])
        is_tumor = levels.isin([name for name in names if _TUMOR.search(name)]) & ~is_normal
        # Where "normal" subjects all have one outcome, the word is a diagnosis or a cause of death.
        is_paired = subjects[is_normal].dropna().isin(subjects[is_tumor]).any()
        are_tissues = is_paired or events[is_normal].nunique() > 1
        if are_tissues and events[is_tumor].count():
            reasons[is_normal] = "normal tissue"
    patient, kind = (part for _, part in ids.str.extract(_BARCODE).items())
    if (is_tumor := kind.astype(float) < 10).any():
        has_primary = patient.isin(patient[kind == "01"])
        reasons[is_tumor & has_primary & (kind != "01")] = "not the primary tumour"
        reasons[kind.notna() & ~is_tumor] = "normal tissue"
    return reasons


def require_one_kind(
    obs: pd.DataFrame, outcome: pd.DataFrame, subjects: pd.Series, modelled: Collection[str]
) -> None:
    """Refuse samples with one subject and outcome that a column outside the model tells apart."""
    if subjects.isna().all():
        subjects = _subjects_by_outcome(obs, outcome)
    repeats = subjects.notna() & pd.concat([subjects, outcome], axis=1, ignore_index=True).duplicated(
        keep=False
    )
    if subjects[repeats].nunique() < _FEWEST_SUBJECTS:
        return
    separating = {
        name: levels
        for name, levels in _kinds(obs)
        if (levels[repeats].groupby(subjects[repeats]).nunique() > 1).mean() > 0.9
    }
    if separating and not set(separating) & set(modelled):
        name, levels = next(iter(separating.items()))
        raise InputError(
            f"An outcome belongs to a subject, but {subjects[repeats].nunique():,} subjects have samples "
            f"that differ in {name!r} ({listing(levels.dropna().unique())}). Keep one kind of sample, or "
            f"add {name!r} to the formula if all kinds are to predict the outcome."
        )


def _kinds(obs: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    for name, column in obs.items():
        if not measures_quality(name) and (levels := as_levels(column)).nunique() <= _MOST_KINDS:
            yield name, levels


def _subjects_by_outcome(obs: pd.DataFrame, outcome: pd.DataFrame) -> pd.Series:
    """Without ids, a kind of sample gives itself away if each of its outcomes is also another sample's."""
    codes = outcome.groupby(list(outcome)).ngroup()
    for _, levels in _kinds(obs):
        for level in levels.dropna().unique():
            own, others = codes[levels == level].drop_duplicates(), codes[levels != level]
            twins, chance = (
                own[own.isin(others)],
                (others.duplicated(keep=False).sum() + 1) / (len(others) + 1),
            )
            if len(twins) > 0.9 * len(own) and special.bdtrc(len(twins) - 1, len(own), chance) < 1e-6:
                return codes.where(codes.isin(twins))
    return pd.Series(None, obs.index, object)
