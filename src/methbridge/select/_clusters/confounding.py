"""Differences that show between subjects but not within them, as those of a subject's exposure do."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from methbridge.select._clusters.neighbours import Neighbours
from methbridge.select._clusters.priors import PRIORS
from methbridge.select._clusters.site_tests import SiteTests
from methbridge.select._clusters.windows import scan_windows, t_to_z

_ITERATIONS = 30


def contradicted_by_pairs(
    tests: SiteTests, neighbours: Neighbours, significant: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Judges each window that differs between subjects, and each `significant` site outside them.

    The share of these that is confounded is learnt from the cohort. So where the pairs bear out nearly all,
    it takes overwhelming evidence to call one confounded.
    """
    if tests.within is None:
        return np.zeros(len(significant), bool)
    shares = tests.within["share"].clip(0.01, 0.9)
    of_within, of_between = np.sqrt([shares, 1 - shares])
    whole, within = (t_to_z(each["t"], each["df"]) for each in (tests.plain, tests.within))
    between = (whole - of_within * within) / of_between
    peaks = scan_windows(between, tests, neighbours, permute=False).peaks
    units = neighbours.scatter(peaks.by_site(len(neighbours)), -1)
    single = np.flatnonzero(significant & (units < 0) & ~np.isnan(between))
    units[single] = len(peaks.z) + np.arange(len(single))

    # A window's score within subjects stands to that between them as the sums of its sites' scores do.
    unit_between, known = np.append(peaks.z, between[single]), (units >= 0) & ~np.isnan(between)
    sums = [np.bincount(units[known], each[known], len(unit_between)) for each in (within, between)]
    unit_within = np.divide(unit_between * sums[0], sums[1], out=unit_between.copy(), where=sums[1] != 0)
    sizes = np.bincount(units[known], minlength=len(unit_between)).clip(1)
    share = np.bincount(units[known], shares[known], len(unit_between)) / sizes
    of_within, of_between = np.sqrt([share, 1 - share])
    # The log likelihood ratio of an effect between subjects alone to one effect in both comparisons.
    evidence = (unit_between**2 - (of_within * unit_within + of_between * unit_between) ** 2) / 2
    share = 0.1
    for _ in range(_ITERATIONS):
        chances = expit(logit(share) + evidence)
        share = (chances.sum() + 0.1) / (len(chances) + 2)
    return np.append((chances > 0.5) & (evidence > np.log(PRIORS.confounding_ratio)), False)[units] & known
