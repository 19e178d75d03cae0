"""A paragraph on the methods of a run, with their sources, that a paper can start from."""

from collections.abc import Collection, Mapping
from typing import Any

from methbridge import pp
from methbridge._runtime import citations
from methbridge._runtime.errors import count
from methbridge._runtime.registry import Method
from methbridge.report._sample_checks import cleaning_sentences
from methbridge.select import ASSOCIATION_METHODS, METHODS, Selector


def methods_paragraph(
    run: Mapping[str, Any], methods: Collection[str], *, held_out: bool
) -> tuple[str, list[str]]:
    """The text, and the sources that its numbers in brackets refer to."""
    cited: dict[str, int] = {}

    def cite(source: str | None) -> str:
        return f" [{cited.setdefault(source, len(cited) + 1)}]" if source else ""

    def described(name: str, record: Method) -> str:
        versions = (
            f"; R package {package} {run['versions'].get(package, '')}".rstrip()
            for package in record.r_packages
        )
        return f"{name} ({record.description}{''.join(versions)}){cite(record.citation)}"

    state = run["state"]
    done: list[tuple[str, str, Mapping[str, Method]]] = [
        ("normalised", name, pp.NORMALIZERS) for name in state["normalization"].values()
    ]
    done += [("imputed", state["imputation"]["method"], pp.IMPUTERS)] if state["imputation"] else []
    done += [("corrected for batches", name, pp.BATCH_CORRECTIONS) for name in state["cohort_wide"]]
    sentences = [
        f"We analysed {_samples(run)}, with methbridge {run['versions']['methbridge']}.",
        *(
            f"Betas were {verb} with {described(name, known[name])}."
            for verb, name, known in done
            if name in known
        ),
        *cleaning_sentences(run, cite),
        f"Sites were ranked by {', '.join(described(name, _record(name)) for name in methods)}{_model(run)}.",
        f"Site-wise p-values were adjusted for the false discovery rate{cite(citations.FDR)}.",
    ]
    if run["replicates"]:
        sentences.insert(
            1,
            f"{count(len(run['replicates']), 'set')} of replicates, recognised from their values, counted "
            "as one subject each.",
        )
    if run.get("surrogates"):
        sentences.append(
            "The surrogates were principal components, freed of the tested effects by a robust "
            f"regression{cite(citations.CATE)}."
        )
    if (null := run.get("inflation")) and null["bias"] is not None:
        sentences.append(
            f"The genomic inflation was {null['lambda']:.2f}, and the empirical "
            f"null{cite(citations.BACON)} had a bias of {null['bias']:.2f} and an inflation of "
            f"{null['inflation']:.2f}."
        )
    if held_out:
        sentences.append(
            f"Panels of top sites were judged by {run['design']}. Selection, imputation and scaling used "
            "only the training samples, and standard errors allow for the overlap between "
            f"splits{cite(citations.CORRECTED_VARIANCE)}."
        )
    if held_out and run["adjusted_for"]:
        sentences.append(
            f"Held-out figures used overlap weights{cite(citations.OVERLAP_WEIGHTS)}, which give cases and "
            f"controls the same {', '.join(run['adjusted_for'])}."
        )
    return " ".join(sentences), list(cited)


def _samples(run: Mapping[str, Any]) -> str:
    samples = run["samples"]
    subjects = f"samples from {samples['subjects']:,} subjects"
    if "case" not in run:
        return f"{samples['total']:,} {subjects}"
    paired = f", of which {samples['pairs']:,} gave both" if samples["pairs"] else ""
    return (
        f"{samples['cases']:,} {run['case']} and {samples['controls']:,} {run['control']} {subjects}{paired}"
    )


def _model(run: Mapping[str, Any]) -> str:
    if "model" not in run:
        return f", adjusted for {', '.join(run['covariates'])}" if run["covariates"] else ""
    hidden = f" with {count(run['surrogates'], 'surrogate variable')}" if run["surrogates"] else ""
    return f", which tested {run['model']['tested']} in the model {run['model']['formula']}{hidden}"


def _record(name: str) -> Method:
    return (ASSOCIATION_METHODS if name in ASSOCIATION_METHODS else METHODS).get(name, Selector.record)
