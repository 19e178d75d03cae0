"""CDReg and its ablations on ten cohorts of each simulator. The defaults were chosen on seeds below 10."""

from functools import partial

import numpy as np
from anndata import AnnData
from harness import CONTRAST, header, row
from sklearn.metrics import average_precision_score

import methbridge as mb

SEEDS = range(100, 110)
COHORTS = {
    "Setting 1": partial(mb.datasets.cdreg_simulation, 1),
    "Setting 2": partial(mb.datasets.cdreg_simulation, 2),
    "Confounded": mb.datasets.confounded_cohort,
}
FITS = {
    "defaults": {"method": "cdreg"},
    "λS = 0": {"method": "cdreg", "lambda_s": 0},
    "λC = 0": {"method": "cdreg", "lambda_c": 0},
    "published weights": {"method": "cdreg", "preset": "simulation"},
    "`sgl`": {"method": "sgl"},
    "`moderated_t`": {"method": "moderated_t"},
}


def measures(adata: AnnData, options: dict) -> list[float]:
    markers = mb.tl.select(adata, **CONTRAST, **options)
    kind = adata.var["kind"][markers.index]
    return [
        average_precision_score(kind == "marker", markers["score"]),
        markers["rank"][kind == "isolated"].mean(),
        100 * (kind[:50] == "subject_specific").mean(),
        100 * (kind[:180] == "subject_specific").mean(),
    ]


if __name__ == "__main__":
    header(
        "Cohort", "Fit", "AUPRC", "Mean rank of isolated sites", "Subject-specific in top 50", "In top 180"
    )
    for cohort, simulate in COHORTS.items():
        cohorts = [simulate(seed=seed) for seed in SEEDS]
        for fit, options in FITS.items():
            auprc, rank, top_50, top_180 = np.mean([measures(adata, options) for adata in cohorts], axis=0)
            row(cohort, fit, f"{auprc:.3f}", f"{rank:,.0f}", f"{top_50:.1f}%", f"{top_180:.1f}%")
