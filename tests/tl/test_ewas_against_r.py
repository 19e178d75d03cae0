"""`ewas` and `meta_analyze` against plain R, on real cohorts. Each R package is started once."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, m_values, rscript, with_holes

import methbridge as mb

pytestmark = pytest.mark.filterwarnings("ignore::methbridge.MethbridgeWarning")
SMOKING = "smoking_current + smoking_ex"
# By name: the cohort, the arguments of `ewas`, R's formula, and limma's coefficients and options.
DESIGNS = {
    "trait": (
        "blood",
        {"formula": "~ age + sex + `cell_*`", "test": "age"},
        "~ age + sex + as.matrix(sheet[startsWith(names(sheet), 'cell_')])",
        "2",
        "",
    ),
    "factor": ("blood", {"formula": "~ smoking + age", "test": "smoking"}, "~ smoking + age", "2:3", ""),
    "terms": ("blood", {"formula": f"~ {SMOKING} + age", "test": SMOKING}, f"~ {SMOKING} + age", "2:3", ""),
    "interaction": (
        "blood",
        {"formula": "~ condition * sex", "test": "sex:condition"},
        "~ condition * sex",
        "4",
        "",
    ),
    "interaction_f": (
        "blood",
        {"formula": "~ smoking * age", "test": "smoking:age"},
        "~ smoking * age",
        "5:6",
        "",
    ),
    "spline": (
        "blood",
        {"formula": "~ ns(age, 3) + sex", "test": "age"},
        "~ splines::ns(age, 3) + sex",
        "2:4",
        "",
    ),
    "b_spline": (
        "blood",
        {"formula": "~ bs(age, df=4) + sex", "test": "sex"},
        "~ splines::bs(age, df=4) + sex",
        "6",
        "",
    ),
    "square": (
        "blood",
        {"formula": "~ age + I(age^2 / 100)", "test": "I(age^2 / 100)"},
        "~ age + I(age^2 / 100)",
        "3",
        "",
    ),
    "stages": (
        "blood",
        {"formula": "~ ordered(smoking, 'never', 'ex', 'current')"},
        "~ match(smoking, c('never', 'ex', 'current'))",
        "2",
        "",
    ),
    "trend": ("blood", {"formula": "~ age", "trend": True}, "~ age", "2", "trend = TRUE"),
    "robust": ("blood", {"formula": "~ age", "robust": True}, "~ age", "2", "robust = TRUE"),
    "small_trend": ("liver", {"formula": "~ condition", "trend": True}, "~ condition", "2:3", "trend = TRUE"),
    "small_robust": (
        "liver",
        {"formula": "~ condition", "robust": True},
        "~ condition",
        "2:3",
        "robust = TRUE",
    ),
    "small_both": (
        "liver",
        {"formula": "~ condition", "trend": True, "robust": True},
        "~ condition",
        "2:3",
        "trend = TRUE, robust = TRUE",
    ),
    "missing": ("holed", {"formula": "~ age + smoking", "test": "age"}, "~ age + smoking", "2", ""),
    "missing_both": (
        "holed",
        {"formula": "~ age", "trend": True, "robust": True},
        "~ age",
        "2",
        "trend = TRUE, robust = TRUE",
    ),
    "paired": (
        "pairs",
        {"formula": "~ condition * sex", "test": "condition:sex"},
        "~ subject + condition + I((condition == 'tumor') * (sex == 'male'))",
        "ncol(design)",
        "",
    ),
}


@pytest.fixture(scope="module")
def cohorts(real_cohort):
    blood, colon = real_cohort("arthritis_gse42861_658"), real_cohort("tcga_coad_450k")
    sheet = blood.obs
    sheet["sex"] = np.where(sheet["sexF"] == 1, "F", "M")
    sheet["smoking"] = np.select(
        [sheet["smoking_current"] == 1, sheet["smoking_ex"] == 1], ["current", "ex"], "never"
    )
    # R takes the first level in the alphabet for the reference.
    sheet["smoking"] = sheet["smoking"].astype(pd.CategoricalDtype(["current", "ex", "never"], ordered=True))
    sheet["condition"] = sheet["condition"].astype(pd.CategoricalDtype(["case", "control"], ordered=True))
    # The age at which arthritis was seen has many ties.
    sheet["arthritis"] = sheet["condition"] != "control"
    colon = colon[:, ~np.isnan(colon.X).any(axis=0)][:, :150].copy()
    return {
        "blood": blood[:, :200].copy(),
        "holed": with_holes(blood[:60, :200], 0.03),
        "liver": real_cohort("liver_hcv_450k"),
        "colon": colon,
        "pairs": colon[colon.obs["subject"].duplicated(keep=False)].copy(),
    }


def in_r(cohorts, prelude, calls):
    """`calls` give a table each, from the M-values `m` and the `sheet` of a cohort."""
    used = {cohort for cohort, _ in calls.values()}
    tables = {f"{name}_m": m_values(cohorts[name]) for name in used} | {
        f"{name}_sheet": cohorts[name].obs for name in used
    }
    parts = [
        f"local({{m <- as.matrix({cohort}_m); sheet <- {cohort}_sheet; found <- {code}; "
        f"data.frame(name = '{name}', site = rownames(m), found, row.names = NULL)}})"
        for name, (cohort, code) in calls.items()
    ]
    return (
        rscript(f"{prelude}\nresult <- rbind({', '.join(parts)})", **tables)
        .set_index(["name", "site"])
        .sort_index()
    )


@pytest.fixture(scope="module")
def limma(needs, cohorts):
    needs("limma")
    prelude = """library(limma)
    top <- function(fit, coef, ...) {
      fit <- eBayes(fit, ...)
      table <- topTable(fit, coef, Inf, sort.by = "none", confint = TRUE)
      if (length(coef) > 1) table[c('logFC', 't', 'CI.L', 'CI.R')] <- NA
      with(table, cbind(p_value = P.Value, effect = logFC, se = logFC / t, ci_low = CI.L, ci_high = CI.R))
    }"""
    calls = {
        name: (
            cohort,
            f"{{design <- model.matrix({formula}, sheet); "
            f"top(lmFit(m, design), {', '.join(filter(None, rest))})}}",
        )
        for name, (cohort, _, formula, *rest) in DESIGNS.items()
    }
    joint = (
        "contrasts.fit(lmFit(m, model.matrix(~ 0 + condition, sheet)), cbind(c(-1, 0, 1), c(0.5, -1, 0.5)))"
    )
    calls |= {
        name: ("liver", f"top({joint}, {coef})") for name, coef in (("one", 1), ("mean", 2), ("both", "1:2"))
    }
    calls["repeats"] = (
        "colon",
        "top(lmFit(m, model.matrix(~ age + condition, sheet), block = sheet$subject, correlation = 0.2), 2)",
    )
    return in_r(cohorts, prelude, calls)


def assert_as_in_r(markers, expected, **tolerances):
    expected = expected.dropna(axis=1, how="all")
    assert_close(markers, expected.drop(columns="p_value", errors="ignore"), atol=1e-9, **tolerances)
    if "p_value" in expected:
        assert_close(markers["p_value"], expected["p_value"], atol=1e-300, **tolerances)


@pytest.mark.parametrize("name", DESIGNS)
def test_each_kind_of_design_is_limmas(cohorts, limma, has_likelihood_prior, name):
    cohort, arguments, *_ = DESIGNS[name]
    has_same_prior = has_likelihood_prior or cohort != "holed"
    expected = limma.loc[name] if has_same_prior else limma.loc[name][["effect"]]
    assert_as_in_r(mb.tl.ewas(cohorts[cohort], **arguments), expected)


@pytest.mark.parametrize("name", ["trait", "factor", "small_both", "missing", "paired"])
def test_limma_through_the_bridge_takes_the_same_designs(cohorts, limma, name):
    cohort, arguments, *_ = DESIGNS[name]
    found = mb.tl.ewas(cohorts[cohort], method="r.limma", **arguments)
    assert_as_in_r(found, limma.loc[name])


def test_contrasts_come_from_the_fit_to_all_groups(cohorts, limma):
    liver, (cirrhosis, normal, tumor) = cohorts["liver"], sorted(cohorts["liver"].obs["condition"].unique())
    one, mean = ("condition", tumor, cirrhosis), ("condition", [cirrhosis, tumor], normal)
    markers = mb.tl.ewas(liver, "~ condition", contrast=one)
    assert_as_in_r(markers, limma.loc["one"])
    assert (markers["q_value"] <= 0.05).sum() == 2477
    assert_as_in_r(mb.tl.ewas(liver, "~ 0 + condition", contrast=mean), limma.loc["mean"])
    for method in ("moderated_t", "r.limma"):
        both = mb.tl.ewas(
            liver, "~ condition", contrast=[one, mean, ("condition", tumor, normal)], method=method
        )
        assert_as_in_r(both, limma.loc["both"])
        for name, label in (
            ("one", f"{tumor} vs {cirrhosis}"),
            ("mean", f"{cirrhosis} & {tumor} vs {normal}"),
        ):
            assert_as_in_r(
                both.filter(like=f"[{label}]").rename(columns=lambda name: name.partition("[")[0]),
                limma.loc[name],
            )


def test_a_trait_of_subjects_that_repeat_is_limmas(cohorts, limma):
    assert_as_in_r(
        mb.tl.ewas(cohorts["colon"], "~ age + condition", test="age", correlation=0.2), limma.loc["repeats"]
    )


@pytest.fixture(scope="module")
def few(cohorts):
    colon = cohorts["colon"][:, :20].copy()
    rng = np.random.default_rng(0)
    times = (
        pd.Series(rng.integers(1, 40, colon.n_obs), colon.obs_names)
        .groupby(colon.obs["subject"], observed=True)
        .transform("first")
    )
    colon.obs = colon.obs.assign(time=times, dead=times % 3 > 0)
    slides = with_holes(cohorts["blood"][:240, 60:70], 0.02)
    slide = rng.permutation(slides.n_obs) // 8
    slides.obs = slides.obs.assign(
        slide=[f"slide{each}" for each in slide],
        plate=[f"plate{each // 3}" for each in slide],
        # The first slide has no event.
        dead=(rng.random(slides.n_obs) < 0.5) & (slide > 0),
        time=rng.integers(1, 60, slides.n_obs),
    )
    return {
        "slides": slides,
        "blood": cohorts["blood"][:, :40],
        "holed": with_holes(cohorts["blood"][:, 40:60], 0.1),
        "colon": colon,
    }


@pytest.fixture(scope="module")
def site_by_site(needs, few):
    needs("survival", "MASS", "sandwich")
    prelude = """library(survival); library(sandwich)
    each <- function(m, sheet, fit) t(apply(m, 1, function(y) fit(cbind(sheet, y = y)[!is.na(y), ])))
    wald <- function(effect, covariance) {
      p <- pchisq(c(effect %*% solve(covariance, effect)), length(effect), lower.tail = FALSE)
      c(effect = effect[[1]], se = sqrt(covariance[[1]]), p_wald = p)
    }
    cox <- function(formula) function(d) {fit <- coxph(formula, d); wald(coef(fit)[1], vcov(fit)[1, 1])}
    huber <- function(formula, k, by = NULL) function(d) {
      fit <- MASS::rlm(formula, d, maxit = 200)
      v <- if (is.null(by)) vcovHC(fit, "HC0") else vcovCL(fit, d[[by]], "HC0", cadjust = FALSE)
      wald(coef(fit)[k], v[k, k])
    }"""
    blood_cox, blood_huber = (
        "cox(Surv(age, arthritis == 'True') ~ y + sex + smoking)",
        "huber(y ~ age + smoking + cell_Neu, 2)",
    )
    calls = {
        "cox": ("blood", blood_cox),
        "cox_missing": ("holed", blood_cox),
        "cox_repeats": ("colon", "cox(Surv(time, dead == 'True') ~ y + age + cluster(subject))"),
        "cox_slides": ("slides", "cox(Surv(time, dead == 'True') ~ y + age + slide)"),
        "cox_strata": ("slides", "cox(Surv(time, dead == 'True') ~ y + age + strata(slide))"),
        "cox_both": ("slides", "cox(Surv(time, dead == 'True') ~ y + slide + age * strata(sex, smoking))"),
        "cox_repeats_strata": (
            "colon",
            "cox(Surv(time, dead == 'True') ~ y + strata(sex) + cluster(subject))",
        ),
        "huber_slides": ("slides", "huber(y ~ age + sex + slide, 2)"),
        "huber": ("blood", blood_huber),
        "huber_missing": ("holed", blood_huber),
        "huber_factor": ("blood", "huber(y ~ smoking + age, 2:3)"),
        "huber_repeats": ("colon", "huber(y ~ age + condition, 2, 'subject')"),
    }
    return in_r(
        few, prelude, {name: (cohort, f"each(m, sheet, {fit})") for name, (cohort, fit) in calls.items()}
    )


@pytest.mark.parametrize(
    ("name", "cohort", "formula", "survival"),
    [
        ("cox", "blood", "~ sex + smoking", ("age", "arthritis")),
        ("cox_missing", "holed", "~ sex + smoking", ("age", "arthritis")),
        ("cox_repeats", "colon", "~ age", ("time", "dead")),
        ("cox_slides", "slides", "~ age + plate + slide", ("time", "dead")),
        ("cox_strata", "slides", "~ age + strata(slide)", ("time", "dead")),
        ("cox_both", "slides", "~ slide + age * survival::strata(sex, smoking)", ("time", "dead")),
        ("cox_repeats_strata", "colon", "~ strata(sex)", ("time", "dead")),
    ],
)
def test_cox_regression_is_coxphs(few, site_by_site, name, cohort, formula, survival):
    # Without their labels, a subject's two tissues stand for repeated samples.
    (adata := few[cohort].copy()).obs.pop("condition")
    markers = mb.tl.ewas(adata, formula, survival=survival, clean=False)
    assert_as_in_r(markers, site_by_site.loc[name], rtol=1e-5)
    np.testing.assert_allclose(markers["hazard_ratio"], np.exp(markers["effect"]))
    assert (markers["p_value"] >= markers["p_wald"] * (1 - 1e-9)).all()


@pytest.mark.parametrize(
    ("name", "cohort", "formula", "test"),
    [
        ("huber", "blood", "~ age + smoking + cell_Neu", "age"),
        ("huber_missing", "holed", "~ age + smoking + cell_Neu", "age"),
        ("huber_slides", "slides", "~ age + sex + plate + slide", "age"),
        ("huber_factor", "blood", "~ smoking + age", "smoking"),
        ("huber_repeats", "colon", "~ age + condition", "age"),
    ],
)
def test_robust_regression_is_rlms_with_sandwich_errors(few, site_by_site, name, cohort, formula, test):
    markers = mb.tl.ewas(few[cohort], formula, test=test, method="robust", clean=False)
    markers = markers.rename(
        columns=lambda name: (
            name.removesuffix("[ex vs current]") if name.startswith(("effect[", "se[")) else name
        )
    )
    assert_as_in_r(markers, site_by_site.loc[name], rtol=1e-6)


def test_a_meta_analysis_is_metafors(needs, cohorts):
    needs("metafor")
    blood = cohorts["blood"][:, :40]
    tables = {
        name: mb.tl.ewas(blood[part], "~ condition + age", test="condition")
        for name, part in zip("abcd", np.array_split(np.arange(blood.n_obs), 4), strict=True)
    }
    tables["d"] = tables["d"].iloc[::2]
    expected = rscript(
        """result <- t(sapply(rownames(y), function(site) {
          known <- !is.na(y[site, ])
          fit <- function(method) {
            metafor::rma(unlist(y[site, known]), sei = unlist(s[site, known]), method = method,
                         control = list(threshold = 1e-12, stepadj = 0.5, maxiter = 5000))
          }
          fixed <- fit("FE"); reml <- fit("REML"); dl <- fit("DL")
          c(effect = fixed$b, se = fixed$se, p_value = fixed$pval, ci_low = fixed$ci.lb, cochran_q = fixed$QE,
            p_heterogeneity = fixed$QEp, i2 = dl$I2, effect_random = reml$b, se_random = reml$se,
            p_value_random = reml$pval, tau2 = reml$tau2, dl = dl$b)
        }))""",
        y=pd.DataFrame({name: table["effect"] for name, table in tables.items()}),
        s=pd.DataFrame({name: table["se"] for name, table in tables.items()}),
    )
    assert (expected["tau2"] > 0).sum() > 5
    assert_close(mb.tl.meta_analyze(tables), expected.drop(columns="dl"), atol=1e-9)
    assert_close(mb.tl.meta_analyze(tables, model="random", tau2="dl")["effect"], expected["dl"])
