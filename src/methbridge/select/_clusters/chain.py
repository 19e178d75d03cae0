"""The forward-backward algorithm for a line of noise that is broken by features.

A feature belongs to a group (a kind, a direction and a size of effect) and passes through phases, which
make its length negative binomial. Between two sites it survives with the gap's `link`, and then stays in
its phase or moves on. Once it has ended, as after noise, another may start.

A site's z-scores are normal given those of the site before, so correlated noise is not counted twice. The
edge of a feature is either sharp (the noise carries on across it) or soft (it starts afresh).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.compiled import compiled, quick_exp
from methbridge.select._clusters.classes import N_CLASSES

# Densities come in blocks of one a group, in this order, followed by noise after noise and fresh noise.
STAY, FRESH, ENTER, LEAVE = range(4)
# No density counts as less than e^-FLOOR times a site's best, so nothing underflows.
FLOOR = 40.0


class Track(NamedTuple):
    """The observations, one row a site. `z` and `noise` (an index of densities) have a column a channel."""

    z: Array
    noise: NDArray[np.int8]
    bins: NDArray[np.intp]
    tempering: Array


class Chain(NamedTuple):
    densities: Array  # channel, noise index, (intercept, slope, half precision, log scale), density
    start: Array  # gap bin, group
    entry: Array  # phase, group
    link: Array  # gap bin
    persists: Array  # group; 0 for features of one site
    stay: float
    sharp: float
    classes: NDArray[np.intp]  # group; noise is class 0


class Counts(NamedTuple):
    """Expected numbers of events."""

    starts: Array  # gap bin, group
    entries: Array  # phase, group
    gaps: Array  # gap bin, (nothing starts, stays, moves on, ends early, ends in the last phase)
    edges: Array  # sharp, soft


def forward_backward(
    track: Track, chain: Chain, pieces: NDArray[np.intp], weights: Array | None = None
) -> tuple[Array, Counts, float]:
    """Class probabilities by site, and the log-likelihood. With `weights` for the pieces, also the counts."""
    posterior = np.zeros((len(track.z), N_CLASSES))
    counts = Counts(
        np.zeros_like(chain.start), np.zeros_like(chain.entry), np.zeros((len(chain.link), 5)), np.zeros(2)
    )
    counting = weights is not None
    weights = np.ones(len(pieces)) if weights is None else weights
    longest, no_start = int(np.diff(pieces).max()), 1 - chain.start.sum(axis=1)
    likelihood = _sweep(*track, *chain, no_start, pieces, weights, longest, counting, posterior, *counts)
    return posterior, counts, likelihood


@compiled
def _densities(
    z: Array, noise: NDArray[np.int8], site: int, tempering: float, table: Array, out: Array
) -> float:
    """Fill `out` with the site's densities as shares of the largest, and return the log of that."""
    for k in range(len(out)):
        out[k] = 0.0
    for channel in range(z.shape[1]):
        index, here, before = noise[site, channel], z[site, channel], z[max(site - 1, 0), channel]
        for k in range(len(out)):
            error = here - table[channel, index, 0, k] - table[channel, index, 1, k] * before
            out[k] += table[channel, index, 3, k] - table[channel, index, 2, k] * error * error
    # Four running maxima, since one would wait on itself.
    a = b = out[len(out) - 1]
    c = d = out[len(out) - 2]
    for k in range(0, len(out) - 3, 4):
        a, b, c, d = max(a, out[k]), max(b, out[k + 1]), max(c, out[k + 2]), max(d, out[k + 3])
    best = max(max(a, b), max(c, d))
    for k in range(len(out)):
        out[k] = quick_exp(max((out[k] - best) * tempering, -FLOOR))
    return best * tempering


@compiled
def _sweep(
    z: Array,
    noise: NDArray[np.int8],
    bins: NDArray[np.intp],
    tempering: Array,
    densities: Array,
    start: Array,
    entry: Array,
    link: Array,
    persists: Array,
    stay: float,
    sharp: float,
    classes: NDArray[np.intp],
    no_start: Array,
    pieces: NDArray[np.intp],
    weights: Array,
    longest: int,
    counting: bool,
    posterior: Array,
    n_starts: Array,
    n_entries: Array,
    n_gaps: Array,
    n_edges: Array,
) -> float:
    phases, n = entry.shape
    last, move, soft = phases - 1, 1 - stay, 1 - sharp
    # Row t + 1 is after site t. `alive` is not yet divided by that site's scale, and `background` is noise.
    alive, background = np.zeros((longest + 1, phases, n)), np.ones(longest + 1)
    scales, endings = np.ones(longest + 1), np.zeros((longest, n))
    emitted = np.empty((longest, 4 * n + 2))
    ahead, behind = np.zeros((phases + 1, n)), np.zeros((phases + 1, n))
    inflow, carry, into, after, mass = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    likelihood = 0.0
    for piece in range(len(pieces)):
        first, length, weight = pieces[piece, 0], pieces[piece, 1] - pieces[piece, 0], weights[piece]
        for t in range(length):
            site, e = first + t, emitted[t]
            gap, scale = bins[site], scales[t]
            best = _densities(z, noise, site, tempering[site], densities, e)
            ended = to_background = 0.0
            for g in range(n):
                mass[g] = 0.0
            for p in range(phases):
                for g in range(n):
                    mass[g] += alive[t, p, g]
            for g in range(n):
                survives = link[gap] * persists[g]
                ending = (mass[g] * (1 - survives) + alive[t, last, g] * survives * move) * scale
                endings[t, g], carry[g] = ending, survives * e[STAY * n + g] * scale
                ended += ending
                to_background += ending * e[LEAVE * n + g]
            from_background = background[t] * scale
            total = no_start[gap] * (
                from_background * e[4 * n] + sharp * to_background + soft * ended * e[4 * n + 1]
            )
            background[t + 1] = total
            for g in range(n):
                fresh = (from_background * soft + ended) * e[FRESH * n + g]
                inflow[g] = start[gap, g] * (from_background * sharp * e[ENTER * n + g] + fresh)
            for p in range(phases):
                earlier, arrives = max(p - 1, 0), move if p else 0.0
                for g in range(n):
                    carried = stay * alive[t, p, g] + arrives * alive[t, earlier, g]
                    mass[g] = carry[g] * carried + entry[p, g] * inflow[g]
                    total += mass[g]
                for g in range(n):
                    alive[t + 1, p, g] = mass[g]
            scales[t + 1] = 1 / total
            likelihood += weight * (best + np.log(total))

        # `ahead` and `background_ahead` are the backward variables, times the scale of their site.
        background_ahead = scales[length]
        for p in range(phases):
            for g in range(n):
                ahead[p, g] = background_ahead
        for t in range(length - 1, -1, -1):
            site, e = first + t, emitted[t]
            gap, scale = bins[site], scales[t]
            for g in range(n):
                mass[g] = into[g] = 0.0
            for p in range(phases):
                for g in range(n):
                    mass[g] += alive[t + 1, p, g] * ahead[p, g]
                    into[g] += entry[p, g] * ahead[p, g]
            posterior[site, 0] = background[t + 1] * background_ahead
            for g in range(n):
                posterior[site, classes[g]] += mass[g]
            restart = sharp_start = 0.0
            for g in range(n):
                restart += start[gap, g] * e[FRESH * n + g] * into[g]
                sharp_start += start[gap, g] * e[ENTER * n + g] * into[g]
            rest = no_start[gap] * background_ahead
            for g in range(n):
                after[g] = rest * (sharp * e[LEAVE * n + g] + soft * e[4 * n + 1]) + restart
                carry[g] = link[gap] * persists[g] * e[STAY * n + g]

            if counting:
                from_background, ended, sharp_end = background[t] * scale, 0.0, 0.0
                for g in range(n):
                    ended += endings[t, g]
                    sharp_end += endings[t, g] * e[LEAVE * n + g]
                n_edges[0] += weight * link[gap] * sharp * (from_background * sharp_start + rest * sharp_end)
                n_edges[1] += (
                    weight * link[gap] * soft * (from_background * restart + rest * ended * e[4 * n + 1])
                )
                n_gaps[gap, 0] += weight * posterior[site, 0]
                for g in range(n):
                    fresh = (from_background * soft + ended) * e[FRESH * n + g]
                    inflow[g] = weight * start[gap, g] * (from_background * sharp * e[ENTER * n + g] + fresh)
                    n_starts[gap, g] += inflow[g] * into[g]
                for p in range(phases):
                    stays = moves = ends = 0.0
                    for g in range(n):
                        n_entries[p, g] += inflow[g] * entry[p, g] * ahead[p, g]
                        stays += alive[t, p, g] * carry[g] * ahead[p, g]
                        moves += alive[t, p, g] * carry[g] * ahead[p + 1, g]
                        ends += alive[t, p, g] * persists[g] * after[g]
                    n_gaps[gap, 1] += weight * scale * stay * stays
                    n_gaps[gap, 2] += weight * scale * move * moves
                    goes_on = link[gap] * (stay if p == last else 1.0)
                    n_gaps[gap, 4 if p == last else 3] += weight * scale * (1 - goes_on) * ends

            for p in range(phases):
                goes_on = link[gap] * (stay if p == last else 1.0)
                for g in range(n):
                    carried = carry[g] * (stay * ahead[p, g] + move * ahead[p + 1, g])
                    behind[p, g] = scale * (carried + (1 - goes_on * persists[g]) * after[g])
            ahead, behind = behind, ahead
            background_ahead = scale * (rest * e[4 * n] + sharp * sharp_start + soft * restart)
    return likelihood
