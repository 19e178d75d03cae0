"""From the peaks of the scan to regions, each with an effect, an interval and a false discovery rate."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from methbridge._runtime.arrays import Array, Index
from methbridge.select._clusters.neighbours import Neighbours
from methbridge.select._clusters.priors import PRIORS
from methbridge.select._clusters.site_tests import SiteTests
from methbridge.select._clusters.sketch import PERMUTATIONS, UNIT
from methbridge.select._clusters.windows import Peaks
from methbridge.select._regions import region_table
from methbridge.stats.p_values import interval_factors, two_sided_p
from methbridge.study.study import Study

_NOMINAL_Z = 1.96
# A normal tail falls by a factor of e in 0.25 at z = 4.
_TAIL_PEAKS, _STEEPEST_TAIL = 20, 0.25


def supported(peaks: Peaks, z: Array) -> Peaks:
    """The peaks in which two sites or more have p < 0.05 in its direction. One strong site is no region."""
    rising, falling = (np.append(0, np.cumsum(sign * z > _NOMINAL_Z)) for sign in (1, -1))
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
    stretch = np.cumsum(~neighbours.joined | (signs != np.roll(signs, 1)))
    held = np.unique(stretch[in_peak])
    numbers = np.full(len(stretch) + 1, -1)
    numbers[held] = np.arange(len(held))
    return numbers[stretch]


def described_regions(
    study: Study, tests: SiteTests, neighbours: Neighbours, numbers: Index, peak_q: Array, score: Array
) -> pd.DataFrame:
    """The table of regions in genome order. Each has the rate of its strongest peak."""
    columns, adjusted = neighbours.columns[numbers >= 0], study.adjusted_for(tests.factors.scores)
    by_site = {"fdr": peak_q[columns], "score": np.nan_to_num(score[columns])}
    table = region_table(adjusted, columns, numbers[numbers >= 0], **by_site)
    return table.join(_mean_effects(tests, neighbours, numbers).set_axis(table.index)).assign(
        q_value=table["fdr"]
    )


def _mean_effects(tests: SiteTests, neighbours: Neighbours, numbers: Index) -> pd.DataFrame:
    """The mean of each region's effects, with an error that allows for the correlation of its sites."""
    inside = np.flatnonzero(numbers >= 0)
    effect, se, df = (tests.adjusted[name][neighbours.columns[inside]] for name in ("effect", "se", "df"))
    tested = ~np.isnan(se)
    places = numbers[inside][tested], np.arange(tested.sum())
    means = sparse.csr_array(
        (1 / np.bincount(places[0])[places[0]], places), (numbers.max(initial=-1) + 1, tested.sum())
    )
    errors = means.multiply(se[tested] / UNIT).astype(np.float32) @ tests.sketches[
        neighbours.columns[inside[tested]]
    ].astype(np.float32)
    # Opposed residuals, which few samples show by chance, must not shrink the error below independence.
    se = np.sqrt(np.maximum(np.square(errors).sum(axis=1), means.power(2) @ se[tested] ** 2))
    effect, df = means @ effect[tested], means @ df[tested]
    reach = interval_factors(df) * se
    p_values = two_sided_p(effect / se, df) if len(df) else df
    return pd.DataFrame(
        {"effect": effect, "se": se, "ci_low": effect - reach, "ci_high": effect + reach, "p_value": p_values}
    )
