"""From z-scores along the line to class probabilities and false discovery rates."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from methbridge.core.blocks import spans
from methbridge.core.parallel import parallel_map
from methbridge.select._clusters.chain import Track, forward_backward
from methbridge.select._clusters.evidence import DECOYS, Channel
from methbridge.select._clusters.line import Line
from methbridge.select._clusters.model import CONFOUNDED_CLASS, ISOLATED_DOWN, ISOLATED_UP, NOISE, RUN_DOWN, RUN_UP, UNTESTED, Groups, Model, noise_index
from methbridge.select._clusters.additive import Regression, chance_of_additive_risk
from methbridge.select._clusters.blocks import block_posterior
from methbridge.select._clusters.strata import Strata
from methbridge.core.blocks import MatrixView
from methbridge.select._clusters.noise import excess_variance, neighbour_correlations
from methbridge.select._clusters.scan import chance_of_nothing, scan
from methbridge.select._linear_model import Array

# Learning and the decoys cost no more on a whole array than on this many sites.
TRAINING_SITES, DECOY_SITES = 8000, 60_000
SHORT_PIECE, LONG_PIECE = 32, 512
TASK_PIECES = 64
REGRESSION_SITES = 4000


class Classes(NamedTuple):
    """Probabilities that add up to 1. `lone` is a difference at a site with no neighbour to confirm it."""

    run: Array
    lone: Array
    isolated: Array
    confounded: Array
    noise: Array

    @classmethod
    def of(cls, posterior: Array, link: Array) -> Self:
        """A site is isolated only so far as it has neighbours, and they do not share its difference."""
        by_class = np.zeros((CONFOUNDED_CLASS + 1, len(link)))
        by_class[: posterior.shape[1]] = posterior.T
        runs = by_class[RUN_UP : RUN_DOWN + 1]
        singles = by_class[ISOLATED_UP : ISOLATED_DOWN + 1]
        differs, next_link = runs + singles, np.append(link[1:], 0)
        support = np.maximum(link * np.roll(differs, 1, axis=1), next_link * np.roll(differs, -1, axis=1))
        alone = (1 - link) * (1 - next_link)
        lone = alone * differs.sum(axis=0)
        isolated = (singles * np.maximum(1 - alone - support, 0)).sum(axis=0)
        run = np.maximum(differs.sum(axis=0) - lone - isolated, 0)
        return cls(run, lone, isolated, by_class[CONFOUNDED_CLASS], by_class[NOISE])

    @property
    def error(self) -> Array:
        """The chance of being no marker. Summed from its parts, it keeps its digits near 0."""
        return np.minimum(self.isolated + self.confounded + self.noise, 1)


@dataclass(frozen=True, eq=False)
class Inference:
    """Everything follows the line. `shares` weight the channels, and their squares add up to 1."""

    model: Model
    classes: Classes
    fdr: Array
    shares: Array
    z: Array
    global_p: float
    correlations: Array
    cancelling: float


def infer(channels: list[Channel], line: Line, strata: Strata, matrix: MatrixView, rng: np.random.Generator) -> Inference:
    precisions = np.array([channel.precision for channel in channels])
    shares = np.sqrt(precisions / precisions.sum())
    by_channel = np.array([neighbour_correlations(channel, line) for channel in channels])
    excess = shares**2 @ [excess_variance(each, line, r) for each, r in zip(channels, by_channel, strict=True)]
    correlations = shares**2 @ by_channel
    untested = np.isnan([channel.z[:, 0] for channel in channels])
    noise = np.ascontiguousarray(np.where(untested, UNTESTED, noise_index(by_channel)).T)

    combined = np.zeros_like(channels[0].z)
    for share, channel, blank in zip(shares, channels, untested, strict=True):
        channel.z[blank] = 0
        combined += np.float32(share) * channel.z
    peaks, salience = scan(combined, line.gaps, correlations, excess)

    def track(column: int, sites: NDArray[np.intp] | slice = slice(None)) -> Track:
        z = np.column_stack([channel.z[sites, column] for channel in channels]).astype(np.float64)
        return Track(z, noise[sites], line.bins[sites], 1 / excess[sites])

    dfs = np.array([channel.df for channel in channels])
    training, weights = _training_pieces(line, salience)
    training_sites, training = _packed(training)
    pieces = line.pieces(LONG_PIECE)

    observed = track(0)
    largest = np.sqrt(np.einsum("sc,sc->s", observed.z, observed.z).max())
    sample = _cut(track(0, training_sites), training)
    model = Model.initial(Groups.covering(largest, shares, dfs), line.bin_gaps).fit(sample, training, weights)
    posterior = _posterior(observed, model, pieces)
    link = model.link[line.bins]

    short = line.pieces(SHORT_PIECE)
    best = np.argsort(-np.maximum.reduceat(salience, short[:, 0]))[: REGRESSION_SITES // SHORT_PIECE]
    sites, short = _packed(short[np.sort(best)])
    data = Regression.of(strata, matrix.take_sites(line.columns[sites]))
    directions = posterior[sites][:, [RUN_UP, ISOLATED_UP, RUN_DOWN, ISOLATED_DOWN]] @ [1, 1, -1, -1]
    cancelling = chance_of_additive_risk(data, directions, short[:, 0])
    import os
    if (w := float(os.environ.get("W", cancelling))) > 0.1:
        joined = (link[sites] > 0.25) & (np.diff(sites, prepend=-2) == 1)
        posterior[sites] += 0.95 * w * (block_posterior(data, joined, len(line), rng) - posterior[sites])
    classes = Classes.of(posterior, link)

    sites, pieces = _packed(pieces[:: -(-len(line) * 4 // DECOY_SITES)])
    columns = range(1, 1 + int(np.clip(DECOY_SITES // len(sites), 1, DECOYS)))
    posteriors = (_posterior(track(column, sites), model, pieces) for column in columns)
    decoys = np.concatenate([Classes.of(each, link[sites]).error for each in posteriors])
    global_p = chance_of_nothing(peaks)
    fdr = false_discovery_rates(classes.error, decoys)
    if global_p > 1 / len(peaks):
        fdr = np.maximum(fdr, global_p)
    return Inference(model, classes, fdr, shares, combined[:, 0].astype(np.float64), global_p, correlations, cancelling)


def false_discovery_rates(errors: Array, decoy_errors: Array) -> Array:
    """For each site, the least estimated share of errors in a list that has it.

    The model's own expectation covers the edges of true runs, and the decoys cover noise that the model
    does not describe. Adding them counts ordinary noise twice, which errs on the safe side.
    """
    order = np.argsort(errors)
    ascending = errors[order]
    length = np.searchsorted(ascending, ascending, side="right")
    by_decoys = np.searchsorted(np.sort(decoy_errors), ascending, side="right") * len(errors) / len(decoy_errors)
    rates = (np.cumsum(ascending)[length - 1] + by_decoys) / length
    result = np.empty(len(errors))
    result[order] = np.minimum.accumulate(rates[::-1])[::-1].clip(0, 1)
    return result


def _posterior(track: Track, model: Model, pieces: NDArray[np.intp]) -> Array:
    track, chain = _cut(track, pieces), model.chain

    def posterior(task: slice) -> Array:
        first, stop = pieces[task][0, 0], pieces[task][-1, 1]
        return forward_backward(Track(*(each[first:stop] for each in track)), chain, pieces[task] - first)[0]

    return np.concatenate(parallel_map(posterior, spans(len(pieces), TASK_PIECES)))


def _cut(track: Track, pieces: NDArray[np.intp]) -> Track:
    """The first site of a piece has no site before it to go by."""
    noise, firsts = track.noise.copy(), pieces[:, 0]
    noise[firsts] = np.where(noise[firsts] == UNTESTED, UNTESTED, 0)
    return track._replace(noise=noise)


def _packed(pieces: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The sites of some pieces, and those pieces laid end to end."""
    lengths = pieces[:, 1] - pieces[:, 0]
    stops = np.cumsum(lengths)
    sites = np.arange(stops[-1]) + np.repeat(pieces[:, 1] - stops, lengths)
    return sites, np.column_stack([stops - lengths, stops])


def _training_pieces(line: Line, salience: Array) -> tuple[NDArray[np.intp], Array]:
    """Pieces to learn from, and their weights. A plain sample of a whole array would miss its few runs."""
    if len(line) <= TRAINING_SITES:
        pieces = line.pieces(LONG_PIECE)
        return pieces, np.ones(len(pieces))
    pieces = line.pieces(2 * SHORT_PIECE)
    peaks = np.maximum.reduceat(salience, pieces[:, 0])
    # The strongest pieces are all taken, and the chance of the others falls with their rank.
    wanted, ranks = TRAINING_SITES // (2 * SHORT_PIECE), np.arange(1, len(pieces) + 1)
    scales = np.geomspace(1, len(pieces), 50)
    scale = np.interp(wanted, [np.minimum(each / ranks, 1).sum() for each in scales], scales)
    chances = np.minimum(scale / ranks, 1)
    taken = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    return pieces[np.argsort(-peaks, kind="stable")[taken]], 1 / chances[taken]
