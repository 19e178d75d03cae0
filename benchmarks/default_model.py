"""The default model of `mb.tl.train` beside ridge regression and glmnet, on the same folds."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from cohorts import Simulation
from harness import CONTRAST, DATA, Table, publish, r_result
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import methbridge as mb
from methbridge.stats.metrics import auroc, concordance_parts
from methbridge.tl._outcomes.survival import _partial_likelihood

SEEDS = (100, 101)
BRCA, GLIOMA = "tcga_brca_purity_survival", "tcga_glioma_idhwt_survival"
# By title: the cohort, and the sheet's queries for its cases and its controls.
Questions = dict[str, tuple[str, str, str]]
_AS_LABELLED = ("condition == 'case'", "condition == 'control'")
DEVELOPMENT: Questions = {
    "Arthritis, 100 samples": ("arthritis_gse42861", *_AS_LABELLED),
    "Arthritis, 658 samples": ("arthritis_gse42861_658", *_AS_LABELLED),
    "Smoking": ("arthritis_gse42861_658", "smoking_current == 1", "smoking_current + smoking_ex == 0"),
    "Body mass in saliva": ("saliva_bmi_chr22_bs", *_AS_LABELLED),
    "`dmseg_chr10`": ("dmseg_chr10", *_AS_LABELLED),
    "Long or short survival, RRBS": ("rrbs_counts_lts_sts", "condition == 'LTS'", "condition == 'STS'"),
    "Progression of lung lesions": ("lung_cis_450k", "progressed == 'yes'", "progressed == 'no'"),
    "Tumours of five tissues": ("hansen2011_pancancer", "condition == 'tumor'", "condition == 'normal'"),
    "MGMT in glioma": (GLIOMA, "mgmt == 'Methylated'", "mgmt == 'Unmethylated'"),
    "Breast, ER status": (BRCA, "condition == 'er_negative'", "condition == 'er_positive'"),
}
KEPT_OUT: Questions = {
    "Cancer in plasma": (
        "cfdna_cancer_294_regions",
        "kind == 'plasma' and condition != 'control'",
        "kind == 'plasma' and condition == 'control'",
    ),
    "Breast or bowel cancer in plasma": (
        "cfdna_cancer_294_regions",
        "kind == 'plasma' and condition == 'breast'",
        "kind == 'plasma' and condition == 'colorectal'",
    ),
    "Breast, luminal B or A": (BRCA, "subtype == 'BRCA.LumB'", "subtype == 'BRCA.LumA'"),
    "Glioma's grade": (GLIOMA, "grade == 'G4'", "grade in ['G2', 'G3']"),
    "Medulloblastoma, group 3 or 4": (
        "brain_tumours_9_classes",
        "condition == 'MB_Gr3'",
        "condition == 'MB_Gr4'",
    ),
    "Mucinous tumours, stomach or bowel": (
        "mucinous_jhu_tcga",
        "condition == 'tumor' and diagnosis == 'Stomach mucinous'",
        "condition == 'tumor' and diagnosis == 'Colorectal mucinous'",
    ),
    "Colon tumours, over 67 years": (
        "tcga_coad_450k",
        "condition == 'tumor' and age > 67",
        "condition == 'tumor' and age <= 67",
    ),
    "Sex at clock sites": ("blood_age_hannum", "sex == 'male'", "sex == 'female'"),
}
NUMBERS = [
    ("blood_age_hannum", "age"),
    ("arthritis_gse42861_658", "age"),
    ("brain_age_two_cohorts", "age"),
    ("tcga_coad_450k", "age"),
    (BRCA, "purity_absolute"),
]


@cache
def cohort(name: str) -> AnnData:
    (folder,) = DATA.glob(f"*cohorts/{name}")
    sheet = folder / "samples.csv"
    if (folder / "coverage.tsv.gz").exists():
        return mb.read(folder / "methylated.tsv.gz", coverage=folder / "coverage.tsv.gz", samples=sheet)
    return mb.read(folder / "betas.tsv.gz", samples=sheet)


def two_groups(name: str, cases: str, controls: str) -> AnnData:
    adata = cohort(name)
    is_case, is_control = (adata.obs.eval(each).fillna(False).to_numpy(bool) for each in (cases, controls))
    adata = adata[is_case | is_control].copy()
    adata.obs["condition"] = np.where(is_case[is_case | is_control], "case", "control")
    return adata


def ridge(x: np.ndarray, y: np.ndarray, new: np.ndarray, family: str) -> np.ndarray:
    """On all standardised sites, with the penalty of the least leave-one-out error."""
    if family == "cox":
        y = _partial_likelihood(np.zeros(len(y)), y)[1]
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 6, 13))).fit(x, y).predict(new)


def glmnet(x: np.ndarray, y: np.ndarray, new: np.ndarray, family: str) -> np.ndarray:
    response = "survival::Surv(y[, 1] + 0.5, y[, 2])" if family == "cox" else "y"
    path = ", lambda.min.ratio = 0.2, nlambda = 30" if family == "cox" else ""
    fit = f'cv.glmnet(x, {response}, family = "{family}", alpha = 0.5, nfolds = 5{path})'
    code = f'set.seed(1); predict({fit}, new, s = "lambda.min")'
    return r_result(code, setup="library(glmnet)", x=x, y=y, new=new)[0]


def on_same_folds(
    adata: AnnData, held_out: pd.DataFrame, y: np.ndarray, ours: str, family: str
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """For each fold, the truth, and the predictions of the model, of ridge regression and of glmnet."""
    x = np.asarray(adata[held_out.index].X, float)
    for test in held_out.groupby("fold").indices.values():
        train = np.setdiff1d(np.arange(len(x)), test)
        filled = np.where(np.isnan(x), pd.DataFrame(x[train]).mean().fillna(0.5), x)
        peers = [peer(filled[train], y[train], filled[test], family) for peer in (ridge, glmnet)]
        yield y[test], [held_out[ours].to_numpy()[test], *peers]


def mean_over_folds(folds: Any, figure: Callable[..., float]) -> np.ndarray:
    return np.nanmean([[figure(truth, each) for each in predictions] for truth, predictions in folds], axis=0)


def classes_beside_peers(questions: Questions) -> Table:
    yield "Question", "Samples", "Sites read", "methbridge", "Ridge", "`cv.glmnet`", "Against the better"
    rows = []
    for title, question in questions.items():
        adata, folds = two_groups(*question), []
        for seed in SEEDS:
            model = mb.tl.train(adata, **CONTRAST, seed=seed)
            y = (model.held_out["truth"] == "case").to_numpy()
            folds += on_same_folds(adata, model.held_out, y, "p_case", "binomial")
        rows.append(areas := mean_over_folds(folds, auroc))
        figures = *(f"{each:.3f}" for each in areas), f"{areas[0] - areas[1:].max():+.3f}"
        yield title, adata.n_obs, f"{len(model.panel.markers):,}", *figures
    yield "Mean", "", "", *(f"{each:.3f}" for each in np.mean(rows, axis=0)), ""


def numbers() -> Table:
    yield "Cohort", "Number", "Mean error", "Ridge", "`cv.glmnet`", "Within the interval, new samples"
    for name, target in NUMBERS:
        adata = cohort(name)[cohort(name).obs[target].notna()]
        held_out = mb.tl.train(adata, target=target, seed=SEEDS[0]).held_out
        folds = on_same_folds(adata, held_out, held_out["truth"].to_numpy(), "prediction", "gaussian")
        errors = mean_over_folds(folds, lambda truth, each: np.abs(truth - each).mean())
        within = []
        for _, new in held_out.groupby("fold"):
            model = mb.tl.train(adata[~adata.obs_names.isin(new.index)], target=target)
            told = mb.tl.predict(adata[new.index], model=model).dropna(subset="prediction")
            within += list(new["truth"][told.index].between(told["low"], told["high"]))
        yield name, target, *errors, f"{np.mean(within):.1%}"


def risk_scores() -> Table:
    """Of the first 1,000 sites, since glmnet's Cox models are slow."""
    yield "Cohort", "Concordance", "Ridge", "`cv.glmnet`", "Age alone", "Added to age", "Claims, shuffled"
    for name in (GLIOMA, BRCA):
        columns = ["os_days", "os_event"]
        adata = cohort(name)[(cohort(name).obs[[*columns, "age"]] >= 0).all(axis=1), :1000].copy()
        held_out = mb.tl.train(adata, survival=columns, seed=SEEDS[0]).held_out
        folds = on_same_folds(adata, held_out, held_out[["truth", "event"]].to_numpy(), "prediction", "cox")
        figures = mean_over_folds(folds, lambda truth, each: concordance_parts(truth, each).mean())
        row = mb.tl.train(adata, survival=columns, covariates="age", seed=SEEDS[0]).evaluation.iloc[0]
        added = "{:.3f} ({:.3f} to {:.3f})".format(*row.filter(like="added_concordance"))
        claims = []
        for seed in range(20):
            adata.obs[columns] = np.random.default_rng(seed).permutation(adata.obs[columns].to_numpy())
            claims.append(mb.tl.train(adata, survival=columns).beats_chance)
        yield name, *figures, row["covariates_concordance"], added, f"{sum(claims)} of {len(claims)}"


def training_speed() -> Table:
    """In seconds of CPU time, so set one thread for a fair comparison with R."""
    yield "Model", "Samples × sites", "methbridge (s)", "`cv.glmnet` (s)"
    for title, shape, question in (
        ("Two classes", (200, 485_000), CONTRAST),
        ("Eight classes", (1000, 100_000), {"classes": "all", "condition": "kind"}),
        ("A number", (200, 485_000), {"target": "age"}),
    ):
        adata, peer = Simulation(*shape).cohort(), np.nan
        adata.obs["kind"] = [f"kind {number % 8}" for number in range(adata.n_obs)]
        adata.X[:, :400] *= 1 - 0.2 * (np.arange(400) % 8 == np.arange(adata.n_obs)[:, None] % 8)
        adata.obs["age"] = age = 50 + 30 * (adata.X[:, 1000:1050] - 0.5).sum(axis=1)
        start = time.process_time()
        mb.tl.train(adata, **question)
        ours = time.process_time() - start
        if "target" in question:
            code = "cv.glmnet(x, y, alpha = 0.5)$lambda.min"
            peer = r_result(code, setup="library(glmnet)", x=adata.X, y=age)[1]
        yield title, "{:,} × {:,}".format(*shape), ours, peer


if __name__ == "__main__":
    publish(
        {
            "default_model": lambda: classes_beside_peers(DEVELOPMENT),
            "default_model_kept_out": lambda: classes_beside_peers(KEPT_OUT),
            "numbers": numbers,
            "risk_scores": risk_scores,
            "training_speed": training_speed,
        }
    )
