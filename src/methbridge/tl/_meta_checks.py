"""The refusals of a meta-analysis: tables whose pooling would give false finds or cancel real ones.

Every function takes the studies aligned to the same sites, with NaN where one lacks a site.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.genome import UNKNOWN
from methbridge.tl._meta_studies import Studies, StudyResult, plain_contrast

_SMALL_STUDY = 30
_LEAST_SHARED, _LEAST_SHARED_POSITIONS = 0.01, 0.5
# The errors of M-values are at least 5.8 times those of betas.
_UNLIKE_ERRORS = 4
# Independent studies differ by less than this many standard errors at a quarter of the sites.
_CLOSE = 0.32
_STRONG_Z = 3


def check_studies(aligned: Studies, *, unfiltered: bool) -> None:
    known = pd.DataFrame({name: study.sites["effect"].notna() for name, study in aligned.items()})
    for name, study in aligned.items():
        others = known.drop(columns=name).any(axis=1)
        shared = (known[name] & others).sum() / min(known[name].sum(), others.sum())
        if shared < _LEAST_SHARED:
            raise InputError(
                f"Study {name!r} shares hardly any locus with the others. Check its ids and its genome build."
            )
        if not unfiltered:
            _refuse_filtered(name, study, lacks_sites=known[name][others].mean() < 0.9)
    _refuse_chance_overlap(aligned, known)
    for pair in combinations(aligned, 2):
        both = known[pair[0]] & known[pair[1]]
        first, second = (aligned[name].sites.loc[both, ["effect", "se_wald", "n"]] for name in pair)
        if both.sum() > 2:
            _refuse_copy(pair, first, second)
            _check_units(pair, first, second, is_stated=aligned[pair[0]].scale is not None)
            _refuse_opposites(pair, first, second, [aligned[name].contrast for name in pair])
    if small := [name for name, study in aligned.items() if study.sites["n"].max() < _SMALL_STUDY]:
        warn(
            f"With under {_SMALL_STUDY} samples, the errors of {listing(small)} are rough, and pooled "
            "p-values too small."
        )


def _z_scores(sites: pd.DataFrame) -> pd.Series:
    return sites["effect"] / sites["se_wald"]


def _refuse_filtered(name: str, study: StudyResult, *, lacks_sites: bool) -> None:
    """A whole table has p-values near 1, even if only a fifth of its sites are without an effect."""
    p_values = 2 * special.ndtr(-_z_scores(study.sites).dropna().abs())
    n_sites, largest = len(p_values), p_values.max()
    ends_early = n_sites >= 5 and largest < 0.6 and largest ** (n_sites / 5) < 1e-3
    crowds_at_the_end = (p_values > largest / 2).sum() >= max(0.05 * n_sites, 5)
    if ends_early and (lacks_sites or crowds_at_the_end):
        raise InputError(
            f"Study {name!r} seems to be cut to its best sites: all {n_sites:,} have p ≤ {largest:.2g}. "
            "Pooling such a table gives false finds, so use the whole one. If the sites were chosen before "
            "this study was run, pass unfiltered=True (--unfiltered)."
        )


def _refuse_chance_overlap(aligned: Studies, known: pd.DataFrame) -> None:
    """Two builds share a few positions, which are other sites."""
    for pair in combinations(aligned, 2):
        studies, (first, second) = [aligned[name] for name in pair], (known[name] for name in pair)
        if any(each.is_sequenced for each in studies) and any(each.genome == UNKNOWN for each in studies):
            shared = (first & second).sum() / min(first.sum(), second.sum())
            if shared < _LEAST_SHARED_POSITIONS:
                raise InputError(
                    f"Studies {listing(pair)} share only {shared:.0%} of their positions, as two genome "
                    "builds do by chance. If they are on one build, name it, as in genome='hg38' (--genome)."
                )


def _refuse_copy(pair: tuple[str, str], first: pd.DataFrame, second: pd.DataFrame) -> None:
    """A copy may be rounded, turned round, or on another scale."""
    for sign in (1, -1):
        gaps = (
            (first["effect"] - sign * second["effect"]) / np.hypot(first["se_wald"], second["se_wald"]),
            (_z_scores(first) - sign * _z_scores(second)) / np.sqrt(2),
        )
        n_close = max(int((gap.abs() < _CLOSE).sum()) for gap in gaps)
        is_close = n_close > 0.6 * len(first) and special.bdtrc(n_close - 1, len(first), 0.25) < 1e-6
        if is_close or np.allclose(first["effect"], sign * second["effect"], 1e-4, 0):
            raise InputError(
                f"Studies {listing(pair)} agree far more closely than independent samples can, so they are "
                "one study."
            )


def _check_units(
    pair: tuple[str, str], first: pd.DataFrame, second: pd.DataFrame, *, is_stated: bool
) -> None:
    ratio = (first["se_wald"] / second["se_wald"] * np.sqrt(first["n"] / second["n"]).fillna(1)).median()
    if (times := max(ratio, 1 / ratio)) > _UNLIKE_ERRORS:
        told = f"The standard errors of {listing(pair)} differ {times:.0f}-fold, beyond their known sizes."
        if not is_stated:
            raise InputError(
                f"{told} One may be on betas and the other on M-values. If they have one scale, name it, as "
                "in scale='m' (--scale)."
            )
        warn(f"{told} Check that the trait has the same unit in both.")


def _refuse_opposites(
    pair: tuple[str, str], first: pd.DataFrame, second: pd.DataFrame, contrasts: list[str | None]
) -> None:
    """Where the tables do not state the same direction, their strong sites must not contradict each other."""
    is_strong = (_z_scores(first).abs() > _STRONG_Z) & (_z_scores(second).abs() > _STRONG_Z)
    n_opposite = int((first["effect"] * second["effect"] < 0)[is_strong].sum())
    if n_opposite < max(0.9 * is_strong.sum(), 5):
        return
    told = f"{listing(pair)} have opposite signs at {n_opposite:,} of the {is_strong.sum():,} shared finds."
    if None in contrasts:
        name = pair[contrasts.index(None)]
        raise InputError(
            f"{told} State the direction of {name!r}, as in contrast={{{name!r}: 'normal vs tumor'}} "
            "(--contrast), and it is turned round if need be."
        )
    if len({plain_contrast(text or "") for text in contrasts}) > 1:
        raise InputError(f"{told} They tested {listing(contrasts)}; name the groups alike in both.")
    warn(f"{told} Check how each has coded what it tests.")
