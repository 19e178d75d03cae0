"""A simulated dilution series: reads of held-out tumours among reads of held-out controls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compat import check_constraints, interval
from methbridge._runtime.errors import InputError
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.shared_sites import Readings
from methbridge.stats.metrics import rate_interval

FRACTIONS = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_BLANKS = 2000


class Sources(NamedTuple):
    """Samples to draw reads from. `rows` are theirs in their cohort."""

    readings: Readings
    subjects: NDArray[Any]
    rows: Index

    @property
    def measured(self) -> NDArray[np.bool_]:
        return self.readings.depths.max(axis=1) > 0

    def take(self, rows: Any) -> "Sources":
        return Sources(self.readings.take(rows), self.subjects[rows], self.rows[rows])


@dataclass(frozen=True, eq=False)
class HeldOutTest:
    """A test with tumours and controls that had no say in it.

    `scores` takes mixtures and the rows of their controls. It gives mixtures by the test's members, and the
    test's own rule calls a mixture if any is above zero. `blanks` are other controls, which set new cut-offs
    for the depth. A test that allows for the depth itself has none.
    """

    tumors: Sources
    controls: Sources
    scores: Callable[[Readings, Index], Array]
    blanks: Sources | None = None


@dataclass(frozen=True, kw_only=True)
class Dilution:
    """As `mb.tl.detection_limit` describes them."""

    depth: int
    fractions: Sequence[float] = FRACTIONS
    specificity: float = 0.95
    sensitivity: float = 0.95
    n_mixtures: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        constraints = {
            "depth": [interval(1, 10**8, whole=True)],
            "specificity": [interval(0.5, 0.9999)],
            "sensitivity": [interval(0, 1, open_below=True)],
            "n_mixtures": [interval(10, 10**5, whole=True)],
            "seed": [interval(0, None, whole=True)],
        }
        check_constraints(constraints, vars(self), "detection_limit")
        if not (np.size(self.fractions) and all(0 <= each <= 1 for each in np.ravel(self.fractions))):
            raise InputError(f"fractions are shares from 0 to 1, and {self.fractions!r} are not.")

    def run(self, tests: Sequence[HeldOutTest]) -> pd.DataFrame:
        """One row a fraction, beginning with 0, where the rate is that of false positives."""
        tests = [test for test in tests if test.tumors.measured.any() and test.controls.measured.any()]
        if not tests:
            raise InputError("No held-out tumour and control are measured at the test's sites.")
        fractions, size = np.union1d(0.0, self.fractions), -(-self.n_mixtures // len(tests))
        results = parallel_map(partial(self._calls, fractions, size), list(enumerate(tests)), "Mixing reads")
        calls, own_calls, tumors, controls = (
            np.concatenate(each, axis=-1) for each in zip(*results, strict=True)
        )
        rows = []
        for fraction, called, own in zip(fractions, calls, own_calls, strict=True):
            # The mixtures of one person are not independent. Both people matter, so the wider interval holds.
            people = [controls, tumors] if fraction else [controls]
            lows, highs = zip(
                *(rate_interval(called, pd.factorize(each)[0], np.ones(len(each))) for each in people),
                strict=True,
            )
            rows.append((fraction, called.mean(), min(lows), max(highs), own.mean()))
        table = pd.DataFrame(
            rows, columns=["fraction", "detection_rate", "low", "high", "rate_at_own_cutoffs"]
        )
        # A test that calls too many blanks detects any fraction more easily, so its limit would flatter.
        limit = limit_of(table, self.sensitivity) if table["low"][0] <= 1 - self.specificity else np.nan
        return table.assign(depth=self.depth, sensitivity=self.sensitivity, limit=limit)

    def _calls(self, fractions: Array, size: int, task: tuple[int, HeldOutTest]) -> tuple[Any, ...]:
        rng, test = np.random.default_rng([self.seed, task[0]]), task[1]
        tumors, controls = (_drawn(each, size, rng) for each in (test.tumors, test.controls))
        mixtures = (mix(tumors.readings, controls.readings, each, self.depth, rng) for each in fractions)
        scores = np.array([test.scores(each, controls.rows) for each in mixtures])
        cutoffs = 0 if test.blanks is None else self._cutoffs(test, test.blanks, rng)
        return (scores > cutoffs).any(axis=2), (scores > 0).any(axis=2), tumors.subjects, controls.subjects

    def _cutoffs(self, test: HeldOutTest, controls: Sources, rng: np.random.Generator) -> Array:
        """The limit of blank. The members share the false positives that are allowed."""
        blanks = _drawn(controls, _BLANKS, rng)
        scores = pd.DataFrame(
            test.scores(mix(blanks.readings, blanks.readings, 0, self.depth, rng), blanks.rows)
        )
        share = 1 - (1 - self.specificity) / scores.shape[1]
        by_spread = scores.mean() + prediction_limit(share, len(set(controls.subjects))) * scores.std()
        return np.fmax(by_spread, scores.quantile(share, interpolation="higher")).to_numpy()


def prediction_limit(share: float, n: int) -> float:
    """How many standard deviations of n normal values above their mean a new one stays with this chance."""
    return special.stdtrit(n - 1, share) * np.sqrt(1 + 1 / n)


def _drawn(sources: Sources, size: int, rng: np.random.Generator) -> Sources:
    """Each measured sample about equally often, in random order."""
    return sources.take(rng.permutation(np.resize(rng.permutation(np.flatnonzero(sources.measured)), size)))


def mix(
    tumors: Readings, controls: Readings, fraction: float, depth: int, rng: np.random.Generator
) -> Readings:
    """Row by row, `depth` reads a site, each of which is the tumour's with the chance `fraction`."""
    from_tumor = rng.binomial(depth, fraction, controls.betas.shape)
    methylated = _methylated(tumors, from_tumor, rng) + _methylated(controls, depth - from_tumor, rng)
    measured = (controls.depths > 0) & ((tumors.depths > 0) | (fraction == 0))
    return Readings(measured * methylated / depth, measured * float(depth))


def _methylated(source: Readings, n_reads: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Where a sample has enough reads they are drawn without replacement, so its noise does not double."""
    drawn, used = np.zeros(n_reads.shape), np.flatnonzero(n_reads)
    betas, depths, n_reads = (
        source.betas.take(used).clip(0, 1),
        np.rint(source.depths.take(used)),
        n_reads.take(used),
    )
    enough = (n_reads <= depths) & (depths < 10**9)
    good = np.rint(betas[enough] * depths[enough]).astype(np.int64)
    drawn.put(used[enough], rng.hypergeometric(good, depths[enough].astype(np.int64) - good, n_reads[enough]))
    drawn.put(used[~enough], rng.binomial(n_reads[~enough], betas[~enough]))
    return drawn


def limit_of(table: pd.DataFrame, sensitivity: float) -> float:
    """The fraction from which on the rate is at least `sensitivity`, interpolated on a log scale, or NaN."""
    fractions, rates = table.loc[table["fraction"] > 0, ["fraction", "detection_rate"]].to_numpy().T
    first = np.flatnonzero(rates < sensitivity).max(initial=-1) + 1
    if first == len(rates):
        return np.nan
    around = slice(max(first - 1, 0), first + 1)
    return float(np.exp(np.interp(sensitivity, rates[around], np.log(fractions[around]))))
