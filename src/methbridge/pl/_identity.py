"""Whether samples are who the sheet says they are."""

import numpy as np
from anndata import AnnData

from methbridge.cohort.contract import steps
from methbridge.cohort.genotypes import ONE_PERSON
from methbridge.pl._draw import plot
from methbridge.pl._labels import placed_labels, spanning
from methbridge.pl._quality import checked
from methbridge.pl._style import CASE, CONTROL, MUTED, jitter, sample_names
from methbridge.pl.chart import Chart, Layer, categories, rule
from methbridge.study.genotypes import genotype_pairs
from methbridge.study.sex import sex_mismatches, stated_sex

_MOST_STRANGERS = 3000


@plot
def sex(adata: AnnData) -> Chart:
    """Plot each sample's sex score, by the sex that the sheet states and coloured by the predicted one.

    Parameters
    ----------
    adata
        A cohort that has been through `mb.pp.qc`, with sites on X.

    Examples
    --------
    >>> manifest = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", annotation=manifest, normalize="raw")
    >>> mb.pp.qc(adata)
    >>> ax = mb.pl.sex(adata)
    """
    x, names = checked(adata, "sex_score", "sites on X").to_numpy(), sample_names(adata.obs)
    stated, predicted = (
        stated_sex(adata.obs).fillna("not stated").astype("category"),
        adata.obs["predicted_sex"],
    )
    y, is_wrong = stated.cat.codes.to_numpy() + jitter(adata.n_obs), sex_mismatches(adata.obs)
    layers = [
        Layer("points", x[own], y[own], colour, f"{label} ({own.sum():,})", 5, names=names[own])
        for label, colour in (("female", CASE), ("male", CONTROL), ("cannot tell", MUTED))
        if (own := (predicted == label).to_numpy()).any()
    ]
    evidence = [step["evidence"] for step in steps(adata) if step["step"] == "predict_sex"][-1]
    across = spanning(x, evidence[:1].upper() + evidence[1:])
    up = categories(stated.cat.categories, "Sex in the sheet")
    labels = placed_labels(x[is_wrong], y[is_wrong], names[is_wrong], across, up, crowd=(x, y))
    return Chart(across, up, layers, labels, title="Predicted sex")


@plot
def genotypes(adata: AnnData, *, subject: str | None = "subject") -> Chart:
    """Plot how alike every two samples are at the SNP probes, for samples of one subject and of two.

    Parameters
    ----------
    adata
        A cohort that has the array's SNP probes.
    subject
        The column of `obs` that names each sample's subject, or None if the samples are unrelated.

    Examples
    --------
    >>> manifest = mb.datasets.write_arrays("idats", n_pairs=3)
    >>> adata = mb.read("idats", annotation=manifest, normalize="raw")
    >>> ax = mb.pl.genotypes(adata)
    """
    pairs, names = genotype_pairs(adata, subject), sample_names(adata.obs)
    x, y = pairs["correlation"].to_numpy(), pairs["same_subject"].to_numpy() + jitter(len(pairs))
    first, second = (names[pairs[each].cat.codes] for each in ("first", "second"))
    is_wrong, told = pairs["problem"].notna().to_numpy(), first + " and " + second
    # Of the pairs of strangers, evenly many of every likeness are drawn, from the most alike down.
    strangers = np.flatnonzero(~is_wrong & ~pairs["same_subject"].to_numpy())
    is_shown = ~is_wrong & pairs["same_subject"].to_numpy()
    is_shown[strangers[np.argsort(-x[strangers])][:: 1 + len(strangers) // _MOST_STRANGERS]] = True
    layers = [
        Layer(
            "points", x[own], y[own], colour, f"{label} ({n:,} pairs)", 5 if n < 2000 else 3, names=told[own]
        )
        for own, n, colour, label in (
            (is_shown, (~is_wrong).sum(), CONTROL, "as expected"),
            (is_wrong, is_wrong.sum(), CASE, "against the sheet"),
        )
    ]
    across, up = (
        spanning(np.append(x, [0, 1]), "Correlation of the SNP probes"),
        categories(["two subjects", "one subject"]),
    )
    labels = placed_labels(x[is_wrong][:50], y[is_wrong][:50], told[is_wrong][:50], across, up)
    return Chart(across, up, [*layers, rule(x=ONE_PERSON)], labels, title="Genotypes of every two samples")
