"""An independent cohort to test on, cleared of everyone whom training has seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, listing, quiet, warn
from methbridge.cohort.contract import genome_of
from methbridge.cohort.genome import agreed
from methbridge.cohort.names import find_column
from methbridge.cohort.site_ids import snp_probes
from methbridge.cohort.sites import is_position, loci
from methbridge.matrix.blocks import MatrixView
from methbridge.study.columns import declared, subject_ids
from methbridge.study.replicates import same_dna, sampled_sites
from methbridge.study.samples import resolve_samples
from methbridge.study.study import Study
from methbridge.tl._held_out.leaks import require_unseen_labels
from methbridge.tl._held_out.samples import LabelledSamples
from methbridge.tl._panel import LocusValues

# With fewer samples, a cohort's own means are too rough to stand for its batch.
_FEWEST_TO_CENTRE = 10


def shared_loci(adata: AnnData, test: AnnData) -> NDArray[np.bool_]:
    """The sites that the test cohort has measured, since no other could be a marker there."""
    if is_position(adata.var_names[0]):
        cohorts = {"the cohort": adata, "the test cohort": test}
        agreed(
            "genome build",
            {name: genome_of(each) for name, each in cohorts.items()},
        )
    has_values = MatrixView.of(test).map_sites(lambda values, _: ~np.isnan(values).all(axis=0))
    shared = loci(adata.var_names).isin(loci(test.var_names)[has_values])
    if not shared.any():
        raise InputError(f"The test cohort has none of the sites, such as {listing(adata.var_names[:3], 3)}.")
    if not shared.all():
        warn(f"Only the {shared.sum():,} of {len(shared):,} sites that the test cohort has are ranked.")
    return shared


def independent_samples(adata: AnnData, study: Study, test: AnnData) -> LabelledSamples:
    with quiet():
        rows = resolve_samples(test.obs, replace(study.specification, covariates=())).rows
    covariates = _shared_covariates(test.obs.iloc[rows], study.design.covariate_names)
    named = [declared(name, is_number=study.design.table[name].dtype == float) for name in covariates]
    tested = Study.of_cohort(test, replace(study.specification, covariates=named))
    require_unseen_labels(test, tested, "the test cohort")
    ids = test.obs_names[tested.rows]
    by_name = ids.isin(adata.obs_names[study.rows]) | _subjects(test, tested).isin(
        _subjects(adata, study).dropna()
    )
    by_values = _replicates_of_training(adata, study, test, tested) & study.specification.join_replicates
    seen = np.isin(tested.design.subjects, tested.design.subjects[by_name | by_values])
    if by_values.any() and seen.all():
        raise InputError(
            "Every sample or subject of the test cohort is in the training cohort too, as their values show, "
            "so it is not independent."
        )
    if seen.all():
        raise InputError(
            "Every sample or subject of the test cohort has an id that the training cohort has too. If they "
            "are different people, rename them."
        )
    if seen.any():
        warn(f"Left out of the test cohort, as training saw their subjects: {listing(ids[seen])}.")
    if (by_values & ~by_name).any():
        warn(f"By their values, {listing(ids[by_values & ~by_name])} are replicates of training samples.")
    samples = LabelledSamples.of(test, tested.take_rows(np.flatnonzero(~seen)))
    samples.require_enough(2)
    return samples


def _shared_covariates(sheet: pd.DataFrame, names: Sequence[str]) -> list[str]:
    columns = {name: find_column(sheet, name) for name in names}
    known = [name for name, column in columns.items() if column and sheet[column].notna().all()]
    if lacking := [name for name in names if name not in known]:
        warn(
            f"The test cohort's sheet does not give {listing(lacking)}, so its figures cannot allow for that."
        )
    return known


def _subjects(adata: AnnData, study: Study) -> pd.Index:
    column = study.description.subject
    return pd.Index(subject_ids(adata.obs[column].iloc[study.rows]) if column else [None] * len(study.rows))


def _replicates_of_training(adata: AnnData, study: Study, test: AnnData, tested: Study) -> NDArray[np.bool_]:
    """Which test samples hold the DNA of a training sample."""
    readers, n_known = (LocusValues(adata, study.rows), LocusValues(test, tested.rows)), len(study.rows)
    shared = loci(study.sites.index).unique()
    sampled = [each.at(shared[sampled_sites(n_known + len(tested.rows), shared)]) for each in readers]
    snps = np.vstack([each.at(shared[snp_probes(shared)]) for each in readers])
    versions = [np.vstack(sampled)]
    if min(map(len, sampled)) >= _FEWEST_TO_CENTRE:
        # The same arrays may have been normalised in another way, which shifts each site.
        means = [pd.DataFrame(each).mean().to_numpy() for each in sampled]
        versions.append(np.vstack([sampled[0], sampled[1] - means[1] + means[0]]))
    found = (same_dna(betas, snps) for betas in versions)
    return np.any([np.isin(sets[n_known:], sets[:n_known]) for sets in found], axis=0)
