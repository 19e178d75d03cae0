"""The one way from a cohort and a specification to a study, and to the record of both."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.output import plain_json
from methbridge.cohort.contract import check_cohort, genome_of, steps
from methbridge.cohort.quality import QC_FAILED, own_names
from methbridge.cohort.record import Preparation, Record, digest_of
from methbridge.cohort.scale import Scale
from methbridge.cohort.state import state_of
from methbridge.pp._detection import Undetected as Undetected
from methbridge.pp.cleaning import finding_notes, findings, for_study
from methbridge.study.columns import describe_covariate
from methbridge.study.samples import named_subject
from methbridge.study.specification import Specification
from methbridge.study.study import Study
from methbridge.study.trimming import trimmed


def build_study(adata: AnnData, specification: Specification, scale: Scale = "m") -> tuple[AnnData, Study]:
    """The cohort as it is after cleaning, and its study. `scale` is that of any surrogates."""
    check_cohort(adata)
    cohort = for_study(adata, clean=specification.clean, subject=named_subject(adata.obs, specification))
    study = trimmed(Study.of_cohort(cohort, specification))
    return cohort, _with_surrogates(study, scale) if specification.surrogates else study


def _with_surrogates(study: Study, scale: Scale) -> Study:
    # numba takes a while to load.
    from methbridge.stats.hidden_factors import surrogate_variables

    wanted, sheet, prefix = study.specification.surrogates, study.description.sheet, "surrogate_"
    values = surrogate_variables(study, scale, None if wanted == "auto" else wanted)
    while any(str(name).startswith(prefix) for name in sheet):
        prefix += "_"
    named = pd.DataFrame(values, sheet.index, [f"{prefix}{k + 1}" for k in range(values.shape[1])])
    design = replace(study.design.adjusted_for(values), table=pd.concat([study.design.table, named], axis=1))
    description = replace(
        study.description, sheet=pd.concat([sheet, named], axis=1), n_surrogates=named.shape[1]
    )
    return study.with_design(design.checked(), description=description)


def study_record(cohort: AnnData, study: Study) -> Record:
    """`cohort` and `study` are what `build_study` gave."""
    told, design = study.description, study.design
    sizes = np.bincount(design.classes, minlength=design.n_classes).tolist()
    variables = told.sheet.iloc[
        :, 2 * (design.survival is not None) : told.sheet.shape[1] - told.n_surrogates
    ]
    record: Record = {
        "specification": plain_json(asdict(study.specification)),
        "tested": told.tested,
        "variables": list(told.variables),
        "labels": list(told.labels),
        "contrasts": list(told.contrasts),
        "subject": told.subject,
        "covariates": list(design.covariate_names),
        "read_as": {str(name): describe_covariate(values) for name, values in variables.items()},
        "samples": {
            "total": sum(sizes),
            "groups": dict(zip(told.labels, sizes, strict=False)),
            "subjects": design.n_subjects,
            "pairs": design.n_pairs,
            "events": None if design.survival is None else int(design.survival[:, 1].sum()),
        },
        "left_out": told.left_out,
        "replicates": told.replicates,
        "cleaning": study.exclusions.describe() if study.exclusions else None,
        "surrogates": told.n_surrogates if study.specification.surrogates else None,
        "genome": genome_of(cohort),
        "samples_digest": digest_of(cohort.obs_names),
        **preparation_of(cohort),
    }
    if design.has_two_groups:
        record["control"], record["case"] = told.labels
        record["samples"] |= {"cases": sizes[1], "controls": sizes[0]}
    return record


def preparation_of(adata: AnnData) -> Preparation:
    obs, checks = adata.obs, None
    if QC_FAILED in obs:
        checks = {
            "samples": findings(obs).rename_axis("sample").reset_index().to_dict("records"),
            "names": {sample: name for sample, name in own_names(obs).items() if name != sample},
            # The warnings that say the same as `samples`, which a page need not repeat.
            "notes": finding_notes(obs),
        }
    return {"steps": steps(adata), "state": asdict(state_of(adata)), "sample_checks": checks}
