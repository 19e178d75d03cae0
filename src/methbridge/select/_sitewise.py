"""The common ground of site-wise tests: their scale, p-values, q-values and scores."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.compat import interval
from methbridge.cohort.scale import BETA_CLIP
from methbridge.select._base import Columns, Selector, relative
from methbridge.stats.p_values import benjamini_hochberg, minus_log_p, two_sided_p
from methbridge.study.study import Study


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

    _parameter_constraints: ClassVar = {
        "fdr": [interval(0, 1)],
    }

    def _begin(self, study: Study) -> None:
        self.info_["scale"] = self.scale
        if study.coverage is not None and self.uses_coverage:
            self.info_["half_weight_depth"] = study.half_weight_depth
        if self.scale == "m":
            study.require_betas()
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
            "score": relative(minus_log_p(p_values, t, df)),
            "p_value": p_values,
            "q_value": q_values,
            "selected": q_values <= self.fdr,
            "effect": effect,
            "t": t,
        }
