import numpy as np
import pandas as pd
import pytest
from helpers import fit_info, is_case, m_values, rscript, select, with_holes
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import methbridge as mb
from methbridge.cohort.compiled_scale import compiled_m_values
from methbridge.cohort.scale import on_scale
from methbridge.stats.linear_model import fit_sites
from methbridge.stats.p_values import benjamini_hochberg, two_sided_p
from methbridge.study.design import Design

LIMMA = """
library(limma)
obs$y <- obs$condition == "case"
design <- model.matrix({formula}, obs)
result <- topTable(eBayes(lmFit(m, design{blocks})), "yTRUE", Inf, sort.by = "none")
"""
# An earlier limma is given our prior, which tests/stats compares with stored numbers of a later one.
WITH_PRIOR = """assignInNamespace("fitFDist", function(...) {{
  list(scale = {prior_variance}, df2 = {prior_df})
}}, "limma")"""


def assert_equals_limma(markers, expected):
    for ours, theirs in {"effect": "logFC", "t": "t", "p_value": "P.Value", "q_value": "adj.P.Val"}.items():
        np.testing.assert_allclose(markers[ours][expected.index], expected[theirs], rtol=1e-6)


@pytest.mark.parametrize("missing", [0, 0.05])
@pytest.mark.parametrize(
    ("rows", "options", "formula", "blocks"),
    [
        (slice(20, 40), {}, "~ y", ""),
        (slice(40), {"subject": None, "covariates": ["age", "batch"]}, "~ age + factor(batch) + y", ""),
        (slice(20), {}, "~ subject + y", ""),
        (slice(20), {"covariates": ["age", "batch"]}, "~ subject + factor(batch) + y", ""),
        (
            slice(40),
            {"covariates": ["age"], "correlation": 0.4},
            "~ age + y",
            ", block=obs$subject, correlation=0.4",
        ),
    ],
    ids=["unrelated", "covariates", "paired", "paired-covariates", "mixed"],
)
def test_moderated_t_and_r_limma_equal_limma(
    has_likelihood_prior, cohort, rows, options, formula, blocks, missing
):
    adata = with_holes(cohort[rows], missing)
    code, tables = LIMMA.format(formula=formula, blocks=blocks), {"m": m_values(adata), "obs": adata.obs}
    expected, native = rscript(code, **tables), select(adata, "moderated_t", **options)
    assert_equals_limma(select(adata, "r.limma", **options), expected)
    if missing and not has_likelihood_prior:
        expected = rscript(WITH_PRIOR.format(**fit_info(native)) + code, **tables)
    assert_equals_limma(native, expected)


def test_consensus_correlation_is_limmas(r, cohort):
    cohort.obs.loc[cohort.obs_names[20:23], "subject"] = "subject0000"
    adata = with_holes(cohort)
    blocks = (
        ", block = obs$subject, correlation = duplicateCorrelation(m, design, block = obs$subject)$consensus"
    )
    expected = rscript(LIMMA.format(formula="~ y", blocks=blocks), m=m_values(adata), obs=adata.obs)
    in_r, native = select(adata, "r.limma"), select(adata, "moderated_t")
    assert_equals_limma(in_r, expected)
    assert fit_info(native)["correlation"] == pytest.approx(fit_info(in_r)["correlation"], abs=1e-3)


def test_moderated_t_equals_the_stored_limma_output(shared):
    folder = shared / "reference/dmpfinder"
    betas, pheno, expected = (
        pd.read_csv(folder / f"{name}.csv.gz", index_col=0)
        for name in ("input_beta", "input_pheno", "output_limma_case_adj_age")
    )
    test = mb.select.ModeratedT(scale="beta").fit(betas.T, pheno["case"], design=pheno[["age"]])
    assert_equals_limma(test.table_, expected)


def test_limma_arguments_pass_through_and_misspelt_ones_do_not(r, cohort):
    adata = cohort[20:]
    code = LIMMA.format(formula="~ y", blocks="").replace('), "yTRUE"', ', trend = TRUE), "yTRUE"')
    assert_equals_limma(select(adata, "r.limma", trend=True), rscript(code, m=m_values(adata), obs=adata.obs))
    with pytest.raises(mb.InputError, match="trnd"):
        select(adata, "r.limma", trnd=True)


def test_ttest_is_welchs_unless_every_sample_is_paired(cohort):
    adata = with_holes(cohort)
    m, y = m_values(adata).to_numpy(), is_case(adata)
    welch = stats.ttest_ind(m[:, y], m[:, ~y], axis=1, equal_var=False, nan_policy="omit")
    paired = stats.ttest_rel(m[:, :20:2], m[:, 1:20:2], axis=1, nan_policy="omit")
    for rows, expected in ((slice(40), welch), (slice(20), paired)):
        markers = select(adata[rows], "ttest").loc[adata.var_names]
        np.testing.assert_allclose(
            markers[["t", "p_value"]].T, [expected.statistic, expected.pvalue], rtol=1e-8
        )


@pytest.mark.parametrize("method", ["ttest", "moderated_t"])
def test_replicates_of_one_subject_are_not_evidence(method):
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(12), 4)
    X = 0.5 + 0.05 * rng.normal(size=(12, 2000))[subjects] + 0.02 * rng.normal(size=(48, 2000))
    test = mb.select.make_selector(method).fit(X, subjects % 2, design=pd.DataFrame({"subject": subjects}))
    assert 0.03 < (test.table_["p_value"] < 0.05).mean() < 0.07


def test_sites_still_rank_by_strength_where_p_underflows():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 2
    X = 0.2 + np.outer(y, [0.3, 0.5, 0.002, 0.4]) + 0.01 * rng.normal(size=(4000, 4))
    table = mb.select.TTest(scale="beta").fit(X, y).table_
    assert (table["p_value"] == 0).sum() == 3
    assert table["rank"].tolist() == [3, 1, 4, 2]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_q_values_are_scipys_and_skip_untested_sites(p_values):
    q_values = benjamini_hochberg(np.array([np.nan, *p_values]))
    np.testing.assert_allclose(q_values, [np.nan, *stats.false_discovery_control(p_values)], atol=1e-300)


@given(st.integers(0, 10**6), st.floats(-0.05, 0.95))
def test_site_fits_equal_dense_generalised_least_squares(seed, correlation):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"subject": rng.permutation(24) % rng.integers(7, 24), "age": rng.normal(size=24)})
    design = Design.build(np.arange(24) % 2 == 0, table)
    values = rng.normal(size=(24, 6))
    values[rng.integers(0, 24, 6), rng.integers(1, 6, 6)] = np.nan
    fits = fit_sites(values, ~np.isnan(values).any(axis=0), design, correlation)
    covariance = (1 - correlation) * np.eye(24) + correlation * (design.subjects[:, None] == design.subjects)
    for site, fit in zip(values.T, fits.T, strict=True):
        seen = ~np.isnan(site)
        whiten = np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(seen, seen)]))
        model = whiten @ design.model_matrix[seen]
        coefficients, (squares,), *_ = np.linalg.lstsq(model, whiten @ site[seen])
        expected = [coefficients[-1], np.linalg.inv(model.T @ model)[-1, -1], squares, seen.sum() - 3]
        np.testing.assert_allclose(fit[:4], expected, rtol=1e-8)


@given(st.lists(st.floats(0, 1, width=32) | st.just(np.nan), min_size=1, max_size=40))
def test_compiled_m_values_are_numpys(betas):
    betas = np.array([betas], np.float32)
    np.testing.assert_allclose(compiled_m_values(betas), on_scale(betas, "m"), rtol=0, atol=1e-14)


@pytest.mark.parametrize("df", [1, 2.5, 41.3, 1e6, np.inf])
def test_p_values_from_the_table_are_the_exact_ones(df):
    rng = np.random.default_rng(0)
    t = np.append(rng.normal(0, 4, 6000), [0, 8, np.nextafter(8, 0), np.nan, np.inf])
    df = np.append(rng.uniform(1, 9, 50), np.full(len(t) - 50, df))
    np.testing.assert_allclose(two_sided_p(t, df), 2 * stats.t.sf(np.abs(t), df), rtol=1e-9)
