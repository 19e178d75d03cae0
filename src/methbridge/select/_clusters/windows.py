"""Moderated t-tests of all windows of neighbouring sites, under the true labels and under permutations."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compiled import compiled
from methbridge._runtime.parallel import parallel_stream
from methbridge.matrix.blocks import evenly_spaced
from methbridge.select._clusters.neighbours import Neighbours
from methbridge.select._clusters.priors import PRIORS, Priors
from methbridge.select._clusters.site_tests import SiteTests
from methbridge.select._clusters.sketch import PERMUTATIONS, UNIT, Sketcher
from methbridge.stats.empirical_bayes import variance_prior

# Longer regions are windows that touch.
LENGTHS = np.array([2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 32])
# Of windows with a prior of more weight, the few that vary much would pass for differences.
_MOST_PRIOR_DF = 30.0
_PRIOR_WINDOWS, _PIECE_SITES = 500, 2000


class Peaks(NamedTuple):
    """Windows that no stronger one overlaps. One that `extends` touches a stronger one of its sign."""

    start: Index
    stop: Index
    z: Array
    extends: NDArray[np.bool_]

    def take(self, chosen: NDArray[np.bool_]) -> "Peaks":
        return Peaks._make(each[chosen] for each in self)

    def by_site(self, n_sites: int) -> Index:
        """For each of the neighbours, the peak that it lies in, or -1."""
        steps = np.zeros(n_sites + 1, np.int32)
        steps[self.start] += np.arange(1, len(self.z) + 1)
        steps[self.stop] -= np.arange(1, len(self.z) + 1)
        return np.cumsum(steps[:-1], dtype=np.int32) - 1


class Scan(NamedTuple):
    """`null` has the |z| of the permutations' peaks, and `p_run` each site's chance of lying in a run.

    `df` has the degrees of freedom of a window's moderated variance, for each of `LENGTHS`.
    """

    peaks: Peaks
    null: Array
    p_run: Array
    df: Array


class _Sites(NamedTuple):
    """A row a site, in units of its standard deviation over all samples, which the labels do not sway.

    `effects` has a column for the true labels, and then one for each permutation. `df_shares` has the
    share of the design's degrees of freedom that a site's gaps leave it.
    """

    effects: NDArray[np.float32]
    residuals: NDArray[np.float32]
    df_shares: NDArray[np.float32]
    room: Index


class _Noise(NamedTuple):
    """The prior of a window's variance by its length, and each group's usual share of that variance."""

    df: float
    prior_df: Array
    prior_variance: Array
    usual_shares: Array


def scan_windows(t: Array, tests: SiteTests, neighbours: Neighbours, *, permute: bool = True) -> Scan:
    """`t` has a statistic for each column of the study. The noise is that of the adjusted test."""
    if not len(neighbours):
        nowhere, nothing = np.empty(0, np.intp), np.empty(0)
        return Scan(
            Peaks(nowhere, nowhere, nothing, np.empty(0, bool)), nothing, nothing, np.ones(len(LENGTHS))
        )
    sketcher, columns = tests.sketcher, neighbours.columns

    def standardised(rows: slice | Index) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return _standardised(t, tests, columns[rows])

    some = np.arange(0, len(neighbours), 1 + len(neighbours) // 2**20)
    starts = (evenly_spaced(some[neighbours.room[some] >= n], _PRIOR_WINDOWS) for n in LENGTHS)
    windows = (first[:, None] + np.arange(n) for first, n in zip(starts, LENGTHS, strict=True))
    noise = _noise([standardised(rows)[1].sum(axis=1) for rows in windows], sketcher)
    is_case = sketcher.is_case[: None if permute else 1].astype(np.float32)
    contrasts = np.pad(sketcher.contrasts, [(1, 0), (0, 0)])[: len(is_case)]

    # The variance of a small group is too uncertain to tell that only some of its members differ.
    power = PRIORS.subgroup_power * float(np.interp(noise.df, PRIORS.subgroup_df, (0, 1)))
    priors = PRIORS._replace(subgroup_power=power)

    def scan_piece(piece: slice) -> tuple[Peaks, Array, Array]:
        room = np.minimum(neighbours.room[piece], np.arange(piece.stop - piece.start, 0, -1))
        effects, own = standardised(piece)
        sites = _Sites(own @ contrasts.T, own, tests.df_shares[columns[piece]], room)
        sites.effects[:, 0] = effects
        candidates, odds = _test_windows(sites, is_case, noise, priors)
        sizes = (candidates[:, 2] - candidates[:, 1]).clip(None, PRIORS.favoured_length)
        candidates[:, 3] *= (sizes / 2) ** PRIORS.length_power
        candidates = candidates.take(np.argsort(-np.abs(candidates[:, 3])), axis=0)
        labelling, start, stop = candidates[:, :3].T.astype(np.intp, order="C")
        z = candidates[:, 3].copy()
        kept, extends = _keep_peaks(labelling, start, stop, z, room)
        seen = kept & (labelling == 0)
        peaks = Peaks(start[seen] + piece.start, stop[seen] + piece.start, z[seen], extends[seen])
        return peaks, np.abs(z[kept & ~extends & ~seen]), _run_probabilities(odds).clip(0, 1).astype(t.dtype)

    peaks, null, p_run = zip(*parallel_stream(scan_piece, neighbours.pieces(_PIECE_SITES)), strict=True)
    joined = Peaks(*map(np.concatenate, zip(*peaks, strict=True)))
    return Scan(joined, np.concatenate(null), np.concatenate(p_run), noise.df + noise.prior_df)


def _standardised(
    t: Array, tests: SiteTests, columns: Index
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Some sites' effects and residuals, in the units of `_Sites`. Without residuals, an effect is 0."""
    t, df = t[columns], tests.adjusted["df"][columns]
    scales = np.sqrt((df + 1) / (df + t * t)) * (tests.df_shares[columns] > 0)
    lengths = scales * np.sqrt(tests.residual_share[columns] * (tests.sketcher.df / UNIT**2))
    effects, lengths = (
        np.where(np.isnan(each), 0, each).astype(np.float32) for each in (t * scales, lengths)
    )
    return effects, tests.sketches[columns] * lengths[..., None]


def _noise(sums: list[NDArray[np.float32]], sketcher: Sketcher) -> _Noise:
    """From the summed residuals of some windows of each length."""
    df, is_case = max(sketcher.df, 1.0), sketcher.is_case[0]
    prior_df, prior_variance = np.zeros((2, len(LENGTHS)))
    squares = [np.square(each, dtype=np.float64).sum(axis=1) for each in sums]
    for k, of_length in enumerate(squares):
        # Where a length has few windows, its prior is that of the length before.
        if len(of_length) >= 20 or not k:
            whole = np.full(len(of_length), float(round(df)))
            prior_df[k], prior_variance[k] = variance_prior(of_length * whole / df, whole)
        else:
            prior_df[k], prior_variance[k] = (
                prior_df[k - 1],
                prior_variance[k - 1] * LENGTHS[k] / LENGTHS[k - 1],
            )
    usual = np.ones(2)
    if is_case.any():
        share = np.median(np.square(sums[0][:, is_case]).sum(axis=1) / squares[0].clip(1e-30))
        usual = np.clip([(1 - share) / np.mean(~is_case), share / np.mean(is_case)], 1e-3, 1)
    return _Noise(df, np.minimum(prior_df, _MOST_PRIOR_DF), prior_variance, usual)


def t_to_z(t: Any, df: Any) -> Any:
    """The normal score with the tail area of `t` (Wallace 1959). It never underflows."""
    return np.copysign(np.sqrt(df * np.log1p(t * t / df)) * (8 * df + 1) / (8 * df + 3), t)


_compiled_t_to_z = compiled(t_to_z)


@compiled
def _test_windows(
    sites: _Sites, is_case: NDArray[np.float32], noise: _Noise, priors: Priors
) -> tuple[Array, Array]:
    """Rows of labelling, start, stop and z for the strong windows, and all windows' odds of being a run.

    Labelling 0 is the true one. A permutation takes its effect and one degree of freedom from the residuals.
    """
    n_sites, longer = len(sites.room), (1 - 1 / priors.run_length) ** (LENGTHS - 1.0)
    candidates, odds = [(0.0, 0.0, 0.0, 0.0)][:0], np.zeros((n_sites, len(LENGTHS)))
    # A window stands for the lengths since the one before it.
    prior_odds = priors.run_rate * -np.diff(np.append(1.0, longer))
    case_share = is_case[0].mean() if priors.subgroup_power > 0 else 0.0
    most_gain = priors.most_variance_ratio**priors.subgroup_power if case_share > 0 else 1.0
    weakest = (priors.least_region_z / most_gain) ** 2
    residuals, effects = _running_sums(sites.residuals), _running_sums(sites.effects)
    df_shares = _running_sums(sites.df_shares.reshape(-1, 1))[0]
    for k, length in enumerate(LENGTHS[sites.room.max() >= LENGTHS]):
        all_squares, strongest = _window_squares(residuals, length)[0], _window_squares(effects, length)[1]
        prior_df, prior_squares = noise.prior_df[k], noise.prior_df[k] * noise.prior_variance[k] + 1e-9
        for start in range(n_sites - length + 1):
            if sites.room[start] < length:
                continue
            stop = start + length
            kept = (df_shares[stop] - df_shares[start]) / length
            squares, df = all_squares[start] * kept, noise.df * kept
            # Smaller effects cannot reach the least z-score of a region, and half that gives a run no odds.
            least = weakest * (squares + prior_squares) / (df + prior_df + weakest)
            for labelling in range(len(effects) if strongest[start] >= least else 1):
                effect = np.float64(effects[labelling, stop] - effects[labelling, start])
                if effect**2 < (least if labelling else least / 4):
                    continue
                taken = effect**2 if labelling else 0.0
                left, own_df = max(squares - taken, 0.0), max(df - (labelling > 0), 0.5)
                variance, ratio = (left + prior_squares) / (own_df + prior_df), 1.0
                t = effect / np.sqrt(variance)
                if case_share > 0:
                    in_cases = 0.0
                    for entry in range(len(residuals)):
                        in_cases += (residuals[entry, stop] - residuals[entry, start]) ** 2 * is_case[
                            labelling, entry
                        ]
                    of_cases, quieter = (
                        min(max(in_cases * kept - taken * (1 - case_share), 0.0), left),
                        variance,
                    )
                    for group, own in enumerate((left - of_cases, of_cases)):
                        share = case_share if group else 1 - case_share
                        usual = 1.0 if labelling else noise.usual_shares[group]
                        quieter = min(quieter, (own / usual + prior_squares) / (own_df * share + prior_df))
                    ratio = min(variance / quieter, priors.most_variance_ratio)
                # An upper bound of z spares most permutations the logarithms.
                if labelling and abs(t) * (1 + priors.subgroup_power * (ratio - 1)) < priors.least_region_z:
                    continue
                z = _compiled_t_to_z(t, own_df + prior_df) * (
                    ratio**priors.subgroup_power if ratio > 1 else 1
                )
                if abs(z) >= priors.least_region_z:
                    candidates.append((float(labelling), float(start), float(stop), z))
                if not labelling:
                    signal = (priors.run_effect * length) ** 2 / variance
                    evidence = min(z * z / 2 * signal / (1 + signal), 600.0)
                    odds[start, k] = prior_odds[k] * np.exp(evidence) / np.sqrt(1 + signal)
    table = np.empty((len(candidates), 4))
    for row, candidate in enumerate(candidates):
        table[row, 0], table[row, 1], table[row, 2], table[row, 3] = candidate
    return table, odds


@compiled
def _running_sums(by_site: NDArray[np.float32]) -> NDArray[np.float32]:
    """A row for each column of `by_site`, with its sums over the first 0, 1, 2 and more sites."""
    sums = np.zeros((by_site.shape[1], len(by_site) + 1), np.float32)
    for site in range(len(by_site)):
        for row in range(len(sums)):
            sums[row, site + 1] = sums[row, site] + by_site[site, row]
    return sums


@compiled
def _window_squares(
    sums: NDArray[np.float32], length: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """By start, the total and the largest of the rows' squared sums over a window."""
    n_windows = sums.shape[1] - length
    totals, largest = np.zeros(n_windows, np.float32), np.zeros(n_windows, np.float32)
    for row in range(len(sums)):
        before, after = sums[row, :n_windows], sums[row, length:]
        for start in range(n_windows):
            square = (after[start] - before[start]) * (after[start] - before[start])
            totals[start] += square
            largest[start] = square if square > largest[start] else largest[start]
    return totals, largest


@compiled
def _keep_peaks(
    labelling: Index, start: Index, stop: Index, z: Array, room: Index
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Of windows that come strongest first: which are peaks under their labelling, and which extend one."""
    kept, extends = np.zeros(len(z), np.bool_), np.zeros(len(z), np.bool_)
    all_signs = np.zeros((1 + PERMUTATIONS, len(room)), np.int8)
    for k in range(len(z)):
        signs = all_signs[labelling[k]]
        overlaps = False
        for site in range(start[k], stop[k]):
            overlaps |= signs[site] != 0
        if overlaps:
            continue
        kept[k], sign = True, 1 if z[k] > 0 else -1
        before = start[k] > 0 and room[start[k] - 1] > 1 and signs[start[k] - 1] == sign
        extends[k] = before or (room[stop[k] - 1] > 1 and signs[stop[k]] == sign)
        signs[start[k] : stop[k]] = sign
    return kept, extends


@compiled
def _run_probabilities(odds: Array) -> Array:
    """A window's chance is its odds over one plus those of all windows that overlap it, itself included."""
    covering, starting, chances = np.zeros(len(odds)), np.zeros(len(odds)), np.zeros(len(odds))
    for start in range(len(odds)):
        for k in range(len(LENGTHS)):
            if odds[start, k] > 0:
                starting[start] += odds[start, k]
                for site in range(start, start + LENGTHS[k]):
                    covering[site] += odds[start, k]
    for start in range(len(odds)):
        for k in range(len(LENGTHS)):
            if odds[start, k] > 0:
                rivals = 1 + covering[start]
                for site in range(start + 1, start + LENGTHS[k]):
                    rivals += starting[site]
                for site in range(start, start + LENGTHS[k]):
                    chances[site] += odds[start, k] / rivals
    return chances
