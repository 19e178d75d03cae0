"""Each sample's sex from its X and Y chromosomes, against what the sheet says."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge import r
from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing, quiet, warn
from methbridge._runtime.options import choice
from methbridge.cohort.contract import record_step
from methbridge.cohort.quality import SampleFinding, failure_causes, full_names
from methbridge.cohort.sites import SEX_LINKED, marked, on_chromosomes
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._step import editable, refuse_options
from methbridge.r.client import r_provenance, run_r
from methbridge.study.sex import CANNOT_TELL, SPELLINGS, sex_mismatches

# The 27k array's seven probes on Y glow in women too, so there the betas on X are the better guide.
_FEWEST_X, _FEWEST_Y = 20, 10


def predict_sex(
    adata: AnnData, method: str = "native", *, copy: bool = False, **options: Any
) -> AnnData | None:
    """Predict each sample's sex from its X and Y chromosomes, and warn where the sheet's `sex` disagrees.

    The prediction is "cannot tell" unless the cohort falls into two clear groups.

    Parameters
    ----------
    adata
        The cohort, which is changed in place unless `copy` is true.
    method
        `"native"` compares Y with X by intensity or coverage. With betas alone it counts the unmethylated
        sites on X, by which a tumour that has lost its inactive X looks male. `"r.minfi"` is `getSex`.
    copy
        Return a changed copy, and leave `adata` as it is.
    **options
        Further arguments of minfi's `getSex`, such as `cutoff`.

    Returns
    -------
    None, or the changed cohort if `copy` is true. `obs["predicted_sex"]` is `female`, `male` or
    `cannot tell`, and `obs["sex_score"]` is higher in males.

    Examples
    --------
    >>> annotation = mb.datasets.write_arrays("idats", n_pairs=2, faults=[])
    >>> adata = mb.read("idats", samples="idats/sheet.csv", annotation=annotation)
    >>> mb.pp.predict_sex(adata)
    >>> adata.obs["predicted_sex"].tolist()
    ['male', 'male', 'female', 'female']
    """
    method = choice(method, ("native", "r.minfi"))
    adata = editable(adata, copy)
    scores, evidence, least_gap = _scores(adata)
    if method == "native":
        refuse_options(method, options)
    elif "meth" not in adata.layers or not on_chromosomes(adata.var, "chrY").any():
        raise InputError("minfi's getSex needs intensities of probes on both X and Y.")
    predicted = _two_groups(np.where(failure_causes(adata.obs).isna(), scores, np.nan), least_gap)
    if (predicted == CANNOT_TELL).all():
        cause = "the samples are too few, or all of one sex" if evidence else "there are too few sites on X"
        warn(f"The sex check cannot tell: {cause}.")
    elif method == "r.minfi":
        with quiet():
            signals = r.as_class(adata[:, on_chromosomes(adata.var, "chrX", "chrY")], "MethylSet")
        table = run_r("minfi/predict_sex", signals, options)
        scores = (table["yMed"] - table["xMed"]).to_numpy()
        predicted = table["predictedSex"].astype(str).str.lower().map(SPELLINGS).to_numpy()
    adata.obs["predicted_sex"] = pd.Categorical(predicted, ["female", "male", CANNOT_TELL])
    adata.obs["sex_score"] = scores
    if len(wrong := adata.obs_names[sex_mismatches(adata.obs)]):
        names = listing(full_names(adata.obs)[wrong], 10)
        warn(
            SampleFinding(f"The predicted sex of {names} is not the sheet's. Samples may have been swapped.")
        )
    versions = r_provenance(["minfi"] * (method == "r.minfi"))
    record_step(adata, "predict_sex", method=method, evidence=evidence, mismatches=list(wrong), **versions)
    return adata if copy else None


def can_predict_sex(adata: AnnData) -> bool:
    return len(_sites_on_x(adata)) >= _FEWEST_X


def _sites_on_x(adata: AnnData) -> NDArray[np.intp]:
    """Without an annotation the few probes on Y count too, since the published lists do not part them."""
    return np.flatnonzero(on_chromosomes(adata.var, "chrX", "X") | marked(adata.var, SEX_LINKED))


def _scores(adata: AnnData) -> tuple[Array, str, float]:
    """A score that is higher in males, what it is, and by how much the sexes at least differ in it."""
    x, y = _sites_on_x(adata), np.flatnonzero(on_chromosomes(adata.var, "chrY", "Y"))
    if len(x) < _FEWEST_X:
        return np.full(adata.n_obs, np.nan), "", 0

    def by_sample(
        summary: Callable[[pd.DataFrame], pd.Series], sites: NDArray[np.intp], *layers: str
    ) -> Array:
        """Of the sum of some layers, with a column a sample."""
        views = [MatrixView.of(adata, layer) for layer in layers]

        def of_strip(rows: slice) -> Array:
            total = np.sum([view.read_samples(rows, sites).T for view in views], axis=0, dtype=np.float64)
            return summary(pd.DataFrame(total)).to_numpy()

        return views[0].map_samples(of_strip)

    if len(y) >= _FEWEST_Y and {"meth", "unmeth"} <= set(adata.layers):
        on_x, on_y = (by_sample(pd.DataFrame.median, each, "meth", "unmeth").clip(1) for each in (x, y))
        return np.log2(on_y / on_x), "log2 intensity of Y over X", 1.0
    if len(y) >= _FEWEST_Y and "coverage" in adata.layers:
        on_x, on_y = (
            by_sample(lambda depth: depth.fillna(0).mean() + 0.1, each, "coverage") for each in (x, y)
        )
        return np.log2(on_y / on_x), "log2 coverage of Y over X", 1.5
    shares = by_sample(lambda betas: (betas < 0.2).sum() / betas.count(), x, "X")
    return shares, "share of unmethylated sites on X", 0.15


def _two_groups(scores: Array, least_gap: float) -> NDArray[np.object_]:
    predicted = np.full(len(scores), CANNOT_TELL, dtype=object)
    ordered = np.sort(scores[~np.isnan(scores)])
    if len(ordered) < 3:
        return predicted
    # The cut that leaves the least variance within the two groups.
    below = np.arange(1, len(ordered))
    cut = below[np.argmax(np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1]))]
    low, high = np.median(ordered[:cut]), np.median(ordered[cut:])
    if high - low >= least_gap:
        # A score near the middle may be a mixed sample, or a tumour that has lost a chromosome.
        predicted[scores < low + 0.35 * (high - low)] = "female"
        predicted[scores > high - 0.35 * (high - low)] = "male"
    return predicted
