"""What markers say about each other, where the condition follows from their sum.

If risk adds up over many runs, a case that is low at one run tends to be high at the others. Within each
group a true marker then runs against the sum of the distant ones, and noise does not. That is evidence
beyond its difference between the groups, and it is what a joint regression gains over site-wise tests.

Cell composition, purity and batch all make markers run with each other, so they cannot pass for this.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from methbridge.core.blocks import spans
from methbridge.select._clusters.evidence import Channel
from methbridge.select._clusters.line import Line
from methbridge.select._linear_model import Array

MOST_MARKERS = 2000
# This many sites on either side may share a site's noise, and stay out of its sum.
MARGIN = 30
# Standard errors by which the markers must run against each other before that is used.
THRESHOLD = 3.0


@dataclass(frozen=True, eq=False)
class MarkerSum:
    """The weighted residuals of the likely markers in one channel, summed along the line."""

    channel: Channel
    line: Line
    markers: NDArray[np.intp]
    running: Array

    @classmethod
    def of(cls, channel: Channel, line: Line, weights: Array) -> Self:
        """`weights` is each site's chance of rising with the condition, less its chance of falling."""
        markers = np.flatnonzero(np.abs(weights) > 0.01)
        markers = np.sort(markers[np.argsort(-np.abs(weights[markers]))[:MOST_MARKERS]])
        terms = _unit(channel.sketch[line.columns[markers]]) * weights[markers, None]
        return cls(channel, line, markers, np.pad(np.cumsum(terms, axis=0), ((1, 0), (0, 0))))

    def _distant(self, sites: NDArray[np.intp]) -> Array:
        first, stop = np.searchsorted(self.markers, [sites - MARGIN, sites + MARGIN + 1])
        return self.running[-1] - (self.running[stop] - self.running[first])

    @property
    def cancelling(self) -> float:
        """The share of the sum's variance that is lost because distant markers run against each other."""
        between = np.vdot(np.diff(self.running, axis=0), self._distant(self.markers))
        independent = self.running[-1] @ self.running[-1] - between
        return float(-between / independent) if independent > 1e-9 else 0.0

    def sharpened(self, cancelling: float) -> Array:
        """The z-scores with this evidence added. At a site without an effect they stay standard normal."""
        sketch, z = self.channel.sketch, self.channel.z[:, 0].astype(np.float64)
        width = sketch.shape[1]
        gain = np.sqrt(cancelling / (1 - cancelling) * width / self.channel.stratum.df)
        for part in spans(len(z), 2048):
            own, others = _unit(sketch[self.line.columns[part]]), self._distant(np.r_[part])
            z[part] -= gain * np.sqrt(width) * np.einsum("sk,sk->s", own, _unit(others))
        return z / np.sqrt(1 + gain**2)


def shared_cancelling(sums: list[MarkerSum]) -> float:
    """`cancelling` over all channels, or 0 if chance could have given as much."""
    widths = np.array([each.channel.sketch.shape[1] for each in sums])
    found = float(np.average([each.cancelling for each in sums], weights=widths))
    # A label of two values explains at most 2/π of a normal sum.
    return min(found, 2 / np.pi) if found > THRESHOLD * np.sqrt(2 / widths.sum()) else 0.0


def _unit(rows: NDArray[np.floating]) -> Array:
    rows = np.nan_to_num(rows.astype(np.float64))
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
