"""The model's parameters, and how they are learned from the cohort by expectation maximisation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax, xlogy

from methbridge._runtime.arrays import Array
from methbridge.select._clusters import classes
from methbridge.select._clusters.chain import Chain, Counts, Track, forward_backward
from methbridge.select._clusters.evidence import t_to_z
from methbridge.select._clusters.noise import MAX_CORRELATION

RUN, ISOLATED, CONFOUNDED = range(3)
# For each kind, the least mean z-score and the ratio between sizes. Anything weaker looks like noise.
LADDERS = {RUN: (1.0, 1.5), ISOLATED: (2.5, 2.0), CONFOUNDED: (1.5, 2.0)}
PHASES = 4
# How far a run's sites stray from its mean effect, as a share of it. The likeliest is taken.
SCATTERS = (0.1, 0.25, 0.45)
# The share of that scatter which correlates between neighbours as their noise does.
SHARED_SCATTER = 0.5
CORRELATIONS = np.tanh(np.linspace(0, np.arctanh(MAX_CORRELATION), 24))
UNTESTED = len(CORRELATIONS)
ITERATIONS = 24
# Where the pairs are too few to tell, a run must not drift into being called confounded.
CONFOUNDED_DISCOUNT = 0.85
_STAYS = 1 - np.geomspace(0.02, 0.95, 40)
_REACHES = np.geomspace(50, 50_000, 31)


def noise_index(correlations: Array) -> NDArray[np.intp]:
    return np.rint(np.arctanh(correlations) / np.arctanh(CORRELATIONS[1])).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Groups:
    """Every kind, direction and size of feature, with its mean z-score in each channel."""

    kinds: NDArray[np.intp]
    sizes: Array
    means: Array

    @classmethod
    def covering(cls, largest: float, shares: Array, dfs: Array) -> Self:
        """`shares` split a true effect's t-statistic over the channels. Rising and falling alternate."""
        t = np.geomspace(0.1, 1e6, 500)
        path = t_to_z(np.outer(shares, t), dfs[:, None])
        kinds, sizes, means = [], [], []
        for kind, (least, ratio) in LADDERS.items():
            if kind == CONFOUNDED and len(shares) == 1:
                continue
            steps = max(int(np.log(max(largest, 1) / least) / np.log(ratio) + 1.5), 2)
            for size in least * ratio ** np.arange(steps):
                along = np.array([np.interp(size, np.linalg.norm(path, axis=0), each) for each in path])
                mean = np.array([0, size]) if kind == CONFOUNDED else size * along / np.linalg.norm(along)
                kinds += [kind, kind]
                sizes += [size, -size]
                means += [mean, -mean]
        return cls(np.array(kinds), np.array(sizes), np.array(means).T)

    @cached_property
    def classes(self) -> NDArray[np.intp]:
        run = np.where(np.abs(self.sizes) > LADDERS[RUN][0], classes.RUN_UP, classes.FAINT_UP)
        rising = np.where(self.kinds == RUN, run, classes.ISOLATED_UP)
        return np.where(self.kinds == CONFOUNDED, classes.CONFOUNDED, rising + (self.sizes < 0))

    def densities(self, scatter: float) -> Array:
        """The table of `Chain`: each site is a regression on the one before, given the states of both."""
        spread = np.where(self.kinds == RUN, scatter, max(scatter, 0.3))
        mean = np.pad(self.means, ((0, 0), (1, 0)))[:, None]
        variance = 1 + (mean * np.append(0, spread)) ** 2
        group, noise = np.arange(1, len(self.kinds) + 1), np.zeros(len(self.kinds), dtype=np.intp)
        before = np.concatenate([group, noise, noise, group, [0, 0]])
        here = np.concatenate([group, group, group, noise, [0, 0]])
        carries = np.concatenate([noise + 1, noise, noise + 1, noise + 1, [1, 0]])
        covariance = (
            CORRELATIONS[:, None]
            * carries
            * (1 + SHARED_SCATTER * (before == here) * (variance[..., here] - 1))
        )
        slope = covariance / variance[..., before]
        left = variance[..., here] - slope * covariance
        table = np.stack(
            [mean[..., here] - slope * mean[..., before], slope, 0.5 / left, -np.log(left) / 2], 2
        )
        return np.ascontiguousarray(np.pad(table, ((0, 0), (0, 1), (0, 0), (0, 0))))


@dataclass(frozen=True, eq=False)
class HMMParameters:
    """`rates` has the chance that each kind starts: next to a neighbour in row 0, far from any in row 1."""

    groups: Groups
    bin_gaps: Array
    scatter: float
    densities: Array
    rates: Array
    mix: Array
    entry: Array
    stay: float = 0.5
    reach: float = 1000.0
    sharp: float = 0.5

    @classmethod
    def initial(cls, groups: Groups, bin_gaps: Array) -> Self:
        rates = np.array([[0.003, 0.003, 0.001], [0.01, 0.003, 0.002]]) * np.isin(range(3), groups.kinds)
        mix = _within_kinds(1 / np.abs(groups.sizes), groups.kinds)
        entry = np.full(PHASES - 1, 1 / (PHASES - 1))
        return cls(groups, bin_gaps, SCATTERS[1], groups.densities(SCATTERS[1]), rates, mix, entry)

    @cached_property
    def link(self) -> Array:
        return np.exp(-self.bin_gaps / self.reach)

    @property
    def mean_length(self) -> float:
        """Sites in a run where they lie close together."""
        return float(self.entry @ (PHASES - np.arange(PHASES - 1)) / (1 - self.stay))

    @cached_property
    def chain(self) -> Chain:
        kinds = self.groups.kinds
        start = (np.column_stack([self.link, 1 - self.link]) @ self.rates)[:, kinds] * self.mix
        persists = kinds != ISOLATED
        # A run enters before the last phase, so it has two sites unless a gap cuts it short.
        entry = np.where(persists, np.append(self.entry, 0)[:, None], np.eye(PHASES)[-1][:, None])
        arrays = map(np.ascontiguousarray, (self.densities, start, entry, self.link, 1.0 * persists))
        return Chain(*arrays, self.stay, self.sharp, self.groups.classes)  # type: ignore[call-arg,arg-type]

    def fit(self, track: Track, pieces: NDArray[np.intp], weights: Array) -> Self:
        """The number of steps is fixed, so that rounding cannot change where it stops."""
        model = self
        for step in range(ITERATIONS):
            tried = [model]
            if step in (ITERATIONS // 4, ITERATIONS * 2 // 3):
                tried = [
                    replace(model, scatter=each, densities=self.groups.densities(each)) for each in SCATTERS
                ]
            fits = [forward_backward(track, each.chain, pieces, weights)[1:] for each in tried]
            best = int(np.argmax([likelihood for _, likelihood in fits]))
            model = tried[best].updated(fits[best][0])
        return model

    def updated(self, counts: Counts) -> Self:
        """The parameters that best explain `counts`, with weak priors for cohorts that have few runs."""
        kinds = self.groups.kinds
        sources = np.column_stack([self.link, 1 - self.link])
        by_kind = counts.starts @ (kinds[:, None] == np.arange(3))
        outcomes = np.column_stack([by_kind * [1, 1, CONFOUNDED_DISCOUNT], counts.gaps[:, 0]])
        chances = np.column_stack([self.rates, 1 - self.rates.sum(axis=1)])
        shared_out = chances * (sources.T @ (outcomes / np.maximum(sources @ chances, 1e-300)))
        shared_out += np.append(0.1 * np.isin(range(3), kinds), 10)
        rates = (shared_out / shared_out.sum(axis=1, keepdims=True))[:, :3]

        # Each direction borrows from the other, and every size keeps some chance.
        starts = counts.starts.sum(axis=0)
        either = _within_kinds(np.repeat(starts.reshape(-1, 2).sum(axis=1), 2) + 0.1, kinds)
        mix = _within_kinds(starts + 20 * either, kinds)

        entry = counts.entries[:-1, kinds != ISOLATED].sum(axis=1) + 1
        stay, reach = self._lengths(counts.gaps)
        sharp = float((counts.edges[0] + 1) / (counts.edges.sum() + 2))
        return replace(
            self, rates=rates, mix=mix, entry=entry / entry.sum(), stay=stay, reach=reach, sharp=sharp
        )

    def _lengths(self, gaps: Array) -> tuple[float, float]:
        """The posterior means of `stay` and of the log of `reach`, whose prior centres on a kilobase."""
        _, stays, moves, ends_early, ends_last = gaps[:-1].T
        link = np.exp(-self.bin_gaps[:-1] / _REACHES[:, None])
        by_reach = xlogy(stays + moves, link.clip(1e-300)).sum(axis=1) + np.log1p(-link) @ ends_early
        by_reach -= np.log(_REACHES / 1000) ** 2 / (2 * 1.5**2)
        by_stay = (stays.sum() + 1) * np.log(_STAYS) + (moves.sum() + 1) * np.log1p(-_STAYS)
        chance = softmax(by_stay[:, None] + by_reach + np.log1p(-_STAYS[:, None, None] * link) @ ends_last)
        return float(chance.sum(axis=1) @ _STAYS), float(np.exp(chance.sum(axis=0) @ np.log(_REACHES)))


def _within_kinds(amounts: Array, kinds: NDArray[np.intp]) -> Array:
    return amounts / np.bincount(kinds, amounts)[kinds]
