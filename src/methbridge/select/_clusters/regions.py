"""From the peaks of the scan to regions, each with an effect, an interval and a false discovery rate."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge.cohort.sites import positions
from methbridge.select._clusters.neighbours import Neighbours
from methbridge.select._clusters.priors import PRIORS
from methbridge.select._clusters.site_tests import SiteTests
from methbridge.select._clusters.sketch import PERMUTATIONS, UNIT
from methbridge.select._clusters.windows import LENGTHS, Peaks
from methbridge.select._regions import region_table
from methbridge.stats.p_values import interval_factors, two_sided_p
from methbridge.study.study import Study

_NOMINAL_Z = 1.96
# A normal tail falls by a factor of e in 0.25 at z = 4.
_TAIL_PEAKS, _STEEPEST_TAIL = 20, 0.25


def supported(peaks: Peaks, z: Array) -> Peaks:
    """The peaks in which two sites or more have p < 0.05 in its direction. One strong site is no region."""
    rising, falling = (np.cumsum(np.append(False, sign * z > _NOMINAL_Z), dtype=np.int32) for sign in (1, -1))
    counts = np.where(peaks.z > 0, *(each[peaks.stop] - each[peaks.start] for each in (rising, falling)))
    return peaks.take(counts >= 2)


def peak_q_values(peaks: Peaks, null: Array, least_site_q: float) -> Array:
    """For each peak, the least ratio of the regions that chance gives to those seen, at any lower z."""
    order, null = np.argsort(-np.abs(peaks.z)), np.sort(np.append(null, PRIORS.least_region_z))
    z = np.abs(peaks.z[order])
    # Past the permutations' strongest peak, their count falls as the exponential tail of the strongest does.
    tail = null[-_TAIL_PEAKS:]
    beyond = np.exp(-(z - null[-1]).clip(0) / max(tail.mean() - tail[0], _STEEPEST_TAIL))
    by_chance = (len(null) - np.searchsorted(null, z) + beyond) / PERMUTATIONS
    seen = np.maximum(np.cumsum(~peaks.extends[order]), 1)
    q_values = np.empty(len(order))
    q_values[order] = np.minimum.accumulate((by_chance / seen)[::-1])[::-1]
    return q_values.clip(PRIORS.first_find_margin * q_values.min(initial=least_site_q), 1)


def number_regions(signs: NDArray[np.int8], in_peak: NDArray[np.bool_], neighbours: Neighbours) -> Index:
    """A number from 0 up for each stretch of neighbours of one sign that holds a peak, and -1 elsewhere."""
    stretch = np.cumsum(~neighbours.joined | (signs != np.roll(signs, 1)), dtype=np.int32)
    held = np.unique(stretch[in_peak])
    numbers = np.full(stretch.max(initial=0) + 1, -1, np.int32)
    numbers[held] = np.arange(len(held))
    return numbers[stretch]


def joined_into_blocks(
    numbers: Index, signs: NDArray[np.int8], study: Study, neighbours: Neighbours
) -> Index:
    """One number for each long run of regions of one sign, and for the sites between them.

    A region of the other sign that lies in such a block stays a region of its own.
    """
    inside = np.flatnonzero(numbers >= 0)
    first = inside[np.diff(numbers[inside], prepend=-1) > 0]
    last = inside[np.diff(numbers[inside], append=len(numbers)) > 0]
    firsts, lasts = (study.sites[["chrom", "pos"]].iloc[neighbours.columns[each]] for each in (first, last))
    starts, ends, joined = positions(firsts), positions(lasts), numbers.copy()
    chromosomes, longest = firsts["chrom"].cat.codes.to_numpy(), PRIORS.longest_block_gap * neighbours.max_gap
    for own in (np.flatnonzero(signs[first] == sign) for sign in (1, -1)):
        gaps, lengths = starts[own[1:]] - ends[own[:-1]], ends[own] - starts[own]
        is_near = (np.diff(chromosomes[own]) == 0) & (chromosomes[own[1:]] >= 0)
        costs = np.where(is_near & (gaps <= longest), gaps / PRIORS.block_gap_share, 1e10)
        before, after = _net_lengths(lengths, costs), _net_lengths(lengths[::-1], costs[::-1])[::-1]
        for at in np.flatnonzero(costs <= np.minimum(before[:-1], after[1:])):
            left, right = own[at], own[at + 1]
            stretch = joined[last[left] + 1 : last[right] + 1]
            stretch[(stretch < 0) | (stretch == right)] = joined[last[left]]
    return renumbered(joined)


def _net_lengths(lengths: Array, costs: Array) -> Array:
    """For each region, the most that a run of regions which ends with it covers, less its gaps' costs."""
    totals = np.cumsum(lengths - np.append(0, costs)[: len(lengths)])
    return totals - np.minimum.accumulate(totals - lengths)


def renumbered(numbers: Index) -> Index:
    """From 0 up without holes, and -1 where it is now."""
    is_used = np.bincount(numbers[numbers >= 0]) > 0
    return np.append(np.cumsum(is_used) - 1, -1).astype(np.int32)[numbers]


def described_regions(
    study: Study, tests: SiteTests, neighbours: Neighbours, numbers: Index, peak_q: Array, window_df: Array
) -> pd.DataFrame:
    """A row a region. Its rate is that of its strongest peak, and at least its p-value."""
    columns, adjusted = neighbours.columns[numbers >= 0], study.adjusted_for(tests.factors.scores)
    table = region_table(
        adjusted, columns, numbers[numbers >= 0], fdr=peak_q[columns], score=np.zeros(len(columns))
    )
    table = table.join(_mean_effects(tests, neighbours, numbers, window_df).set_axis(table.index))
    if study.coverage is not None:
        table["delta_beta"] = table["effect"]
    q_values = np.maximum(table["fdr"], table["p_value"])
    return table.assign(fdr=q_values, q_value=q_values)


def _mean_effects(tests: SiteTests, neighbours: Neighbours, numbers: Index, window_df: Array) -> pd.DataFrame:
    """The mean of each region's effects, each weighted by its inverse error as in the scan.

    Its error allows for the correlation of the sites.
    """
    inside = np.flatnonzero(numbers >= 0)
    inside = inside[tests.adjusted["se"][neighbours.columns[inside]] > 0]
    columns, numbers, size = neighbours.columns[inside], numbers[inside], numbers.max(initial=-1) + 1
    t, se, df = (tests.adjusted[name][columns] for name in ("t", "se", "df"))
    members = sparse.csr_array(
        (np.ones(len(inside), np.float32), (numbers, np.arange(len(inside)))), (size, len(inside))
    )
    counts, total = np.bincount(numbers, minlength=size), np.bincount(numbers, 1 / se, size)
    variances = np.square(members @ tests.sketches[columns].astype(np.float32) / UNIT, dtype=np.float64).sum(
        axis=1
    )
    # Opposed residuals, which few samples show by chance, must not shrink the error below independence.
    se = np.sqrt(np.maximum(variances, counts)) / total
    effect, df = np.bincount(numbers, t, size) / total, np.bincount(numbers, df, size) / counts
    # A count model knows much of a site's variance in advance, but not what neighbours share.
    df = np.minimum(df, np.interp(counts, LENGTHS, window_df))
    reach = interval_factors(df) * se
    p_values = two_sided_p(effect / se, df) if len(df) else df
    return pd.DataFrame(
        {"effect": effect, "se": se, "ci_low": effect - reach, "ci_high": effect + reach, "p_value": p_values}
    )
