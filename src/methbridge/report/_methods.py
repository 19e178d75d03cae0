"""A paragraph on the methods of a run, with their sources, that a paper can start from."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from methbridge import classify, select
from methbridge._runtime.errors import count
from methbridge._runtime.registry import Method
from methbridge.illumina.signals import POOBAH
from methbridge.pp.batch import BATCH_CORRECTIONS
from methbridge.pp.imputation import IMPUTERS
from methbridge.pp.normalization import NORMALIZERS
from methbridge.report._bibliography import Citations

Run = Mapping[str, Any]
Paragraph = tuple[str, list[str]]
_SCALES = {"m": "M-values (log2 of beta / (1 − beta))", "beta": "beta values"}
_COUNT_TEST = "a beta-binomial score test of the methylated shares, with shrunken dispersions"
_SUBJECTS = {
    "fixed effects": "Each subject had a fixed effect.",
    "random effects": "Subjects were random effects, with one correlation for all sites.",
}


def methods_paragraph(
    run: Run, methods: Collection[str], *, held_out: bool, shown: Run | None = None, gene_sets: bool = False
) -> Paragraph:
    """The text, and its references. `shown` is the record of the marker table, where that is not `run`."""
    cite = Citations()
    if not methods:
        return "The marker table does not record how it was made, so there is no text to give here.", []
    sentences = [
        f"We analysed {_samples(run)}, with methbridge {run['versions']['methbridge']}.",
        *_preparation(run, cite),
        *_cleaning(run, cite),
        f"Sites were ranked by {_listed([_selector(name, run, cite) for name in methods])}{_model(run)}.",
        *_test(shown or run, cite, is_described=len(methods) == 1),
    ]
    if trim := run.get("specification", {}).get("trim"):
        sentences.append(f"Betas over {trim:g} interquartile ranges outside their quartiles were left out.")
    if run.get("surrogates"):
        sentences.append(
            "The surrogates were principal components, freed of the tested effects by a robust "
            f"regression{cite('wang2017')}."
        )
    if (null := run.get("inflation")) and null["bias"] is not None:
        sentences.append(
            f"The genomic inflation was {null['lambda']:.2f}, and the empirical null{cite('vaniterson2017')} "
            f"had a bias of {null['bias']:.2f} and an inflation of {null['inflation']:.2f}."
        )
    if held_out:
        sentences.append(
            f"A classifier on {run['judged']} was judged by {run['design']}. "
            "Selection, imputation and scaling used "
            "only the training samples, and standard errors allow for the overlap between "
            f"splits{cite('nadeau2003')}."
        )
        sentences += _weights(run["adjusted_for"], cite)
    if gene_sets:
        sentences.append(
            "Gene sets were tested with Fisher's noncentral hypergeometric distribution, allowing for the "
            f"number of sites in each gene{cite('geeleher2013')}."
        )
    return " ".join(sentences), cite.references


def training_paragraph(run: Run, n_markers: int) -> Paragraph:
    cite, name, method = Citations(), run["classifier"], run["method"]
    groups = _listed([f"{size:,} {label}" for label, size in run["samples"].items()]).removesuffix(" samples")
    if name in classify.CLASSIFIERS:
        model = _described(classify.CLASSIFIERS[name], name, run, cite)
    else:
        model = (
            f"a blend of ridge regressions, an elastic net{cite('friedman2010')} for a single response, and "
            "a quadratic regression on principal components, with penalties and shares from an inner "
            "cross-validation"
        )
    if method in {*select.METHODS, *select.ASSOCIATION_METHODS, "assay"}:
        method = _selector(method, run, cite)
    origin = f"chosen by {method}" if method else "given beforehand"
    sentences = [
        f"We analysed {groups} samples, with methbridge {run['versions']['methbridge']}.",
        *_preparation(run, cite),
        *_cleaning(run, cite),
        f"The panel of {count(n_markers, 'marker')} was {origin}.",
        f"The model was {model}. The whole procedure was judged by {run['design']}.",
    ]
    if run["labels"]:
        sentences += _weights(run["covariates"], cite)
    elif run["covariates"]:
        sentences.append(f"The model was fitted to what {_listed(run['covariates'])} leave of the outcome.")
    return " ".join(sentences), cite.references


def quality_paragraph(run: Run, removed: pd.DataFrame) -> Paragraph:
    """`removed` is the table of `mb.pp.removed`."""
    cite, samples, sites = Citations(), run["samples"], run["sites"]
    sentences = [
        f"We checked {count(samples['read'], 'sample')} at {count(sites['read'], 'site')}, with methbridge "
        f"{run['versions']['methbridge']}.",
        *_preparation(run, cite),
        *(_removals(str(kind), rows["reason"]) for kind, rows in removed.groupby("kind", observed=True)),
        *_swaps(run, "kept"),
        f"We kept {count(samples['kept'], 'sample')} and {count(sites['kept'], 'site')}.",
    ]
    return " ".join(sentences), cite.references


def _removals(kind: str, reasons: pd.Series) -> str:
    told = "; ".join(f"{reason}: {number:,}" for reason, number in reasons.value_counts().items() if number)
    return f"We removed {count(len(reasons), kind)} ({told})."


def named_test(run: Run, cite: Citations | None = None, *, is_described: bool = False) -> str:
    """The test behind a marker table's p-values, and its scale. A method that `is_described` is not again."""
    record, findings = _record("moderated_t" if run["test"] else run["method"]), run["test"] or run["fit"]
    if _is_count_test(findings):
        return _COUNT_TEST
    scale = _SCALES.get(findings.get("scale"))
    joint = "" if len(run["contrasts"]) == 1 else ", extended to a joint test of several coefficients (F)"
    source = cite(record.citation) if cite else ""
    test = "that test" if is_described and not run["test"] else record.description + source
    return f"{test}{joint}{f', on {scale}' if scale else ''}"


def _is_count_test(findings: Run) -> bool:
    """A test of variability has a dispersion too, but moderates its variances as on arrays."""
    return "dispersion" in findings and "prior_variance" not in findings


def _test(run: Run, cite: Citations, *, is_described: bool) -> list[str]:
    if "fit" not in run:
        return []
    details = run["test"] or run["fit"]
    sentences = [f"P-values come from {named_test(run, cite, is_described=is_described)}."]
    if subjects := _SUBJECTS.get(str(details.get("subjects"))):
        sentences.append(subjects)
    if df := details.get("stratified_df"):
        sentences.append(
            "Since that model did not fit all sites, each site's variances between and within subjects were "
            f"estimated apart and weighted as in a nested ANOVA, with {df:,.0f} degrees of freedom."
        )
    if (hidden := details.get("hidden_factors")) and hidden["adjusted_for"]:
        sentences.append(
            f"The test was adjusted for {count(hidden['adjusted_for'], 'hidden factor')}, estimated from the "
            f"residuals{cite('wang2017')}."
        )
    sentences.append(f"The p-values were adjusted for the false discovery rate{cite('benjamini1995')}.")
    # A method can add its own sentences, as where its q-values go beyond that adjustment.
    return [*sentences, *run["fit"].get("methods_text", ())]


def _preparation(run: Run, cite: Citations) -> list[str]:
    state, sentences = run["state"], []
    if replicates := run.get("replicates"):
        sentences.append(
            f"{count(len(replicates), 'set')} of samples with the same DNA, recognised from their values or "
            "genotypes, counted as one subject each."
        )
    done: list[tuple[str, str, Mapping[str, Method]]] = [
        ("normalised", name, NORMALIZERS) for name in state["normalization"].values()
    ]
    done += [("imputed", state["imputation"]["method"], IMPUTERS)] if state["imputation"] else []
    done += [("corrected for batches", name, BATCH_CORRECTIONS) for name in state["cohort_wide"]]
    return sentences + [
        f"Betas were {verb} with {_described(registry[name], name, run, cite)}."
        for verb, name, registry in done
        if name in registry
    ]


def _weights(covariates: Collection[str], cite: Citations) -> list[str]:
    if not covariates:
        return []
    return [
        f"Held-out figures used overlap weights{cite('li2018')}, which give cases and controls the same "
        f"{_listed(list(covariates))}."
    ]


def _selector(name: str, run: Run, cite: Citations) -> str:
    """On read counts it goes without its description and source, which are those of the test on betas."""
    fit = run.get("fit") or run.get("methods", {}).get(name, {}).get("fit", {})
    return name if _is_count_test(fit) else _described(_record(name), name, run, cite)


def _described(record: Method, name: str, run: Run, cite: Citations) -> str:
    packages = (f"; R package {each} {run['versions'].get(each, '')}".rstrip() for each in record.r_packages)
    source = cite(record.citation).removeprefix(" (").removesuffix(")")
    return f"{name} ({record.description}{''.join(packages)}{source and f'; {source}'})"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _samples(run: Run) -> str:
    samples = run["samples"]
    subjects = f"samples from {samples['subjects']:,} subjects"
    if "case" not in run:
        return f"{samples['total']:,} {subjects}"
    paired = f", of which {samples['pairs']:,} gave both" if samples["pairs"] else ""
    return (
        f"{samples['cases']:,} {run['case']} and {samples['controls']:,} {run['control']} {subjects}{paired}"
    )


def _model(run: Run) -> str:
    if not (formula := run["specification"]["formula"]):
        return f", adjusted for {_listed(run['covariates'])}" if run["covariates"] else ""
    hidden = f" with {count(run['surrogates'], 'surrogate variable')}" if run.get("surrogates") else ""
    return f", which tested {run['tested']} in the model {formula}{hidden}"


_ASSAY = Method(description="a search for amplicon-sized windows that are quiet in the controls")


def _record(name: str) -> Method:
    known = select.ASSOCIATION_METHODS if name in select.ASSOCIATION_METHODS else select.METHODS
    return _ASSAY if name == "assay" else known.get(name, select.Selector.record)


def _swaps(run: Run, treated: str) -> list[str]:
    swapped = [row["name"] for row in (run["sample_checks"] or {}).get("samples", []) if row.get("swapped")]
    told = f"By genotype, samples looked swapped among {_listed(swapped)}. They were {treated} as labelled."
    return [told] if swapped else []


def _cleaning(run: Run, cite: Citations) -> list[str]:
    if (cleaning := run.get("cleaning")) is None:
        return ["No sample and no probe was left out for its quality."]
    limits = {name: limit for step in run["steps"] for name, limit in step.get("limits", {}).items()}
    tests = [f"a detection p-value over {limits['detection_p']}"] if "detection_p" in limits else []
    tests += [f"a pOOBAH p-value{cite('zhou2018')} over {limits[POOBAH]}"] if POOBAH in limits else []
    sentences = [f"Values with {' or '.join(tests)} were masked."] if tests else []
    if failed := sum(row["failed"] for row in (run["sample_checks"] or {}).get("samples", [])):
        sentences.append(f"Quality control excluded {count(failed, 'further sample')}.")
    sentences += _swaps(run, "analysed")
    flagged = cleaning["flagged_sites"]
    if flagged and any(step.get("extreme_depth_sites") for step in run["steps"]):
        sentences.append(
            f"We excluded {count(flagged, 'site')} of extreme depth or with a flag in the annotation."
        )
    elif flagged:
        sources = cite("chen2013", "mccartney2016", "zhou2017", "peters2024")
        sentences.append(
            f"We excluded {count(flagged, 'probe')} as control, SNP-affected, cross-reactive, "
            f"masked{sources} or often undetected."
        )
    if confounded := cleaning["sex_sites"]:
        sentences.append(
            f"We excluded {count(confounded, 'site')} on X and Y as possibly confounded with sex."
        )
    return sentences
