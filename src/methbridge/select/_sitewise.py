"""The common ground of site-wise tests: their scale, p-values, q-values and scores."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array
from methbridge._runtime.compat import interval
from methbridge.cohort.scale import BETA_CLIP, SCALE_NAMES
from methbridge.select._base import Columns, Selector, relative
from methbridge.stats.p_values import benjamini_hochberg, f_test_p, minus_log_p, q_values_within, two_sided_p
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

    _parameter_constraints: ClassVar = {
        "fdr": [interval(0, 1)],
    }

    @property
    def effect_scale(self) -> str:
        """The unit of `effect`, in words."""
        return SCALE_NAMES[self.scale_]

    def _columns_of(self, study: Study) -> Columns:
        """A site that is set aside cannot sway another's p-value, so it gets its figures, though no rank."""
        if self.record.gives_regions or study.exclusions is None:
            return self._score(study)
        columns = self._score(study.with_design(study.design, screen=None))
        for name in [name for name in columns if name.startswith("q_value")]:
            p_values = columns[name.replace("q_value", "p_value", 1)]
            columns[name] = q_values_within(study.testable, p_values, columns[name], self.fdr)
        return columns | {
            "score": relative(np.where(study.testable, columns["score"], np.nan)),
            "selected": columns["selected"] & (columns["q_value"] <= self.fdr),
        }

    def _begin(self, study: Study) -> None:
        self.info_["scale"] = self.scale_ = study.scale_for(self.scale)
        if self.scale_ == "m":
            study.require_betas()
            self.info_["beta_clip"] = BETA_CLIP

    def _columns(
        self,
        effect: NDArray[np.float64],
        t: NDArray[np.float64],
        df: NDArray[np.float64],
        p_values: NDArray[np.float64] | None = None,
        q_values: NDArray[np.float64] | None = None,
        *,
        se: Array | None = None,
    ) -> Columns:
        """The table of a t-test. Untested sites have NaN in `t`."""
        p_values = two_sided_p(t, df) if p_values is None else p_values
        q_values = benjamini_hochberg(p_values) if q_values is None else q_values
        if se is None:
            with np.errstate(divide="ignore", invalid="ignore"):
                se = effect / t
        return {
            "score": relative(minus_log_p(p_values, t, df)),
            "p_value": p_values,
            "q_value": q_values,
            "selected": q_values <= self.fdr,
            "effect": effect,
            "se": se,
            "t": t,
            "df": df,
        }

    def _confirmed(self, study: Study, columns: Columns, check: Columns) -> Columns:
        """`columns` with each p-value raised to that of a second test, so that both must find a site."""
        names = [] if "effect" in columns else study.description.contrasts
        for suffix in ("", *(f"[{name}]" for name in names)):
            p_values = np.maximum(columns[f"p_value{suffix}"], check[f"p_value{suffix}"])
            columns |= {f"p_value{suffix}": p_values, f"q_value{suffix}": benjamini_hochberg(p_values)}
        # Where p underflows, the first test breaks the ties.
        evidence = -np.log(np.maximum(columns["p_value"], 1e-300))
        evidence += np.where(columns["p_value"] < 1e-300, columns["score"], 0)
        return columns | {"score": relative(np.abs(evidence)), "selected": columns["q_value"] <= self.fdr}

    def _joint_columns(
        self, study: Study, effects: Array, errors: Array, f: Array, tested_df: Array, df: Array
    ) -> Columns:
        """The table of an F-test, with a t-test of each contrast."""
        p_values, evidence = f_test_p(f, tested_df, df)
        q_values = benjamini_hochberg(p_values)
        columns = {
            "score": relative(evidence),
            "p_value": p_values,
            "q_value": q_values,
            "selected": q_values <= self.fdr,
            "F": f,
            "df": df,
        }
        for name, effect, se in zip(study.description.contrasts, effects, errors, strict=True):
            p_values = two_sided_p(effect / se, df)
            found = {"effect": effect, "se": se, "p_value": p_values, "q_value": benjamini_hochberg(p_values)}
            columns |= {f"{kind}[{name}]": values for kind, values in found.items()}
        return columns
