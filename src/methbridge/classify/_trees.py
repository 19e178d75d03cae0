"""Growing and walking classification trees. Values come as at most `BINS` quantile bins, sites by samples.

A tree is an array with a row a node: its site, the highest bin that goes left, and its left child, whose
sibling follows it. A leaf has -1 for a site, and its class in place of the bin.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.compiled import compiled

BINS = 64
Ints = NDArray[Any]


@compiled
def _draw(state: Ints, below: int) -> int:
    """SplitMix64, whose state each tree owns, so that threads have no say in the result."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(((z >> np.uint64(32)) * np.uint64(below)) >> np.uint64(32))


@compiled
def _best_cut(
    bins: Ints, labels: Ints, weights: Ints, members: Ints, totals: Ints, histogram: Ints, left: Ints
) -> tuple[float, int]:
    """The purity of one site's best split by Gini's measure, and its bin. `histogram` is left empty."""
    low, high = BINS, 0
    for sample in members:
        value = int(bins[sample])
        histogram[value, labels[sample]] += weights[sample]
        histogram[value, -1] += weights[sample]
        low, high = min(low, value), max(high, value)
    left[:] = 0
    best, cut, previous = -1.0, 0, low
    for value in range(low, high + 1):
        if histogram[value, -1] == 0:
            continue
        if value > low:
            on_left = on_right = 0
            for label in range(len(totals) - 1):
                on_left += left[label] ** 2
                on_right += (totals[label] - left[label]) ** 2
            purity = on_left / left[-1] + on_right / (totals[-1] - left[-1])
            if purity > best:
                best, cut = purity, (previous + value - 1) // 2
        for label in range(len(totals)):
            left[label] += histogram[value, label]
            histogram[value, label] = 0
        previous = value
    return best, cut


@compiled
def _grow(
    bins: Ints, labels: Ints, n_classes: int, weights: Ints, tried: int, state: Ints, nodes: Ints
) -> int:
    """Fill `nodes` from the samples with a weight, until every leaf is pure. Returns how many it took."""
    members, sites = np.flatnonzero(weights), np.arange(len(bins))
    spans = np.empty((len(nodes), 2), np.int64)
    histogram = np.zeros((BINS, n_classes + 1), np.int64)
    totals, left = np.zeros(n_classes + 1, np.int64), np.zeros(n_classes + 1, np.int64)
    spans[0, 0], spans[0, 1], size, node = 0, len(members), 1, 0
    while node < size:
        start, stop = spans[node, 0], spans[node, 1]
        totals[:] = 0
        for sample in members[start:stop]:
            totals[labels[sample]] += weights[sample]
            totals[-1] += weights[sample]
        best, site, cut = -1.0, -1, np.argmax(totals[:-1])
        is_pure, drawn = totals[cut] == totals[-1], 0
        # Where none of the sites drawn can split the node, the draw goes on.
        while not is_pure and drawn < len(sites) and (drawn < tried or site < 0):
            other = drawn + _draw(state, len(sites) - drawn)
            sites[drawn], sites[other] = sites[other], sites[drawn]
            purity, at = _best_cut(
                bins[sites[drawn]], labels, weights, members[start:stop], totals, histogram, left
            )
            if purity > best:
                best, site, cut = purity, sites[drawn], at
            drawn += 1
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = site, cut, size
        if site >= 0:
            middle = start
            for place in range(start, stop):
                if bins[site, members[place]] <= cut:
                    members[middle], members[place] = members[place], members[middle]
                    middle += 1
            spans[size, 0], spans[size, 1], spans[size + 1, 0], spans[size + 1, 1] = (
                start,
                middle,
                middle,
                stop,
            )
            size += 2
        node += 1
    return size


@compiled
def _walk(nodes: Ints, bins: Ints, sample: int, swapped: int, donor: int) -> int:
    """The class that a tree gives a sample that has the value of `donor` at the site `swapped`."""
    node = 0
    while nodes[node, 0] >= 0:
        site = nodes[node, 0]
        node = nodes[node, 2] + (bins[site, donor if site == swapped else sample] > nodes[node, 1])
    return nodes[node, 1]


@compiled
def grow_trees(
    bins: Ints,
    labels: Ints,
    n_classes: int,
    subjects: Ints,
    shares: NDArray[np.float64],
    tried: int,
    seeds: Ints,
    with_importance: bool,
) -> tuple[Ints, Ints, Ints, NDArray[np.float64]]:
    """One tree a seed, on a bootstrap sample of the subjects that keeps samples with the chances `shares`.

    Returns all nodes, each tree's first, the out-of-bag votes, and the summed loss of out-of-bag accuracy
    from permuting each site.
    """
    n_samples, n_subjects = len(labels), subjects.max() + 1
    nodes, starts = np.empty((2 * n_samples * len(seeds), 3), np.int32), np.zeros(len(seeds) + 1, np.int64)
    votes, importance = np.zeros((n_samples, n_classes), np.int64), np.zeros(len(bins))
    permuted_in = np.full(len(bins), -1)
    for number in range(len(seeds)):
        state, drawn = seeds[number : number + 1].copy(), np.zeros(n_subjects, np.int64)
        for _ in range(n_subjects):
            drawn[_draw(state, n_subjects)] += 1
        weights, tree = drawn[subjects], nodes[starts[number] : starts[number] + 2 * n_samples]
        for sample in np.flatnonzero(shares != 1):
            weights[sample] *= _draw(state, 2**20) < shares[sample] * 2**20
        size = _grow(bins, labels, n_classes, weights, tried, state, tree)
        starts[number + 1] = starts[number] + size
        unseen, correct = np.flatnonzero(weights == 0), 0
        for sample in unseen:
            vote = _walk(tree, bins, sample, -1, 0)
            votes[sample, vote] += 1
            correct += vote == labels[sample]
        donors = unseen.copy()
        for site in tree[: size if with_importance else 0, 0]:
            if site < 0 or permuted_in[site] == number or len(unseen) == 0:
                continue
            permuted_in[site], still = number, 0
            for place in range(len(donors)):
                other = place + _draw(state, len(donors) - place)
                donors[place], donors[other] = donors[other], donors[place]
                still += _walk(tree, bins, unseen[place], site, donors[place]) == labels[unseen[place]]
            importance[site] += (correct - still) / len(unseen)
    return nodes[: starts[-1]].copy(), starts[:-1], votes, importance


@compiled
def count_votes(nodes: Ints, starts: Ints, bins: Ints, n_classes: int) -> Ints:
    votes = np.zeros((bins.shape[1], n_classes), np.int64)
    for start in starts:
        tree = nodes[start:]
        for sample in range(bins.shape[1]):
            votes[sample, _walk(tree, bins, sample, -1, 0)] += 1
    return votes
