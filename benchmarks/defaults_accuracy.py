"""Whether the default does harm: in a grid of studies, with repeated samples, and with signals that vary."""

from functools import partial

import numpy as np
import pandas as pd
from harness import CONTRAST, DATA, Table, publish
from real_cohorts import real
from repeated_studies import KINDS, by_default, by_subject, repeated_study
from study_grid import CELLS, Cell, Outcome, real_noise, run_study
from varying_signals import real_plasmas, with_subtype, with_tumour_mixed_in

import methbridge as mb

SEEDS = range(100, 120)


def study_grid() -> Table:
    """One study for each cell with a signal, and three for each without."""
    yield (
        "Cells",
        "Found, of the textbook's",
        "False share",
        "Finds without a signal",
        "Refused",
        "Samples dropped",
    )
    rows = [
        (*cell, *run_study(DATA, cell, seed))
        for cell in CELLS
        for seed in SEEDS[: 3 if cell.signal == "none" else 1]
    ]
    studies = pd.DataFrame(rows, columns=[*Cell._fields, *Outcome._fields]).assign(all="cells")
    for axis in (*Cell._fields, "all"):
        for level, own in studies.groupby(axis, sort=False):
            null, other = own[own["signal"] == "none"], own[own["signal"] != "none"]
            false_shares = other["false"] / (other["false"] + other["found"]).clip(1)
            yield (
                f"{axis.capitalize()}{':' * (axis != 'all')} {level}",
                f"{other['found'].sum() / other['textbook'].sum():.0%}" if len(other) else "",
                f"{false_shares.mean():.0%}" if len(other) else "",
                f"{(null['false'] > 0).sum()} of {len(null)}" if len(null) else "",
                own["refused"].sum(),
                own["dropped"].sum(),
            )


def repeated_samples() -> Table:
    yield "Study", "Default", "One number a subject", "One correlation, as in limma"
    noise = real_noise(DATA, "arthritis_gse42861_658", 3000)
    tests = (by_default, by_subject, partial(by_default, correlation=0.4))
    for name, kind in KINDS.items():
        studies = [repeated_study(noise, kind, seed, share=0.05) for seed in SEEDS]
        truth = np.array([each.var["truth"] for each in studies])
        chosen = [np.array([test(each, kind)["selected"] for each in studies]) for test in tests]
        false = [np.mean((each & ~truth).sum(axis=1) / each.sum(axis=1).clip(1)) for each in chosen]
        yield (
            name,
            *(f"{each[truth].mean():.2f} at {share:.0%}" for each, share in zip(chosen, false, strict=True)),
        )


def varying_signals() -> Table:
    yield (
        "Signal",
        "Studies",
        "`moderated_t` selects",
        "`clusters` selects",
        "Studies in which it selects under half as many",
    )
    colon = real("tcga_coad_450k")
    normals, tumours = (colon[colon.obs["condition"] == each] for each in ("control", "case"))
    kinds = {
        "A tumour mixed into normal colon": [
            with_tumour_mixed_in(normals, tumours, seed) for seed in range(400, 500)
        ],
        "50 sites in half of the cases": [
            with_subtype(real("arthritis_gse42861_658"), seed) for seed in SEEDS
        ],
        "Real plasmas of cancer patients": [real_plasmas(DATA)],
    }
    for name, studies in kinds.items():
        plain, own = np.array(
            [
                [mb.tl.select(each, method=method, **CONTRAST)["selected"].sum() for each in studies]
                for method in ("moderated_t", "clusters")
            ]
        )
        yield (
            name,
            len(studies),
            f"{plain.mean():.1f}",
            f"{own.mean():.1f}",
            (own < plain // 2).sum(),
        )


if __name__ == "__main__":
    publish({table.__name__: table for table in (study_grid, repeated_samples, varying_signals)})
