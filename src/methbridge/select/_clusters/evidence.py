"""The one pass over the matrix: z-scores for the condition and for permutations, and a sketch of the noise.

A permuted condition is tested on the residuals. It has the cohort's own correlation and
outliers, and no signal. The sketch is a random projection of the residuals, from which any two sites'
correlation follows without reading them together: neighbours seldom lie in neighbouring columns.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.parallel import parallel_stream
from methbridge.cohort.scale import BETA_CLIP, m_values
from methbridge.matrix.blocks import evenly_spaced, spans
from methbridge.select._clusters.line import Line
from methbridge.select._clusters.strata import Strata, Stratum
from methbridge.stats.empirical_bayes import variance_prior
from methbridge.stats.linear_model import SiteFits, fit_sites
from methbridge.study.study import Study

Single = NDArray[np.float32]
PERMUTATIONS = 19
REFERENCE_SITES = 2000
# The sketch is exact where it fits in this many numbers, and never has fewer or more columns than these.
SKETCH_CELLS, SKETCH_WIDTHS = 12_000_000, (24, 512)
# For more sites, permutations are kept in half precision, and the sketch, whose direction alone counts, in
# bytes.
COARSE_SITES = 2**20
INFLATION_SITES = 20_000
_FIELDS = 5
_NORMAL_MEDIAN = 0.6744897501960817


@dataclass(frozen=True, eq=False)
class Channel:
    """What one stratum says. Rows follow the line.

    `z` is the condition's score, and `permutations` has a column a permutation. Both are NaN where the site
    has no test. `separation` is the t-statistic with the hidden factors counted as noise, as a classifier
    meets them. `deflation` scales the condition's z-scores for a fair contest with the permutations, if there
    were no signal.
    """

    stratum: Stratum
    z: Single
    permutations: NDArray[Any]
    sketch: NDArray[Any]
    separation: Array
    df: float
    precision: float
    inflation: float
    deflation: float


def site_statistics(
    study: Study, line: Line, rng: np.random.Generator, *, hidden_factors: bool
) -> tuple[Strata, list[Channel]]:
    centres = m_values(study.summary.typical).astype(np.float32)
    reference = m_values(study.matrix.take_sites(evenly_spaced(line.columns, REFERENCE_SITES)))
    reference -= np.nanmean(reference, axis=0)
    strata = Strata.of(study.design, reference, hidden_factors=hidden_factors)
    width = int(np.clip(SKETCH_CELLS // len(line), *SKETCH_WIDTHS))
    # Projecting thousands of samples on a wide sketch would be most of the work.
    width = min(width, max(SKETCH_CELLS // 24 // len(reference), 96))
    coarse = len(line) > COARSE_SITES
    readers = [_Reader(part, width, rng) for part in strata.parts]

    def read(betas: NDArray[Any], sites: slice, weights: Array | None) -> list[_Table]:
        # Single precision halves the time of the pass. Centring keeps its sums of squares accurate.
        values = strata.cell_means(_single_m_values(betas))
        values -= centres[sites]
        variances = None if weights is None else strata.cells @ (1 / weights)
        return [_Table.split(reader.read(values, variances), coarse) for reader in readers]

    # The tables follow the line, and an untestable site's row goes to one past its end.
    places = np.full(len(centres), len(line), dtype=np.int32)
    places[line.columns] = np.arange(len(line))
    tables = [_Table.blank(len(line) + 1, reader.width, coarse) for reader in readers]
    for sites, parts in study.matrix.stream_sites(*study.weighted(read)):
        for table, part in zip(tables, parts, strict=True):
            for whole, rows in zip(table, part, strict=True):
                whole[places[sites]] = rows
    channels = [_channel(part, _Table(*(each[:-1] for each in tables.pop(0)))) for part in strata.parts]
    return strata, [channel for channel in channels if channel]


class _Table(NamedTuple):
    """One row a site. The permutations are not yet standardised."""

    fit: Single
    permutations: NDArray[Any]
    sketch: NDArray[Any]

    @classmethod
    def blank(cls, n_sites: int, width: int, coarse: bool) -> "_Table":
        kinds = (np.float32, np.float16, np.int8) if coarse else (np.float32,) * 3
        widths = _FIELDS, PERMUTATIONS, width - _FIELDS - PERMUTATIONS
        return cls(*(np.empty((n_sites, each), kind) for each, kind in zip(widths, kinds, strict=True)))

    @classmethod
    def split(cls, rows: Single, coarse: bool) -> "_Table":
        sketch = rows[:, _FIELDS + PERMUTATIONS :]
        if coarse:
            sketch = np.nan_to_num(sketch)
            sketch = np.rint(sketch * (127 / np.abs(sketch).max(axis=1, keepdims=True).clip(1e-30))).astype(
                np.int8
            )
        return cls(rows[:, :_FIELDS], rows[:, _FIELDS : _FIELDS + PERMUTATIONS], sketch)


def _single_m_values(betas: NDArray[Any]) -> Single:
    values = np.clip(betas, BETA_CLIP, 1 - BETA_CLIP, dtype=np.float32)
    values /= 1 - values
    return np.log2(values, out=values)


class _Reader:
    """Turns a tile into one row a site: `_FIELDS` numbers about its fit, the permutations, the sketch."""

    def __init__(self, stratum: Stratum, sketch_width: int, rng: np.random.Generator) -> None:
        n_rows = len(stratum.condition)
        sketch = stratum.residuals(rng.standard_normal((n_rows, min(sketch_width, stratum.df))))
        # Flipping signs shuffles the labels within pairs. The jitter is for shuffles that change nothing.
        if stratum.name == "within":
            shuffled = stratum.contrast[:, None] * rng.choice([-1, 1], (n_rows, PERMUTATIONS))
        else:
            shuffled = rng.permuted(np.tile(stratum.contrast[:, None], PERMUTATIONS), axis=0)
        permutations = stratum.residuals(shuffled + 1e-6 * rng.standard_normal(shuffled.shape))
        directions = [
            stratum.basis,
            permutations / np.linalg.norm(permutations, axis=0),
            np.linalg.qr(sketch)[0],
        ]
        self.stratum, self.combine = stratum, stratum.combine.astype(np.float32)
        self.directions = np.hstack(directions).astype(np.float32)
        self.width = _FIELDS + PERMUTATIONS + sketch.shape[1]
        self.hidden = slice(stratum.nuisance.shape[1], stratum.basis.shape[1] - 1)
        self.is_identity = self.combine.shape[1] == n_rows and (self.combine.data == 1).all()

    def read(self, cells: Single, variances: Array | None) -> Single:
        """`variances` are the factors by which low read depth raises those of the cells."""
        stratum, n_model = self.stratum, self.stratum.basis.shape[1]
        rows, hidden = cells if self.is_identity else self.combine @ cells, self.hidden
        if variances is not None:
            weights = self.combine.power(2).sum(axis=1)[:, None] / (self.combine.power(2) @ variances)
            return self._read_unevenly(rows, weights).astype(np.float32)
        squares = np.einsum("is,is->s", rows, rows)
        projected = rows.T @ self.directions
        model = projected[:, :n_model]
        result = np.empty((len(squares), self.width), dtype=np.float32)
        result[:, 0] = model[:, -1] - model[:, hidden] @ stratum.imbalance
        result[:, 1] = 1 + stratum.imbalance @ stratum.imbalance
        left = squares - np.einsum("sk,sk->s", model, model)
        result[:, 2] = np.where(left > 1e-6 * squares, left, 0)
        result[:, 3] = stratum.df
        result[:, 4] = np.einsum("sk,sk->s", model[:, hidden], model[:, hidden])
        result[:, _FIELDS:] = projected[:, n_model:]
        if len(holed := np.flatnonzero(np.isnan(squares))):
            result[holed] = self._read_unevenly(rows[:, holed], None)
        return result

    def _read_unevenly(self, rows: Single, weights: Array | None) -> Array:
        """The test is exact. Permutations and sketch see nearly its residuals, with zeros in the gaps."""
        stratum, observed = self.stratum, ~np.isnan(rows)
        incomplete = np.zeros(rows.shape[1], bool)
        fit = SiteFits.of(fit_sites(rows.astype(np.float64), incomplete, stratum.design, 0.0, weights))
        precision = (observed if weights is None else observed * weights / weights.max(axis=0)).astype(
            np.float32
        )
        basis = self.directions[:, : stratum.basis.shape[1]]
        rows = np.where(observed, rows, 0)
        share = np.maximum(basis.T**2 @ precision, 0.5)
        model = basis.T @ (rows * precision) / share
        model += basis.T @ ((rows - basis @ model) * precision) / share
        residuals = (rows - basis @ model) * np.sqrt(precision)
        wanted = fit.residual_squares * stratum.df / np.maximum(fit.df, 1)
        scale = np.sqrt(wanted / np.einsum("is,is->s", residuals, residuals).clip(1e-20))
        projected = residuals.T @ self.directions[:, len(model) :] * scale[:, None]
        return np.column_stack([*fit.as_rows()[:4], (model[self.hidden] ** 2).sum(axis=0), projected])


def _channel(stratum: Stratum, table: _Table) -> Channel | None:
    effect, _, squares, df, _ = table.fit.T
    usable, permutations = (df > 0) & (squares > 0), table.permutations
    if not usable.any() or np.isnan(effect).all():
        return None
    prior_df, prior_variance = variance_prior(
        squares[usable].astype(np.float64), df[usable].astype(np.float64)
    )
    prior_df = min(prior_df, df.sum(dtype=np.float64))
    floor = np.float32(max(prior_df * prior_variance, 1e-6))

    def moderated(rows: Any) -> tuple[Array, ...]:
        """The effect, its precision, the degrees of freedom, the squares, and the hidden factors' squares."""
        effect, unscaled, squares, df, hidden = table.fit[rows].T.astype(np.float64, order="C")
        squares, df = squares + prior_df * prior_variance, df + prior_df
        squares[(squares <= 0) | np.isnan(effect)] = np.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            return effect, df / (unscaled * squares), df, squares, hidden

    def standardised(rows: slice) -> tuple[Array, Single, Array]:
        effect, precision, df, squares, hidden = moderated(rows)
        # A permutation takes its sum of squares and one degree of freedom from the residuals.
        seen, permutation_df = (
            permutations[rows].astype(np.float32),
            np.maximum(df - 1, 1).astype(np.float32)[:, None],
        )
        left = np.maximum(squares.astype(np.float32)[:, None] - seen**2, floor)
        with np.errstate(invalid="ignore", divide="ignore"):
            t = effect * np.sqrt(precision)
            separation = np.nan_to_num(t * np.sqrt(squares / (squares + hidden)))
            return t_to_z(t, df), t_to_z(seen * np.sqrt(permutation_df / left), permutation_df), separation

    z, separation, parts = np.empty(len(df), np.float32), np.empty(len(df)), spans(len(df), 2**14)
    for results, rows in zip(parallel_stream(standardised, parts), parts, strict=True):
        z[rows], permutations[rows], separation[rows] = results
    tested = evenly_spaced(np.flatnonzero(~np.isnan(z)), INFLATION_SITES)
    found = _inflation(np.column_stack([z[tested], permutations[tested]]))
    # Inflation is chance up to the most that a permutation has. The further it goes past that, the more is
    # signal.
    by_chance = max(found[1:].max(), 1)
    inflation = np.minimum(found, by_chance**2 / found).clip(1)
    z /= np.sqrt(inflation[0])
    if inflation[1:].max() > 1:
        permutations /= np.sqrt(inflation[1:])
    deflation = float(np.sqrt(inflation[0] / min(found[0], by_chance)))
    precision, typical_df = (float(np.median(each)) for each in moderated(tested)[1:3])
    return Channel(
        stratum,
        z,
        permutations,
        table.sketch,
        separation,
        typical_df,
        precision / float(inflation[0]),
        float(inflation[0]),
        deflation,
    )


def t_to_z(t: NDArray[Any], df: NDArray[Any] | float) -> NDArray[Any]:
    """The normal score with the tail area of `t` (Wallace 1959). It never underflows."""
    return np.copysign(np.sqrt(np.log1p(t * t / df) * (df * ((8 * df + 1) / (8 * df + 3)) ** 2)), t)


def _inflation(tested: Single) -> Single:
    """Each column's variance at its centre, and at least 1."""
    found = (np.median(np.abs(tested), axis=0) / _NORMAL_MEDIAN) ** 2
    # Neither a noisy median of few sites nor the tenth that true markers add must pass for inflation.
    found = (1 + (found - 1) * len(tested) / (len(tested) + 100)) / 1.1
    return found.clip(1)
