"""From z-scores along the line to class probabilities and false discovery rates."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.parallel import parallel_stream
from methbridge.matrix.blocks import MatrixView, spans
from methbridge.select._clusters.additive import StandardisedData, chance_of_additive_risk
from methbridge.select._clusters.blocks import block_posterior
from methbridge.select._clusters.chain import Track, forward_backward
from methbridge.select._clusters.classes import N_CLASSES, Classes, directions, false_discovery_rates
from methbridge.select._clusters.evidence import PERMUTATIONS, Channel
from methbridge.select._clusters.line import LEAST_LINK, Line
from methbridge.select._clusters.model import UNTESTED, Groups, HMMParameters, noise_index
from methbridge.select._clusters.noise import excess_variance, neighbour_correlations
from methbridge.select._clusters.scan import global_p_value, scan
from methbridge.select._clusters.strata import Strata

# Learning, the regression and the permutations cost no more on a whole array than on this many sites.
TRAINING_SITES, REGRESSION_SITES, PERMUTED_SITES = 8000, 4000, 60_000
SHORT_PIECE, LONG_PIECE = 32, 512
TASK_PIECES = 64
# The regression is left out below the first chance. Above the second, the chain still breaks its ties.
ADDITIVE_RANGE = (1 / 3, 0.95)


@dataclass(frozen=True, eq=False)
class Inference:
    """Everything follows the line. `shares` weight the channels, and their squares add up to 1."""

    model: HMMParameters
    classes: Classes
    fdr: Array
    shares: Array
    rising: NDArray[np.bool_]
    global_p: float
    correlations: Array
    additive: float


def infer(
    channels: list[Channel], line: Line, strata: Strata, matrix: MatrixView, rng: np.random.Generator
) -> Inference:
    """It takes the permutations and sketches out of `channels`, as they are most of the memory."""
    precisions = np.array([channel.precision for channel in channels])
    shares = np.sqrt(precisions / precisions.sum())
    noise, correlations, excess = _noise(channels, line, shares)
    pieces = line.pieces(LONG_PIECE)
    # A long line gives four permutations from a sample of its pieces.
    sampled, sampled_pieces = _packed(pieces[:: -(-len(line) * 4 // PERMUTED_SITES)])
    permutations = np.nan_to_num(np.stack([channel.permutations[sampled] for channel in channels], axis=-1))
    peaks, scan_scores = scan(partial(_combined, channels, shares), line.gaps, correlations, excess)
    channels[:] = [replace(channel, permutations=np.empty((0, 0))) for channel in channels]
    condition = np.nan_to_num(np.column_stack([channel.z for channel in channels]))

    def track(z: NDArray[np.float32], sites: NDArray[np.intp] | slice) -> Track:
        return Track(z.astype(np.float64), noise[sites], line.bins[sites], 1 / excess[sites])

    observed = track(condition, slice(None))
    largest = np.sqrt(np.einsum("sc,sc->s", observed.z, observed.z).max())
    groups = Groups.covering(largest, shares, np.array([channel.df for channel in channels]))
    training, weights = _training_pieces(line, scan_scores)
    sites, training = _packed(training)
    model = HMMParameters.initial(groups, line.bin_gaps).fit(
        _cut(track(condition[sites], sites), training), training, weights
    )
    posterior, link = _posterior(observed, model, pieces), model.link[line.bins]
    del observed

    sites, short = _packed(_strongest_pieces(line, scan_scores))
    data = StandardisedData.of(strata, matrix.take_sites(line.columns[sites]))
    additive = chance_of_additive_risk(data, directions(posterior[sites]), short[:, 0])
    if additive > ADDITIVE_RANGE[0]:
        joined = (link[sites] > LEAST_LINK) & (np.diff(sites, prepend=-2) == 1)
        weight = min(additive, ADDITIVE_RANGE[1])
        posterior[sites] += weight * (block_posterior(data, joined, len(line), rng) - posterior[sites])
    classes, rising = Classes.of(posterior, link), directions(posterior) > 0
    del posterior

    columns = range(int(np.clip(PERMUTED_SITES // len(sampled), 1, PERMUTATIONS)))
    posteriors = (
        _posterior(track(permutations[:, column], sampled), model, sampled_pieces) for column in columns
    )
    fdr = false_discovery_rates(
        classes, np.concatenate([Classes.of(p, link[sampled]).error for p in posteriors])
    )
    # Unless the condition beats every permutation, no list is surer than that there is anything to find.
    if (global_p := global_p_value(peaks)) > 1 / len(peaks):
        fdr = np.maximum(fdr, global_p)
    return Inference(model, classes, fdr, shares, rising, global_p, correlations, additive)


def _noise(channels: list[Channel], line: Line, shares: Array) -> tuple[NDArray[np.int8], Array, Array]:
    """Each site's index of densities by channel, its correlation with the one before, and its excess."""
    indices = np.empty((len(line), len(channels)), dtype=np.int8)
    correlations, excess = np.zeros(len(line)), np.zeros(len(line))
    for number, share in enumerate(shares):
        own = neighbour_correlations(channels[number], line)
        correlations += share**2 * own
        excess += share**2 * excess_variance(channels[number], line, own)
        indices[:, number] = np.where(np.isnan(channels[number].z), UNTESTED, noise_index(own))
        channels[number] = replace(channels[number], sketch=np.empty((0, 0)))
    return indices, correlations, excess


def _combined(channels: list[Channel], shares: Array, sites: slice) -> NDArray[np.float32]:
    """The channels' weighted sum: the condition's column, then the permutations'."""
    total = np.zeros((sites.stop - sites.start, 1 + PERMUTATIONS), dtype=np.float32)
    for share, channel in zip(shares, channels, strict=True):
        scores = np.column_stack([channel.z[sites] * channel.deflation, channel.permutations[sites]])
        scores[np.isnan(scores[:, 0])] = 0
        total += scores * np.float32(share)
    return total


def _posterior(track: Track, model: HMMParameters, pieces: NDArray[np.intp]) -> Array:
    track, chain = _cut(track, pieces), model.chain

    def posterior(task: slice) -> Array:
        first, stop = pieces[task][0, 0], pieces[task][-1, 1]
        part = Track._make(each[first:stop] for each in track)
        return forward_backward(part, chain, pieces[task] - first)[0]

    joined, first = np.empty((len(track.z), N_CLASSES)), 0
    for part in parallel_stream(posterior, spans(len(pieces), TASK_PIECES)):
        joined[first : first + len(part)] = part
        first += len(part)
    return joined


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


def _strongest_pieces(line: Line, scan_scores: Array) -> NDArray[np.intp]:
    pieces = line.pieces(SHORT_PIECE)
    best_first = np.argsort(-np.maximum.reduceat(scan_scores, pieces[:, 0]), kind="stable")
    return pieces[np.sort(best_first[: REGRESSION_SITES // SHORT_PIECE])]


def _training_pieces(line: Line, scan_scores: Array) -> tuple[NDArray[np.intp], Array]:
    """Pieces to learn from, and their weights. A plain sample of a whole array would miss its few runs."""
    if len(line) <= TRAINING_SITES:
        pieces = line.pieces(LONG_PIECE)
        return pieces, np.ones(len(pieces))
    pieces = line.pieces(2 * SHORT_PIECE)
    peaks = np.maximum.reduceat(scan_scores, pieces[:, 0])
    # The strongest pieces are all taken, and the chance of the others falls with their rank.
    wanted, ranks = TRAINING_SITES // (2 * SHORT_PIECE), np.arange(1, len(pieces) + 1)
    scales = np.geomspace(1, len(pieces), 50)
    scale = np.interp(wanted, [np.minimum(each / ranks, 1).sum() for each in scales], scales)
    chances = np.minimum(scale / ranks, 1)
    taken = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    return pieces[np.argsort(-peaks, kind="stable")[taken]], 1 / chances[taken]
