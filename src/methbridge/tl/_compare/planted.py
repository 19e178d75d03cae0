"""Methods' power and false finds on the user's own cohort, from regions that are planted in it."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import clone

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError, quiet, warn
from methbridge._runtime.progress import progress
from methbridge.cohort.planting import plant_runs
from methbridge.cohort.sites import genomic_order, positions
from methbridge.matrix.layers import sharing_values
from methbridge.select import Selector
from methbridge.study.study import Study

# Twenty regions, which all cases carry or only some.
N_RUNS, CARRIERS, MAX_GAP = 20, (1.0, 0.4), 1000
# On arrays they shift by so many standard deviations, and in read counts, whose sites lie denser, by so much.
_ON_ARRAYS: dict[str, Any] = {"run_length": (3, 12), "effect": (0.9, 1.6), "uneven": True}
_IN_COUNTS: dict[str, Any] = {"run_length": (6, 30), "delta_beta": (0.15, 0.4)}


def _shape(study: Study) -> dict[str, Any]:
    return _ON_ARRAYS if study.coverage is None else _IN_COUNTS


def longest_run(study: Study) -> int:
    """The length for which the cohort has `N_RUNS` stretches of neighbours, or as many times the room."""
    sites = study.sites[study.testable]
    sites = sites.iloc[genomic_order(sites)]
    joined = (np.diff(positions(sites)) <= MAX_GAP) & (np.diff(sites["chrom"].cat.codes) == 0)
    sizes = np.bincount(np.append(0, np.cumsum(~joined)))
    shortest, longest = _shape(study)["run_length"]
    for length in range(longest, shortest - 1, -1):
        # A run can fall anywhere in its stretch, and so spoil the room for two.
        if ((sizes + length + 2) // (2 * length + 2)).sum() >= N_RUNS:
            return length
    raise InputError(f"The cohort has no room to plant {N_RUNS} runs of {shortest} neighbouring sites.")


def planted_recovery(
    adata: AnnData,
    study: Study,
    selectors: Mapping[str, Selector],
    *,
    repeats: int,
    seed: int,
) -> pd.DataFrame:
    """For each method and share of carriers, the share of planted regions `found`, and the `false_share`.

    A find is one of the method's regions, or a selected site if it gives none. It is false if it touches no
    planted region.
    """
    cohort = adata[study.rows, study.sites.index[study.testable]]
    # The planted cohort's labels are dealt out by the column `subject`.
    cohort = sharing_values(cohort, obs=cohort.obs.assign(subject=study.design.subjects), var=cohort.var)
    shape: dict[str, Any] = _shape(study) | {
        "run_length": (_shape(study)["run_length"][0], longest_run(study))
    }
    shape |= {"n_runs": N_RUNS, "max_gap": MAX_GAP, "groups": study.design.classes}
    rows, failed = list[tuple[str, float, float, int, int]](), set[str]()
    specification = replace(
        study.specification, labels=("control", "case"), condition="condition", subject="subject"
    )
    for carriers, repeat in product(CARRIERS, range(repeats)):
        with progress(f"Planting regions, round {len(rows) // len(selectors) + 1} of {2 * repeats}"):
            planted = plant_runs(cohort, carriers=carriers, seed=seed + repeat, **shape)
            with quiet():
                of_planted = Study.of_cohort(planted, specification)
            for name in [name for name in selectors if name not in failed]:
                try:
                    with quiet():
                        finds = _finds(clone(selectors[name]).fit_study(of_planted))
                except Exception as error:
                    warn(f"{name} failed on planted regions: {error}")
                    failed.add(name)
                    continue
                runs = planted.var["run"].to_numpy()
                both, n_finds = (finds >= 0) & (runs >= 0), len(np.unique(finds[finds >= 0]))
                n_false = n_finds - len(np.unique(finds[both]))
                rows.append((name, carriers, len(np.unique(runs[both])) / N_RUNS, n_false, n_finds))
    table = pd.DataFrame(rows, columns=["method", "carriers", "found", "false", "finds"])
    means = table[~table["method"].isin(failed)].groupby(["method", "carriers"], sort=False).mean()
    means.insert(1, "false_share", (means.pop("false") / means["finds"]).fillna(0))
    return means.reset_index()


def _finds(fitted: Selector) -> Index:
    """For each site, the number of the find that it belongs to, or -1."""
    if "region" in fitted.table_:
        return pd.factorize(fitted.table_["region"])[0]
    return np.where(fitted.table_["selected"], np.arange(len(fitted.table_)), -1)
