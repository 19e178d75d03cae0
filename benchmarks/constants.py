"""What each tuned constant of the tumour fractions and the assay is worth: the figures without it."""

from collections.abc import Callable, Mapping
from unittest.mock import patch

import assay_accuracy as assay
import fraction_accuracy as fraction
import numpy as np
import pandas as pd
from anndata import AnnData
from harness import Table, publish
from sklearn.metrics import roc_auc_score

import methbridge as mb

# Each constant with a value that switches its mechanism off.
FRACTION = {
    "Weights of shallow references": ("tl._fraction.model._HALF_WEIGHT_DEPTH", 1e-6),
    "A least share of 3%": ("tl._fraction.model._LEAST_SHARE", 0),
    "The healthy kinds' directions": ("tl._fraction.model._HEALTHY_KIND_SD", 0),
    "The tumour kinds' directions": ("tl._fraction.model._TUMOR_KIND_SD", 0),
    "Shrinkage of the controls' components": ("tl._fraction.model._HEALTHY_COMPONENT_SD", 1),
    "Principal components": ("tl._fraction.model._MOST_COMPONENTS", 0),
    "Each site's own dispersion": ("tl._fraction.model._PRIOR_CONTROLS", 1e9),
    "Incomplete conversion": ("tl._fraction.model._CONVERSION_SD", 0),
    "The other platform's stretch": ("tl._fraction.model._PLATFORM_SD", 0),
    "The other platform's site offsets": ("tl._fraction.model._PLATFORM_SITE_SD", 0),
    "Tumours on the controls' scale": ("tl._fraction.sites._EXTREME", 0),
    "Each kind's own zero": ("tl._fraction.estimator._PRIOR_CONTROLS", 1e9),
    "The reads' error rate": ("stats.mixture._ERROR_RATE", 1e-3),
    "Huber's weights": ("stats.mixture._HUBER_K", 1e9),
}
ASSAY = {
    "A margin of 0.2 above the cut-off": ("tl._assay.search._CLEAR_SIGNAL", 1e-6),
    "The steep penalty for a level in controls": ("tl._assay.search._QUIETNESS_POWER", 1),
    "The discount for a single probe": ("tl._assay.search._SINGLE_PROBE_DISCOUNT", 0),
    "The least gain of a panel's member": ("tl._assay.search._LEAST_GAIN", 1e-9),
    "The measurement error of a beta": ("tl._assay.levels._MEASUREMENT_SD", 0),
    "Shrinkage of the controls' spread": ("tl._assay.levels._PRIOR_DF", 1e-6),
}


def without_each(constants: Mapping[str, tuple[str, float]], figures: Callable[[], list[str]]) -> Table:
    yield "Nothing", *figures()
    for name, (place, neutral) in constants.items():
        with patch(f"methbridge.{place}", neutral):
            yield name, *figures()


def unevenly_deep(adata: AnnData) -> AnnData:
    """Every second sample keeps a twentieth of its reads."""
    rng, adata = np.random.default_rng(0), adata.copy()
    depth = adata.layers["coverage"][::2].astype(int)
    methylated = np.rint(np.nan_to_num(adata.X[::2]) * depth).astype(int)
    kept = rng.binomial([methylated, depth - methylated], 0.05)
    adata.layers["coverage"][::2] = depth = kept.sum(axis=0)
    adata.X[::2] = kept[0] / np.where(depth, depth, np.nan)
    return adata


def fraction_figures() -> list[str]:
    cfdna, tumors = fraction.cfdna(3372), fraction.tumors_of(3372)
    samples = fraction.part(cfdna, "kind == 'dilution' and tumor_fraction in [0.001, 0.005, 0.2]")
    blood = fraction.part(cfdna, fraction.BLOOD["White and sorted cells"])
    diluted, *harder = (
        mb.tl.tumor_fraction(own, tumors=references, controls=controls).join(samples.obs)
        for own, references, controls in (
            (samples, tumors, blood),
            (samples[::3], unevenly_deep(tumors), unevenly_deep(blood)),
            (samples[::3], tumors[::9], blood),
        )
    )
    fifth = diluted[diluted["tumor_fraction"] == 0.2]
    origin = fifth["origin"].astype(object).map(fraction.ORGANS) == fifth["condition"].astype(object)

    plasmas = fraction.part(fraction.cfdna(294), "kind == 'plasma'")
    is_cancer = plasmas.obs["condition"] != "control"
    by_plasma, by_cells = (
        mb.tl.tumor_fraction(plasmas, tumors=fraction.tumors_of(294), controls=controls)
        for controls in (
            plasmas[~is_cancer],
            fraction.part(fraction.cfdna(294), fraction.BLOOD["White and sorted cells"]),
        )
    )
    errors = [
        (table["fraction"] - table["level"]).abs().mean()
        for table in fraction.mixed_arrays("tcga_luad_450k", 3).values()
    ]
    return [
        fraction.auroc(diluted, 0.005),
        " / ".join(
            f"{(each['fraction'] - each['tumor_fraction']).abs().mean():.1%}" for each in (diluted, *harder)
        ),
        f"{origin.mean():.0%}",
        f"{roc_auc_score(is_cancer, by_plasma['fraction']):.2f}",
        " / ".join(f"{share:.0%}" for share in by_cells["detected"].groupby(is_cancer).mean()[::-1]),
        " / ".join(f"{error:.1%}" for error in errors),
    ]


def fraction_constants() -> Table:
    dilutions = (
        "Dilutions: AUROC at 0.5%",
        "Mean error / with uneven depths / with two tumours",
        "Origin right at 20%",
    )
    plasmas = "Plasmas: AUROC", "Cancers / controls detected against blood cells"
    yield "Without", *dilutions, *plasmas, "Mean error in arrays / reads / across"
    yield from without_each(FRACTION, fraction_figures)


def assay_constants() -> Table:
    single = "Windows under 0.08", "Sensitivity", "Specificity"
    yield "Without", *single, "Panel's sensitivity", "Panel's specificity"
    splits = [
        [assay.halves(adata, seed) for adata in map(assay.cohort, names) for seed in assay.SEEDS[:5]]
        for names in (assay.TUNED, assay.KEPT_OUT)
    ]

    def shares(own: list[list[AnnData]]) -> list[float]:
        top = pd.concat(assay.judged(*halves, folds=0) for halves in own)
        means = top[["new_sensitivity", "new_specificity", "panel_new", "panel_new_specificity"]].mean()
        return [(top["new_level"] < assay.QUIET).mean(), *means]

    yield from without_each(ASSAY, lambda: list(map("{:.0%} / {:.0%}".format, *map(shares, splits))))


if __name__ == "__main__":
    publish({table.__name__: table for table in (fraction_constants, assay_constants)})
