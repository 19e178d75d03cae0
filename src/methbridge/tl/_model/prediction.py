"""`mb.tl.predict`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import count, listing, warn
from methbridge.cohort.contract import KEY, check_cohort
from methbridge.cohort.quality import failure_causes
from methbridge.matrix.algebra import column_means
from methbridge.pp.cleaning import for_prediction, warn_of_failures
from methbridge.tl._model.evaluation import IN_TRAINING
from methbridge.tl._model.model import Model, load_model
from methbridge.tl._panel import Panel, Reads, lacks_too_many

_UNLIKE, _TOO_LITTLE = "unlike the training samples", "too few sites or reads"
# A cohort is shifted if the median of so many distances is so much above that of held-out samples.
_FEWEST_FOR_SHIFT, _SHIFTED = 8, 1.15


def predict(
    adata: AnnData,
    *,
    model: Model | str | Path,
    max_missing: float | None = None,
    call_unlike: bool = False,
    clean: bool = True,
) -> pd.DataFrame:
    """Apply a model to a cohort of any platform. A trained model treats each sample on its own.

    Parameters
    ----------
    adata
        The new cohort. Its markers are found by id, and windows also by position.
    model
        What `mb.tl.train` returned, the path of a saved model, or that of a published table of weights.
    max_missing
        The largest share of the markers that may be missing. A cohort that lacks more is refused, and a
        sample that lacks more gets no prediction. By default it is the share that the model was judged with.
    call_unlike
        Also predict for samples that are unlike the training samples. The model's figures do not hold there.
    clean
        Mask undetected values, and give no prediction for a sample that fails the quality checks.

    Returns
    -------
    One row a sample. `prediction` is missing where the model makes no call, and `reason` then says why.

    - For classes there is a probability `p_<label>` of each. With two there is also the `threshold`: a sample
      is called a case if its probability of being one is above that, which can be far from 0.5.
    - For a number, `low` and `high` are its 95% prediction interval.
    - For survival, the prediction is a log hazard ratio, and `risk_group` is low or high.

    `missing_markers` counts the markers that the sample lacks. `distance` is how far it lies from the nearest
    class, where 1 is typical, and `in_training` says whether the model was trained on it.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata[4:], case="case", control="control")
    >>> mb.tl.predict(adata[:4], model=model)["prediction"].tolist()
    ['case', 'control', 'case', 'control']
    """
    check_cohort(adata)
    model = model if isinstance(model, Model) else load_model(model)
    max_missing = model.run["max_missing"] if max_missing is None else max_missing
    if clean and not model.cleans(clean):
        warn_of_failures(adata)
    adata = model.panel.prepared(for_prediction(adata, clean=model.cleans(clean)))
    reads = model.panel.reads(adata)
    missing = np.isnan(reads.betas).sum(axis=1)
    lacks = lacks_too_many(missing, len(model.panel.markers), max_missing)
    reasons = failure_causes(adata.obs)
    reasons = reasons.mask(reasons.isna() & lacks, f"lacks over {max_missing:.0%} of the markers")
    if model.limits is None:
        inputs = _with_stand_ins(model.panel, reads.betas, max_missing).inputs(reads.betas, adata.obs)
        outputs, further = model.probabilities(inputs), dict[str, np.ndarray]()
    else:
        outputs, reasons, further = _within_limits(model, adata, reads, reasons, max_missing, call_unlike)
    for reason, samples in reasons.groupby(reasons).groups.items():
        advice = " call_unlike=True (--call-unlike) would call them all the same." * (reason == _UNLIKE)
        warn(f"No prediction for {count(len(samples), 'sample')} ({reason}): {listing(samples)}.{advice}")
    if not model.beats_chance:
        warn("The model was not shown to do better than chance, so its predictions may be noise.")
    outputs[reasons.notna()] = np.nan
    columns = model.outcome.columns(outputs, model.calibration) | {"missing_markers": missing, **further}
    table = pd.DataFrame(columns, adata.obs_names.rename("sample"))
    table["reason"] = pd.Series(reasons.to_numpy(), table.index, object)
    table.attrs[KEY] = {"clean": model.cleans(clean)}
    return table


def _within_limits(
    model: Model, adata: AnnData, reads: Reads, reasons: pd.Series, max_missing: float, call_unlike: bool
) -> tuple[Array, pd.Series, dict[str, np.ndarray]]:
    """The outputs, all reasons to make no call, and further columns."""
    reference, limits = model.reference, model.limits
    assert reference is not None
    assert limits is not None
    everything = reads.beside(model.context.reads(adata)) if model.context.markers else reads
    model.panel.require(reads.betas, max_missing, has_other_sites=not np.isnan(everything.betas).all())
    examined = reference.examine(everything)
    scores = model.classifier.scores(model.panel.inputs(examined.betas, adata.obs))
    distances, is_known = limits.likeness.distances(examined), reference.recognises(examined.fingerprints)
    is_unlike = limits.likeness.is_unlike(examined) & ~is_known & (not call_unlike)
    for reason, applies in ((_TOO_LITTLE, examined.seen < limits.least_seen), (_UNLIKE, is_unlike)):
        reasons = reasons.mask(reasons.isna() & applies, reason)
    if is_known.any():
        warn(
            f"The model was trained on {is_known.sum():,} of these {len(is_known):,} samples, as their "
            "values show. Their predictions are no validation."
        )
    new = distances[~is_known & ~np.isnan(distances)]
    if len(new) >= _FEWEST_FOR_SHIFT and np.quantile(new, 0.25) > 1 and np.median(new) > _SHIFTED:
        warn(
            f"This cohort is shifted: its samples lie {np.median(new):.1f} times as far from the training "
            "samples as held-out ones did. Another lab, platform or tissue can do that, and the model's "
            "figures may not hold here."
        )
    outputs = limits.outputs(model.calibration, scores, examined.seen)
    return outputs, reasons, {"distance": distances, IN_TRAINING: is_known}


def _with_stand_ins(panel: Panel, betas: Array, max_missing: float) -> Panel:
    """A published table may give no means. The cohort's own then stand in, as far as it has the sites."""
    means = np.where(np.isnan(panel.means), column_means(betas), panel.means)
    panel.require(betas, max_missing)
    return replace(panel, means=np.nan_to_num(means).tolist())
