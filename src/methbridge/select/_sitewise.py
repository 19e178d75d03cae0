"""The common ground of site-wise tests: their scale, p-values, q-values and scores."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from methbridge.core.matrix.blocks import spans
from methbridge.core.parallel import parallel_map
from methbridge.core.scale import BETA_CLIP
from methbridge.select._base import Columns, Selector, relative
from methbridge.select._problem import Problem


@dataclass(kw_only=True, eq=False, repr=False)
class SitewiseTest(Selector):
    """Tests each site alone.

    Parameters
    ----------
    fdr
        Sites whose Benjamini-Hochberg q-value is at most this are selected.
    """

    fdr: float = 0.05

    uses_coverage: ClassVar[bool] = True

    def _begin(self, problem: Problem) -> None:
        self.info_["scale"] = self.scale
        if problem.coverage is not None and self.uses_coverage:
            self.info_["half_weight_depth"] = problem.half_weight_depth
        if self.scale == "m":
            problem.require_betas()
            self.info_["beta_clip"] = BETA_CLIP

    def _columns(
        self,
        effect: NDArray[np.float64],
        t: NDArray[np.float64],
        df: NDArray[np.float64],
        p_values: NDArray[np.float64] | None = None,
        q_values: NDArray[np.float64] | None = None,
    ) -> Columns:
        """The table of a t-test. Untested sites have NaN in `t`."""
        p_values = two_sided_p(t, df) if p_values is None else p_values
        q_values = benjamini_hochberg(p_values) if q_values is None else q_values
        return {
            "score": relative(surprise(p_values, t, df)),
            "p_value": p_values,
            "q_value": q_values,
            "selected": q_values <= self.fdr,
            "effect": effect,
            "t": t,
        }


def two_sided_p(t: NDArray[np.float64], df: NDArray[np.float64]) -> NDArray[np.float64]:
    tails = parallel_map(lambda part: special.stdtr(df[part], -np.abs(t[part])), spans(len(t), 2**15))
    return 2 * np.concatenate(tails)


def surprise(p_values: NDArray[np.float64], t: NDArray[np.float64], df: NDArray[np.float64]) -> NDArray[Any]:
    """-log(p). Where p underflows, as it does in large cohorts, the tail's leading term stands in."""
    with np.errstate(divide="ignore"):
        result = np.abs(np.log(p_values))
    far = p_values < 1e-300
    size, df = np.abs(t[far]), df[far]
    result[far] = -stats.t.logpdf(size, df) - np.log(2 * (df + size**2) / (df * size))
    return result


def benjamini_hochberg(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    """q-values over the sites that were tested."""
    # SciPy's version sorts stably, which takes a tenth of a whole array's test and changes nothing.
    tested = np.flatnonzero(~np.isnan(p_values))
    worst_first = tested[np.argsort(-p_values[tested])]
    q_values = np.full(len(p_values), np.nan)
    adjusted = p_values[worst_first] * len(tested) / np.arange(len(tested), 0, -1)
    q_values[worst_first] = np.minimum.accumulate(adjusted)
    return q_values
