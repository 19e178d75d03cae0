"""The refusals of a meta-analysis: tables whose pooling would give false finds or cancel real ones.

Every function takes the studies aligned to the same sites, with NaN where one lacks a site.
"""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.genome import UNKNOWN
from methbridge.cohort.marker_lists import tells_the_samples
from methbridge.matrix.blocks import evenly_spaced
from methbridge.tl._meta_studies import Studies, plain_contrast

_SMALL_STUDY = 30
_LEAST_SHARED, _LEAST_SHARED_POSITIONS = 0.01, 0.5
# The errors of M-values are at least 5.8 times those of betas.
_UNLIKE_ERRORS = 4
# Independent studies differ by less than this many standard errors at a quarter of the sites.
_CLOSE = 0.32
_STRONG_Z, _FEWEST_EQUAL = 3, 20
# Every pair of studies is compared, and so many sites give a share to within 2%.
_COMPARED_SITES = 4000


class _Sites(NamedTuple):
    """A study's figures, with the errors of the Wald test."""

    effect: Array
    se: Array
    n: Array

    @property
    def z(self) -> Array:
        return self.effect / self.se

    def take(self, sites: Index) -> "_Sites":
        return _Sites(*(each[sites] for each in self))


def check_studies(aligned: Studies, *, unfiltered: bool) -> None:
    sites = {
        name: _Sites(*(study.sites[column].to_numpy(np.float64) for column in ("effect", "se_wald", "n")))
        for name, study in aligned.items()
    }
    known = {name: ~np.isnan(each.effect) for name, each in sites.items()}
    n_studies = sum(known.values())
    for name, own in known.items():
        others = n_studies > own
        if _overlap(own, others) < _LEAST_SHARED:
            raise InputError(
                f"Study {name!r} shares hardly any locus with the others. Check its ids and its genome build."
            )
        if not unfiltered:
            _refuse_filtered(name, sites[name].z[own], lacks_sites=own[others].mean() < 0.9)
    for pair in combinations(aligned, 2):
        _refuse_chance_overlap(pair, aligned, _overlap(known[pair[0]], known[pair[1]]))
    signs = {name: np.sign(each.effect) * (np.abs(each.z) > _STRONG_Z) for name, each in sites.items()}
    for pair in combinations(aligned, 2):
        if len(shared := np.flatnonzero(known[pair[0]] & known[pair[1]])) > 2:
            shared = evenly_spaced(shared, _COMPARED_SITES)
            first, second = (sites[name].take(shared) for name in pair)
            _refuse_copy(pair, first, second)
            _refuse_shared_samples(pair, *(aligned[name].sites.iloc[shared] for name in pair))
            _check_units(pair, first, second, is_stated=aligned[pair[0]].scale is not None)
            _refuse_opposites(
                pair, signs[pair[0]] * signs[pair[1]], [aligned[name].contrast for name in pair]
            )
    if small := [name for name, study in aligned.items() if study.sites["n"].max() < _SMALL_STUDY]:
        warn(
            f"With under {_SMALL_STUDY} samples, the errors of {listing(small)} are rough, and pooled "
            "p-values too small."
        )


def _overlap(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    return np.count_nonzero(first & second) / min(np.count_nonzero(first), np.count_nonzero(second))


def _refuse_filtered(name: str, z: Array, *, lacks_sites: bool) -> None:
    """A whole table has p-values near 1, even if only a fifth of its sites are without an effect."""
    p_values = 2 * special.ndtr(-np.abs(z))
    n_sites, largest = len(p_values), p_values.max()
    ends_early = n_sites >= 5 and largest < 0.6 and largest ** (n_sites / 5) < 1e-3
    crowds_at_the_end = (p_values > largest / 2).sum() >= max(0.05 * n_sites, 5)
    if ends_early and (lacks_sites or crowds_at_the_end):
        raise InputError(
            f"Study {name!r} seems to be cut to its best sites: all {n_sites:,} have p ≤ {largest:.2g}. "
            "Pooling such a table gives false finds, so use the whole one. If the sites were chosen before "
            "this study was run, pass unfiltered=True (--unfiltered)."
        )


def _refuse_chance_overlap(pair: tuple[str, str], aligned: Studies, shared: float) -> None:
    """Two builds share a few positions, which are other sites."""
    studies = [aligned[name] for name in pair]
    is_open = any(each.is_sequenced for each in studies) and any(each.genome == UNKNOWN for each in studies)
    if is_open and shared < _LEAST_SHARED_POSITIONS:
        raise InputError(
            f"Studies {listing(pair)} share only {shared:.0%} of their positions, as two genome builds do by "
            "chance. If they are on one build, name it, as in genome='hg38' (--genome)."
        )


def _refuse_copy(pair: tuple[str, str], first: _Sites, second: _Sites) -> None:
    """A copy may be rounded, turned round, or on another scale."""
    n_sites = len(first.effect)
    for sign in (1, -1):
        gaps = (
            (first.effect - sign * second.effect) / np.hypot(first.se, second.se),
            (first.z - sign * second.z) / np.sqrt(2),
        )
        n_close = max(np.count_nonzero(np.abs(gap) < _CLOSE) for gap in gaps)
        is_close = n_close > 0.6 * n_sites and special.bdtrc(n_close - 1, n_sites, 0.25) < 1e-6
        if is_close or np.allclose(first.effect, sign * second.effect, 1e-4, 0):
            raise InputError(
                f"Studies {listing(pair)} agree far more closely than independent samples can, so they are "
                "one study."
            )


def _refuse_shared_samples(pair: tuple[str, str], first: pd.DataFrame, second: pd.DataFrame) -> None:
    """Two models of one cohort or of its controls, or a pooled result beside one of its own studies."""
    for names in product(*(["se", *filter(tells_the_samples, each)] for each in (first, second))):
        values, others = first[names[0]], second[names[1]]
        n_equal = values[np.isclose(values, others, 1e-4, 0)].nunique()
        if names != ("se", "se") and n_equal > max(0.8 * values[others.notna()].nunique(), _FEWEST_EQUAL):
            raise InputError(
                f"Studies {listing(pair)} share samples, which would count twice: {names[0]!r} of the first "
                f"equals {names[1]!r} of the second."
            )


def _check_units(pair: tuple[str, str], first: _Sites, second: _Sites, *, is_stated: bool) -> None:
    ratio = np.median(first.se / second.se * np.nan_to_num(np.sqrt(first.n / second.n), nan=1))
    if (times := max(ratio, 1 / ratio)) > _UNLIKE_ERRORS:
        told = f"The standard errors of {listing(pair)} differ {times:.0f}-fold, beyond their known sizes."
        if not is_stated:
            raise InputError(
                f"{told} One may be on betas and the other on M-values. If they have one scale, name it, as "
                "in scale='m' (--scale)."
            )
        warn(f"{told} Check that the trait has the same unit in both.")


def _refuse_opposites(pair: tuple[str, str], signs: Array, contrasts: list[str | None]) -> None:
    """`signs` is 1 at the strong sites where the studies agree, and -1 at those where they do not."""
    n_opposite, n_strong = np.count_nonzero(signs < 0), np.count_nonzero(np.abs(signs) > 0)
    if n_opposite < max(0.9 * n_strong, 5):
        return
    told = f"{listing(pair)} have opposite signs at {n_opposite:,} of the {n_strong:,} shared finds."
    if None in contrasts:
        name = pair[contrasts.index(None)]
        raise InputError(
            f"{told} State the direction of {name!r}, as in contrast={{{name!r}: 'normal vs tumor'}} "
            "(--contrast), and it is turned round if need be."
        )
    if len({plain_contrast(text or "") for text in contrasts}) > 1:
        raise InputError(f"{told} They tested {listing(contrasts)}; name the groups alike in both.")
    warn(f"{told} Check how each has coded what it tests.")
