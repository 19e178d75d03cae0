"""Which sites are selected, which regions they form, and the one verdict on each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.arrays import Array, Index
from methbridge.matrix.blocks import by_parts
from methbridge.select._base import Columns
from methbridge.select._clusters.confounding import contradicted_by_pairs
from methbridge.select._clusters.neighbours import Neighbours
from methbridge.select._clusters.priors import PRIORS
from methbridge.select._clusters.regions import (
    described_regions,
    joined_into_blocks,
    number_regions,
    peak_q_values,
    renumbered,
    supported,
)
from methbridge.select._clusters.site_tests import SiteTests
from methbridge.select._clusters.windows import Scan, scan_windows, t_to_z
from methbridge.stats.p_values import benjamini_hochberg, q_values_within
from methbridge.study.study import Study

VERDICTS = ("run", "lone", "isolated", "supporting", "confounded", "noise", "untested")
_ONE_SIDED_Z, _TWO_SIDED_Z = 1.645, 1.96


@dataclass(frozen=True, eq=False, kw_only=True)
class Calls:
    """All but `regions` have one value a column of the study.

    Attributes
    ----------
    test
        The test that decides: the adjusted one, or where it is `contradicted`, the one within subjects.
    region
        The site's row in `regions`, or -1.
    """

    test: Columns
    contradicted: NDArray[np.bool_]
    selected: NDArray[np.bool_]
    isolated: NDArray[np.bool_]
    verdict: pd.Categorical
    p_run: Array
    region: Index
    regions: pd.DataFrame

    @classmethod
    def of(cls, study: Study, tests: SiteTests, neighbours: Neighbours, fdr: float, min_delta: float) -> Self:
        def q_values(test: Columns) -> Array:
            if study.exclusions is None:
                return test["q_value"]
            return q_values_within(study.testable, test["p_value"], test["q_value"], fdr)

        unadjusted = q_values(tests.plain) <= fdr
        significant = study.testable & (unadjusted | (tests.adjusted["q_value"] <= fdr))
        contradicted = contradicted_by_pairs(tests, neighbours, significant)
        test = _deciding_test(tests, contradicted)
        z = by_parts(t_to_z, test["t"], test["df"])
        stands_alone = _stands_alone(z, neighbours)

        # Windows that were picked for their difference between subjects could pass by chance within them.
        scan = scan_windows(np.where(contradicted, 0, tests.window_t), tests, neighbours)
        site_q = q_values(test).copy()
        least_site_q = np.fmin.reduce(site_q, where=study.testable, initial=1)
        peak_q, peak_sign = _peaks_by_site(scan, z, neighbours, least_site_q)
        # Within its region, a site must still pass a Bonferroni correction for a run of the usual length.
        in_run, test["q_value"] = z * peak_sign > 0, site_q
        run_q = np.maximum(peak_q[in_run], PRIORS.run_length * test["p_value"][in_run])
        site_q[in_run] = np.minimum(site_q[in_run], run_q)
        selected, in_peak = study.testable & (test["q_value"] <= fdr), peak_q <= fdr

        signs = np.where(in_peak, peak_sign, ((z > 0).astype(np.int8) - (z < 0)) * selected)
        region = number_regions(signs := signs[neighbours.columns], in_peak[neighbours.columns], neighbours)
        region = joined_into_blocks(region, signs, study, neighbours)
        regions = described_regions(study, tests, neighbours, region, peak_q, scan.df)
        is_kept = (regions["p_value"] <= min(fdr, 0.05)) & (regions["delta_beta"].abs() >= min_delta)
        region = renumbered(np.where(np.append(is_kept, False)[region], region, -1))
        in_region = neighbours.scatter(region >= 0, False)
        isolated = stands_alone & ~in_region
        # In a long region the strongest window takes most of the posterior, so the q-value counts too.
        p_run, is_called = neighbours.scatter(scan.p_run, 0), in_region & selected
        p_run[isolated] = 0
        p_run[is_called] = np.fmax(p_run[is_called], 1 - site_q[is_called])
        first_that_holds = {
            "untested": ~study.testable | np.isnan(z),
            "lone": selected & neighbours.scatter(np.zeros(len(neighbours), bool), True),
            "isolated": selected & isolated,
            "run": selected,
            "supporting": in_region,
            "confounded": (unadjusted & _is_explained(tests))
            | (contradicted & (tests.plain["p_value"] <= 0.05)),
        }
        codes = [np.int8(VERDICTS.index(name)) for name in (*first_that_holds, "noise")]
        verdict = np.select(list(first_that_holds.values()), codes[:-1], codes[-1])
        return cls(
            test=test,
            contradicted=contradicted,
            selected=selected,
            isolated=isolated,
            verdict=pd.Categorical.from_codes(verdict, VERDICTS),
            p_run=p_run,
            region=neighbours.scatter(region, -1),
            regions=regions[is_kept],
        )


def _is_explained(tests: SiteTests) -> NDArray[np.bool_]:
    """Whether the adjusted effect falls short of the plain one by more than its own 95% interval."""
    plain, adjusted = tests.plain["effect"], tests.adjusted
    return (plain - adjusted["effect"]) * np.sign(plain) > _TWO_SIDED_Z * adjusted["se"]


def _deciding_test(tests: SiteTests, contradicted: NDArray[np.bool_]) -> Columns:
    if tests.within is None or not contradicted.any():
        return dict(tests.adjusted)
    test = {
        name: np.where(contradicted, tests.within[name], values) for name, values in tests.adjusted.items()
    }
    return test | {"q_value": benjamini_hochberg(test["p_value"])}


def _peaks_by_site(
    scan: Scan, z: Array, neighbours: Neighbours, least_site_q: float
) -> tuple[Array, NDArray[np.int8]]:
    """The false discovery rate and the sign of the peak that each site lies in."""
    peaks = supported(scan.peaks, z[neighbours.columns])
    peak = neighbours.scatter(peaks.by_site(len(neighbours)), -1)
    q_values, signs = peak_q_values(peaks, scan.null, least_site_q), np.sign(peaks.z)
    return np.append(q_values, np.inf).astype(z.dtype)[peak], np.append(signs, 0).astype(np.int8)[peak]


def _stands_alone(z: Array, neighbours: Neighbours) -> NDArray[np.bool_]:
    """Whether a site differs while its neighbour on either side does not, by a one-sided test at 5%."""
    z, joined = z[neighbours.columns], neighbours.joined
    alone = np.zeros(len(z), bool)
    for sign in (1, -1):
        supports = sign * z >= _ONE_SIDED_Z
        is_supported = (joined & np.roll(supports, 1)) | np.roll(joined & supports, -1)
        alone |= (sign * z > PRIORS.least_isolated_z) & ~is_supported
    return neighbours.scatter(alone, False)
