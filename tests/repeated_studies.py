"""Studies with several samples a subject, whose correlation differs from site to site."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit, logit

import methbridge as mb

N_SUBJECTS = 16


class Kind(NamedTuple):
    """Subjects have so many `samples` in turn. `varies` names the column whose effect is each one's own."""

    formula: str
    samples: tuple[int, ...]
    varies: str | None = None

    @property
    def tested(self):
        return self.formula.split()[-1]


KINDS = {
    "Four visits": Kind("~ arm", (4,)),
    "One to eight visits": Kind("~ arm", (1, 2, 1, 8, 3, 1, 2, 6)),
    "Before and after, with dropouts": Kind("~ after", (2, 2, 2, 1, 2, 2, 2, 2)),
    "The same, by arm": Kind("~ arm + after + arm:after", (2, 2, 2, 1, 2, 2, 2, 2)),
    "Three biopsies before and three after": Kind("~ after", (6,), "after"),
    "The same, blocked in the formula": Kind("~ subject + after", (6,), "after"),
    "Change over five visits": Kind("~ year", (5,), "year"),
    "The same change, by arm": Kind("~ arm + year + arm:year", (5,), "year"),
}


def _sheet(kind):
    sizes = np.resize(kind.samples, N_SUBJECTS)
    subject, visit = np.repeat(np.arange(N_SUBJECTS), sizes), np.concatenate([*map(np.arange, sizes)])
    columns = {"arm": subject // 8 * 1.0, "after": visit % 2 * 1.0, "year": visit * 0.5}
    return pd.DataFrame(columns | {"subject": [f"p{each:02}" for each in subject]}).rename(index="s{}".format)


def repeated_study(noise, kind, seed, *, share=0.0, depth=None, correlation=None):
    """`noise` is as `real_noise` gives it. A `share` of the sites, marked in `var["truth"]`, has an effect.

    With a `depth`, the study has read counts. With a `correlation`, all sites have that one.
    """
    (means, residuals, var), rng, obs = noise, np.random.default_rng(seed), _sheet(kind)
    subjects = obs["subject"].factorize()[0]
    # With random signs, a person's residuals can serve twice where the cohort is small.
    donors = np.resize(rng.permutation(len(residuals)), len(obs) + 2 * N_SUBJECTS)
    drawn = residuals[donors] * rng.choice([-1, 1], (len(donors), len(means)))
    own, level, change = np.split(drawn, [len(obs), len(obs) + N_SUBJECTS])
    lasting = level[subjects] + (obs[[kind.varies]].to_numpy() * change[subjects] if kind.varies else 0)
    common = rng.beta(0.6, 0.9, len(means)) if correlation is None else correlation
    truth = rng.random(len(means)) < share
    effect = np.outer(obs[kind.tested.split(":")].prod(axis=1), -np.sign(means) * truth)
    spread = residuals.std(axis=0).clip(0.4 if depth else 0)
    betas = expit(means + np.sqrt(common) * lasting + np.sqrt(1 - common) * own + 1.5 * spread * effect)
    layers = {}
    if depth:
        layers["coverage"] = reads = 1 + rng.poisson(depth, betas.shape)
        betas = rng.binomial(reads, betas) / reads
    return AnnData(betas.astype(np.float32), obs, var.assign(truth=truth), layers=layers)


def by_default(adata, kind, **options):
    table = mb.tl.ewas(adata, formula=kind.formula, test=kind.tested, clean=False, **options)
    return table.loc[adata.var_names]


def by_subject(adata, kind):
    """The textbook analysis: a moderated t-test of each subject's mean, or of its slope."""
    values, obs = logit(adata.X.clip(0.001, 0.999).astype(float)), adata.obs
    time, rows = kind.tested.split(":")[-1], obs.groupby("subject", observed=True).indices.values()
    if time == "arm":
        numbers = np.array([values[each].mean(axis=0) for each in rows])
    else:
        rows = [each for each in rows if len(each) > 1]
        numbers = np.array([np.polyfit(obs[time].iloc[each], values[each], 1)[0] for each in rows])
    groups, design = obs["arm"].iloc[[each[0] for each in rows]].to_numpy(), None
    if "arm" not in kind.tested:
        numbers, groups = np.vstack([numbers, 0 * numbers]), np.repeat([1, 0], len(rows))
        design = pd.DataFrame({"subject": np.tile(np.arange(len(rows)), 2)})
    # A tenth stays clear of the betas' clipping, and changes no t.
    return mb.select.ModeratedT().fit(expit(numbers / 10), groups, design=design).table_
