"""Epigenome-wide association studies, from a formula over the sample sheet."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import pandas as pd
from anndata import AnnData

from methbridge.cohort.scale import Scale
from methbridge.study.specification import Specification
from methbridge.tl._analysis import Analysis
from methbridge.tl._consortium import characteristics, consortium_markers
from methbridge.tl._keep import check_key, kept_in
from methbridge.tl._methods import named_selector


class Association(NamedTuple):
    """What `association` returns.

    Attributes
    ----------
    markers
        The table of `mb.tl.ewas`.
    regions
        The table of `mb.tl.regions`, or None for a method that gives none.
    samples
        The samples that were used, with the model's variables and the surrogates.

    Examples
    --------
    >>> result = mb.tl.association(mb.datasets.blood_cohort(40), "~ age + sex", test="age")
    >>> markers, regions, samples = result
    >>> list(samples)
    ['age', 'sex']
    """

    markers: pd.DataFrame
    regions: pd.DataFrame | None
    samples: pd.DataFrame

    @property
    def characteristics(self) -> pd.DataFrame:
        """A summary of each variable, in all samples and in each tested group, which names no sample."""
        return characteristics(self.samples, self.markers)


def ewas(
    adata: AnnData,
    formula: str = "~ 1",
    *,
    test: str | Sequence[str] | None = None,
    contrast: Sequence[Any] | None = None,
    survival: Sequence[Any] | None = None,
    method: str | None = None,
    subject: str | None = "subject",
    scale: Scale = "m",
    surrogates: int | Literal["auto"] | None = None,
    trim: float | None = None,
    join_replicates: bool = True,
    clean: bool = True,
    seed: int = 0,
    key_added: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Test every site for association with a trait, a factor, a contrast or survival.

    Parameters
    ----------
    adata
        Betas in `X`, the sample sheet in `obs`, and `chrom`, `pos` and `gene` in `var` where known.
    formula
        The model, over the columns of `obs`, such as `"~ age + sex"`. Samples that lack one are left out.
    test
        A term of the formula, or several. More than one coefficient is tested by F.
    contrast
        A factor, a level and the level to compare it with, from the fit to all groups. A side may be a list
        of levels, which are averaged. Several contrasts are tested together and each alone.
    survival
        The columns of times and of events. The times may stand in two columns, of the events and of the last
        follow-up. Where the labels are unclear, a third entry names the event's, and a fourth the others.
    method
        `moderated_t` by default, or `cox` with `survival`. Others are `robust`, `diffvar`, `r.limma`, and for
        regions `clusters` and `r.dmrcate`.
    subject
        The column of `obs` that names each sample's subject, or None if the samples are unrelated.
    scale
        `"m"` for M-values, or `"beta"`.
    surrogates
        `"auto"` or a number, to adjust for hidden factors such as unrecorded batches.
    trim
        Take betas for missing that lie this many interquartile ranges outside their site's quartiles.
        Consortia usually ask for 3.
    join_replicates, clean, seed, **options
        As for `mb.tl.select`.
    key_added
        Also keep the table in `adata.uns` under this name. Otherwise `adata` is not changed.

    Returns
    -------
    The marker table of `mb.tl.select`. With several effects, each has columns like `effect[III vs I]`.
    `sd_beta` is each site's standard deviation. With one effect and 200 sites or more, `corrected_effect`,
    `corrected_se`, `corrected_p_value` and `corrected_q_value` are corrected by the empirical null.
    `attrs["methbridge"]` has what was `tested`, the `samples` and the `inflation`.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(40)
    >>> markers = mb.tl.ewas(adata, "~ age + sex", test="age")
    >>> best = markers[["effect", "ci_low", "ci_high", "q_value"]].head()

    Compare two levels of a factor, or model a time to an event.

    >>> adata.obs["stage"] = ["I", "II", "III", "IV"] * 10
    >>> markers = mb.tl.ewas(adata, "~ stage + sex", contrast=("stage", "III", "I"))
    >>> adata.obs["time"], adata.obs["event"] = range(1, 41), [1, 0] * 20
    >>> markers = mb.tl.ewas(adata, "~ age", survival=("time", "event"))
    """
    return association(
        adata,
        formula,
        test=test,
        contrast=contrast,
        survival=survival,
        method=method,
        subject=subject,
        scale=scale,
        surrogates=surrogates,
        trim=trim,
        join_replicates=join_replicates,
        clean=clean,
        seed=seed,
        key_added=key_added,
        **options,
    ).markers


def association(adata: AnnData, formula: str = "~ 1", **arguments: Any) -> Association:
    """Run the study of `mb.tl.ewas`, and also return its regions and the samples as they were modelled.

    Parameters
    ----------
    adata, formula, **arguments
        As for `mb.tl.ewas`.

    Returns
    -------
    An `Association`, with the `markers`, the `regions` and the `samples`.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(40)
    >>> result = mb.tl.association(adata, "~ age + sex", test="age", surrogates=1)
    >>> list(result.samples)
    ['age', 'sex', 'surrogate_1']
    """
    specification, options = Specification.split(formula=formula, **arguments)
    key, seed = options.pop("key_added", None), options.pop("seed", 0)
    check_key(key)
    method = options.pop("method", None) or ("moderated_t" if specification.survival is None else "cox")
    analysis = Analysis.run(adata, specification, named_selector(method, seed=seed, **options), seed)
    samples = analysis.study.description.sheet.rename_axis("sample")
    return Association(kept_in(adata, key, consortium_markers(analysis)), analysis.regions(), samples)
