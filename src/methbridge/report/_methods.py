"""A paragraph on the methods of a run, with their sources, that a paper can start from."""

from collections.abc import Collection, Mapping
from typing import Any

from methbridge import pp
from methbridge._runtime import citations
from methbridge._runtime.errors import count
from methbridge._runtime.registry import Method
from methbridge.report._sample_checks import cleaning_sentences
from methbridge.select import METHODS, Selector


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

    samples, state = run["samples"], run["state"]
    done: list[tuple[str, str, Mapping[str, Method]]] = [
        ("normalised", name, pp.NORMALIZERS) for name in state["normalization"].values()
    ]
    done += [("imputed", state["imputation"]["method"], pp.IMPUTERS)] if state["imputation"] else []
    done += [("corrected for batches", name, pp.BATCH_CORRECTIONS) for name in state["cohort_wide"]]
    paired = f", of which {samples['pairs']:,} gave both" if samples["pairs"] else ""
    sentences = [
        f"We analysed {samples['cases']:,} {run['case']} and {samples['controls']:,} {run['control']} "
        f"samples from {samples['subjects']:,} subjects{paired}, with methbridge "
        f"{run['versions']['methbridge']}.",
        *(
            f"Betas were {verb} with {described(name, records[name])}."
            for verb, name, records in done
            if name in records
        ),
        *cleaning_sentences(run, cite),
        "Sites were ranked by "
        f"{', '.join(described(name, METHODS.get(name, Selector.record)) for name in methods)}"
        + (f", adjusted for {', '.join(run['covariates'])}." if run["covariates"] else "."),
        f"Site-wise p-values were adjusted for the false discovery rate{cite(citations.FDR)}.",
    ]
    if run["replicates"]:
        sentences.insert(
            1,
            f"{count(len(run['replicates']), 'set')} of replicates, recognised from their values, counted "
            "as one subject each.",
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
