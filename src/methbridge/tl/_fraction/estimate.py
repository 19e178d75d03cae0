"""`mb.tl.tumor_fraction`."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.compat import check_constraints, interval
from methbridge._runtime.errors import count, listing, warn
from methbridge.cohort.record import with_record
from methbridge.tl._fraction.cohorts import CONTROLS, SAMPLES, TUMORS, Folds, Group, read_groups
from methbridge.tl._fraction.estimator import Estimator

# A sample whose residuals have this many times the variance that the references predict is unlike them.
_POOR_FIT = 3.0


def tumor_fraction(
    adata: AnnData,
    *,
    tumors: AnnData,
    controls: AnnData,
    specificity: float = 0.95,
    purity: str | float = 1.0,
    condition: str = "condition",
    subject: str | None = "subject",
    clean: bool = True,
) -> pd.DataFrame:
    """Estimate each sample's share of tumour DNA, and whether it has any.

    Each cohort may hold array betas, or read counts at CpGs or in regions. Sites are matched by id, and
    otherwise by position. A sample is never estimated from references that hold it or its subject, and its
    result does not depend on the other samples. No cohort is changed.

    Parameters
    ----------
    adata
        The samples, such as plasmas or biopsies.
    tumors
        Tumours of at least two subjects.
    controls
        Samples without tumour, of at least three subjects. They set the threshold of detection, so they
        should be healthy people's samples of the same material, measured in the same way.
    specificity
        The share of new controls that is expected to test negative.
    purity
        The tumours' own share of tumour DNA, as a number or a column of their `obs`. By default they count
        as pure, so that a fraction of 1 means as much tumour as the average one of them has.
    condition
        The column of `obs` that names the kinds of tumours and of controls, if they have several.
    subject
        The column of `obs` that names each sample's subject, or None if the samples are unrelated.
    clean
        Mask undetected values, and leave out failed samples and unreliable probes, as `mb.pp.clean` does.

    Returns
    -------
    One row a sample of `adata`. The notes list its columns.

    Notes
    -----
    - `fraction`, from 0 to 1, with its 95% interval from `low` to `high`. It is missing for a sample that
      fails the quality checks or lacks the sites, and `detected` is then false.
    - `detected`, which is true if `estimate` is above `threshold`. `estimate` is the fraction before it is
      brought into the range from 0 to 1.
    - `origin`, the kind of tumour that the sample resembles clearly more than any other, or missing.
    - `misfit`, the variance of the residuals over what the references predict, and `n_sites`.

    See Also
    --------
    detection_limit : How little tumour would be detected at a given depth.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(45)
    >>> tumors, controls, plasma = adata[:10].copy(), adata[10:40], adata[40:].copy()
    >>> tumors.X[:, :200] = 1 - tumors.X[:, :200]
    >>> plasma.X[0] = 0.9 * plasma.X[0] + 0.1 * tumors.X[0]
    >>> table = mb.tl.tumor_fraction(plasma, tumors=tumors, controls=controls)
    >>> round(float(table["fraction"].iloc[0]), 1), bool(table["detected"].iloc[0])
    (0.1, True)
    """
    check_constraints({"specificity": [interval(0.5, 0.9999)]}, {"specificity": specificity}, "fraction")
    cohorts = {SAMPLES: adata, TUMORS: tumors, CONTROLS: controls}
    groups = read_groups(cohorts, condition=condition, subject=subject, purity=purity, clean=clean)
    samples, references = groups[SAMPLES], (groups[TUMORS], groups[CONTROLS])
    folds = Folds.of(*references)
    holding = folds.holding(samples, *references)
    estimator = Estimator(*references, folds, holding)
    readings, parts = samples.read(estimator.sites), []
    other_platform = samples.is_sequenced != groups[CONTROLS].is_sequenced
    for left_out in dict.fromkeys(holding):
        rows = np.flatnonzero([each == left_out for each in holding])
        raw = estimator.models[left_out].estimate(readings.take(rows), other_platform=other_platform)
        calibration = estimator.calibration(left_out, other_platform=other_platform)
        parts.append(calibration.table(raw, specificity).set_axis(samples.obs.index[rows]))
    table = pd.concat(parts).reindex(adata.obs_names.rename("sample"))
    table = table.assign(
        detected=table["detected"].eq(True),
        origin=pd.Categorical.from_codes(
            table["origin"].fillna(-1).astype(int), groups[TUMORS].kinds.categories
        ),
        n_sites=table["n_sites"].fillna(0).astype(int),
    )
    _warn_of_doubts(table.loc[samples.obs.index], samples, groups[CONTROLS], purity)
    record = {
        "method": "tumor_fraction",
        "specificity": specificity,
        "purity": purity,
        "clean": clean,
        "tumors": _describe(groups[TUMORS]),
        "controls": _describe(groups[CONTROLS]),
        "shared_sites": samples.members.shape[0],
        **samples.preparation,
        "samples_in_references": sum(map(bool, holding)),
    }
    return with_record(table, record)


def _describe(group: Group) -> dict[str, Any]:
    return {
        "samples": len(group.obs),
        "subjects": group.subjects.nunique(),
        "kinds": {str(kind): int(number) for kind, number in group.kinds.value_counts().items()},
        "sequenced": group.is_sequenced,
    }


def _warn_of_doubts(table: pd.DataFrame, samples: Group, controls: Group, purity: str | float) -> None:
    if len(unmeasured := table.index[table["fraction"].isna()]):
        warn(f"No fraction for {listing(unmeasured)}: too few of the informative sites are measured.")
    if samples.is_sequenced != controls.is_sequenced:
        warn(
            "Of the samples and the controls, only one cohort has read counts. The fractions allow for that, "
            "but the specificity holds only with controls that were measured as the samples were."
        )
    if len(unlike := table.index[table["misfit"] > _POOR_FIT]):
        warn(
            f"No mixture of the references fits {count(len(unlike), 'sample')} well ({listing(unlike)}). "
            "DNA of a tissue that the controls lack can pass for tumour."
        )
    if purity == 1 and len(purer := table.index[table["estimate"] > 1.1]):
        warn(
            f"The tumours count as pure, yet {count(len(purer), 'sample')} read as purer than their average. "
            "For a biopsy's absolute purity, give the tumours' own with purity= (--purity)."
        )
