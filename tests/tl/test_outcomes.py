"""Models of numbers and of survival, and published tables of weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import as_cohort, rscript, run, with_holes
from matplotlib.figure import Figure

import methbridge as mb
from methbridge.stats.metrics import concordance_parts
from methbridge.tl._outcomes.survival import cox_coefficients

SURVIVAL = {"survival": ("days", "status")}


def patients(n_samples=150, seed=0, hazard=1.0, age_hazard=0.0):
    """Ten sites follow age, and ten others a risk that may be the same as age."""
    rng = np.random.default_rng(seed)
    age, risk = rng.normal(size=(2, n_samples))
    values = rng.normal(size=(n_samples, 200))
    values[:, :10] += age[:, None]
    values[:, 10:20] += risk[:, None]
    times, ends = rng.exponential(np.exp(-hazard * risk - age_hazard * age)), rng.exponential(3, n_samples)
    table = pd.DataFrame(0.5 + 0.05 * values.T).rename(
        index="cg{:08}".format, columns=lambda k: f"s{seed}_{k}"
    )
    sheet = {
        "age": 50 + 10 * age,
        "days": 1000 * np.minimum(times, ends),
        "status": np.where(times < ends, "dead", "alive"),
        "sex": rng.choice(["F", "M"], n_samples),
    }
    return as_cohort(table, pd.DataFrame(sheet, table.columns))


@pytest.mark.parametrize(
    "options", [{}, {"top_k": 10}, {"method": "moderated_t", "top_k": 10}, {"features": "sex"}]
)
def test_a_clock_has_the_error_and_the_intervals_that_it_reports(options, tmp_path):
    model = mb.tl.load_model(mb.tl.train(patients(), target="age", **options).save(tmp_path / "clock.npz"))
    new = patients(1000, 1)
    found = mb.tl.evaluate(mb.tl.predict(new, model=model), truth=new.obs["age"]).iloc[0]
    reported = model.evaluation.iloc[0]
    assert reported["mae_low"] < found["mae"] < min(reported["mae_high"], 3)
    assert 0.92 < found["coverage"] < 0.99
    assert "top_k" not in options or len(model.panel.markers) == 10


def test_an_interval_widens_as_sites_go_missing():
    model, new = mb.tl.train(patients(300), target="age"), patients(1000, 1)
    whole, half = (mb.tl.predict(each, model=model, clean=False) for each in (new, with_holes(new, 0.5)))
    assert (half["high"] - half["low"]).mean() > 1.15 * (whole["high"] - whole["low"]).mean()
    assert mb.tl.evaluate(half, truth=new.obs["age"])["coverage"].item() > 0.92


def test_a_risk_score_has_the_concordance_and_the_scale_that_it_reports(tmp_path):
    model = mb.tl.load_model(mb.tl.train(patients(300), **SURVIVAL).save(tmp_path / "risk.npz"))
    new = patients(1000, 1)
    table = mb.tl.predict(new, model=model)
    found, reported = (
        mb.tl.evaluate(table, truth=new.obs[["days", "status"]]).iloc[0],
        model.evaluation.iloc[0],
    )
    assert 0.65 < reported["concordance_low"] < found["concordance"] < reported["concordance_high"]
    survival = np.column_stack([new.obs["days"], new.obs["status"] == "dead"])
    assert cox_coefficients(table[["prediction"]].fillna(0).to_numpy(), survival) == pytest.approx(
        1, abs=0.25
    )
    assert (table["risk_group"] == "high").mean() == pytest.approx(0.5, abs=0.1)


def test_without_a_signal_none_is_claimed():
    models = [mb.tl.train(patients(100, seed, hazard=0), **SURVIVAL) for seed in range(8)]
    assert not any(model.beats_chance for model in models)
    assert "not shown to do better than chance" in repr(models[0])
    with pytest.warns(mb.MethbridgeWarning, match="may be noise"):
        mb.tl.predict(patients(5, 99), model=models[0])


@pytest.mark.parametrize(("hazard", "adds"), [(0, False), (1, True)])
def test_markers_that_only_follow_a_covariate_add_nothing(hazard, adds):
    model = mb.tl.train(patients(300, hazard=hazard, age_hazard=1), covariates="age", **SURVIVAL)
    figures = model.evaluation.iloc[0]
    assert figures["covariates_concordance"] > 0.6
    assert (figures["added_concordance_low"] > 0) == adds
    assert ("not shown to add anything" in model.verdict) != adds


def test_the_cox_model_the_concordance_and_the_curves_are_rs(needs):
    needs("survival")
    obs = patients(200, age_hazard=1).obs
    table = pd.DataFrame(
        {
            "time": (obs["days"] / 50).round(),
            "event": (obs["status"] == "dead") * 1.0,
            "x": (obs["age"] / 5).round() - 10,
        }
    )
    expected = rscript(
        """library(survival); y <- Surv(d$time, d$event)
        fit <- coxph(y ~ ridge(d$x, theta = 1, scale = FALSE), ties = "breslow")
        found <- concordance(y ~ d$x, reverse = TRUE); curve <- survfit(y ~ 1, conf.type = "log-log")
        result <- c(coef(fit), found$concordance, sqrt(found$var), curve$surv[5], curve$lower[5])""",
        d=table,
    ).iloc[:, 0]
    survival = table[["time", "event"]].to_numpy()
    parts = concordance_parts(survival, table["x"].to_numpy())
    judged = table.assign(truth=table["time"], prediction=0, risk_group="low")
    curve, _, band = mb.pl.kaplan_meier.chart(judged).layers
    fifth = curve.x.searchsorted(np.unique(table["time"])[4], "right") - 1
    found = [
        *cox_coefficients(table[["x"]].to_numpy(), survival),
        parts.mean(),
        parts.std() / len(parts) ** 0.5,
    ]
    np.testing.assert_allclose([*found, curve.y[fifth], band.y[fifth]], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "sex"}, "one column of numbers"),
        ({"target": "age", **SURVIVAL}, "one of classes, target and survival"),
        ({"target": "age", "classifier": "svm"}, "classifier= is for classes"),
        ({"target": "age", "specificity": 0.9}, "for a case and a control"),
        ({"target": "age", "features": "age"}, "gives the outcome away"),
        ({**SURVIVAL, "features": "days"}, "gives the outcome away"),
        ({"target": "height"}, "height"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(options, cause):
    with pytest.raises(mb.InputError, match=cause):
        mb.tl.train(patients(60), **options)


@pytest.mark.parametrize(
    ("question", "truth"), [("--target=age", "--condition=age"), ("--survival=days,status",) * 2]
)
def test_the_commands(question, truth, tmp_path):
    old, new = (mb.write(patients(80, seed), tmp_path / f"{seed}.h5ad") for seed in (0, 1))
    trained = run("train", old, question, "--covariates=sex", "-o", tmp_path / "model")
    assert "On held-out samples" in trained.output
    assert run("predict", new, "--model", tmp_path / "model", truth, "-o", tmp_path / "new").exit_code == 0
    assert "Against the sheet, it" in (tmp_path / "new/report.html").read_text()
    assert len(pd.read_csv(tmp_path / "model/panel_sizes.csv")) > 2
    model = mb.tl.load_model(tmp_path / "model")
    assert mb.pl.panel_size(model, ax=Figure().subplots()).get_xlabel() == "Sites in the model"


@pytest.mark.parametrize(
    "text",
    [
        "CpGmarker,CoefficientTraining,chrom\n(Intercept),2.5,\ncg00000000,10,1\ncg00000003,-4,2\n",
        "Table S3\n\nsite;beta\nIntercept;2,5\ncg00000003;−4\ncg00000000;10\n",
        "intercept\t2.5\ncg00000000\t10\ncg00000003\t-4\n",
    ],
)
def test_a_published_table_is_applied_as_it_stands(text, tmp_path):
    (path := tmp_path / "clock.csv").write_text(text)
    adata = patients(10)
    expected = 2.5 + 10 * adata.X[:, 0] - 4 * adata.X[:, 3]
    np.testing.assert_allclose(mb.tl.predict(adata, model=path)["prediction"], expected, rtol=1e-5)


def test_a_published_table_says_what_the_cohort_lacks(tmp_path):
    adata = patients(10)
    weights = pd.DataFrame({"weight": 2.0}, pd.Index([*adata.var_names[:9], "cg99999999"], name="site"))
    weights.to_csv(path := tmp_path / "clock.csv")
    result = run(
        "predict",
        mb.write(adata, tmp_path / "new.h5ad"),
        "--model",
        path,
        "--condition=age",
        "-o",
        tmp_path / "out",
    )
    assert "lacks 1 of the model's 10 markers" in " ".join(result.output.split())
    expected = 2 * adata.X[:, :9].sum(axis=1)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out/predictions.csv")["prediction"], expected, rtol=1e-5
    )
    weights.assign(mean=0.25).to_csv(path)
    np.testing.assert_allclose(mb.tl.predict(adata, model=path)["prediction"], expected + 0.5, rtol=1e-5)
    with pytest.raises(mb.InputError, match="lacks 5 of .* at most 20%"):
        mb.tl.predict(adata[:, 4:], model=path)
    for text, cause in (
        ("site,a,b\ncg1,1,2\n", "one named 'weight'"),
        ("site,weight\ncg1,1\ncg1,2\n", "cg1"),
        ("site,weight\ncg1,1\ncg2,2\ncg3,\n", "lack one"),
    ):
        path.write_text(text)
        with pytest.raises(mb.InputError, match=cause):
            mb.tl.predict(adata, model=path)


def test_a_markers_direction_is_that_beyond_the_covariates():
    """The site rises with age, and so with death, but at a given age it protects."""
    rng, adata = np.random.default_rng(1), patients(300)
    age, own = rng.normal(size=(2, 300))
    adata.X[:, 5] = 0.5 + 0.06 * age + 0.03 * own
    adata.obs["age"], adata.obs["days"], adata.obs["status"] = age, rng.exponential(np.exp(own - 2 * age)), 1
    model = mb.tl.train(adata, **SURVIVAL, covariates="age", top_k=3)
    assert model.differences["direction"][adata.var_names[5]] == "lower at high risk"
