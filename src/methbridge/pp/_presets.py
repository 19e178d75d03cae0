"""Whole recipes: a cautious default, ChAMP's default pipeline, and the three of the CDReg paper."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from anndata import AnnData

from methbridge._runtime.compat import replace_contents
from methbridge._runtime.errors import InputError, warn
from methbridge._runtime.options import choice
from methbridge.cohort.contract import MOST_MISSING, record_step
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.sites import FLAGS
from methbridge.cohort.state import BMIQ, set_state, state_of
from methbridge.illumina.signals import DETECTED, FEWEST_BEADS, MOST_UNDETECTED
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._champ import champ_filter
from methbridge.pp._detection import mask
from methbridge.pp._filter import filter_by_test, filter_samples, filter_sites, remove_failed_samples
from methbridge.pp._impute import impute
from methbridge.pp._normalize import normalize
from methbridge.pp._step import editable
from methbridge.pp.cleaning import clean

Step = Callable[[AnnData], object]


def _default(adata: AnnData) -> None:
    clean(adata)
    remove_failed_samples(adata)
    # The tests of read counts use a site however few of the samples cover it.
    filter_sites(adata, non_cpg=True, max_missing=None if "coverage" in adata.layers else MOST_MISSING)


def _bmiq_unless_done(adata: AnnData) -> None:
    if "design" in adata.var and not adata.var["design"].eq("II").any():
        warn("BMIQ is left out, since the array has only type I probes.")
    elif BMIQ not in state_of(adata).normalization:
        normalize(adata, "bmiq")


def _like_champ_filter(adata: AnnData) -> None:
    if "detection_p" in adata.layers:
        mask(adata, detection_p=DETECTED)
    filter_samples(adata, max_missing=MOST_UNDETECTED)
    filter_sites(adata, max_missing=0)
    if "beads" in adata.layers:
        with_few = MatrixView.of(adata, "beads").count(lambda beads: beads < FEWEST_BEADS)[1] / adata.n_obs
        filter_sites(adata, mask=adata.var_names[with_few >= 0.05])
    flagged = bool(set(FLAGS) & set(with_published_flags(adata.var)))
    if not flagged:
        warn("The annotation marks no SNP-affected or cross-reactive probes, so none are removed as such.")
    filter_sites(adata, non_cpg=True, sex_chromosomes=True, flagged=flagged)


_COMPLETE: list[Step] = [
    partial(filter_sites, sex_chromosomes=True, max_missing=0.3),
    partial(filter_samples, max_missing=0.3),
    impute,
]
_CHAMP: list[Step] = [
    filter_samples,
    champ_filter,
    partial(impute, method="r.champ"),
    partial(normalize, method="r.champ_bmiq"),
]
# The steps without labels, then the paper's largest p-value and smallest gene.
PRESETS: dict[str, tuple[list[Step], tuple[float, int] | None]] = {
    "default": ([_default], None),
    "r.champ": (_CHAMP, None),
    "cdreg_450k": ([*_COMPLETE, _bmiq_unless_done], (0.005, 20)),
    "cdreg_epic": ([_like_champ_filter, _bmiq_unless_done], (0.05, 5)),
    "r.cdreg_epic": (_CHAMP, (0.05, 5)),
    "cdreg_wgbs": ([partial(mask, min_coverage=20), *_COMPLETE], (0.005, 20)),
}


def preprocess(
    adata: AnnData,
    preset: str = "default",
    *,
    case: object = None,
    control: object = None,
    condition: str = "condition",
    copy: bool = False,
) -> AnnData | None:
    """Run a preset sequence of preprocessing steps. If a step fails, the cohort stays as it was.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    preset
        `"default"` is `mb.pp.clean`, and removes failed samples, non-CpG probes, and on arrays the poor
        sites. `"r.champ"` is ChAMP's filter, imputation and BMIQ. `"cdreg_450k"`, `"cdreg_epic"`,
        `"r.cdreg_epic"` and `"cdreg_wgbs"` follow the CDReg paper, whose t-test uses the labels.
    case, control, condition
        The contrast of that t-test.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    None, or the changed cohort if `copy` is true. `mb.pp.history` lists the steps, and `mb.pp.removed` lists
    the sites and samples that they removed.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(10)
    >>> adata.X[0, :2000] = float("nan")
    >>> mb.pp.preprocess(adata)
    >>> mb.pp.removed(adata)["kind"].to_dict()
    {'sample0000': 'sample', 'ch.6.169008488F': 'site', 'ch.17.480931F': 'site'}
    """
    unlabelled, screen = PRESETS[choice(preset, PRESETS, "preset")]
    if screen and (case is None or control is None):
        raise InputError(f"The preset {preset} filters by a t-test, so it needs case and control.")
    result = editable(adata, copy=True)
    for step in unlabelled:
        step(result)
    # A recipe has limits of its own, which the default cleaning must not overrule later.
    result.var = with_published_flags(result.var)
    set_state(result, replace(state_of(result), cleaned=True))
    if screen:
        contrast: dict[str, Any] = {"case": case, "control": control, "condition": condition}
        filter_by_test(result, **contrast, max_p=screen[0])
        filter_sites(result, min_gene_size=screen[1])
    record_step(result, "preprocess", preset=preset.lower(), samples=result.n_obs, sites=result.n_vars)
    if copy:
        return result
    replace_contents(editable(adata, copy=False), result)
    return None
