import anndata
import numpy as np
import pytest
from helpers import frame, rscript, select

GLMNET = """
set.seed(7)
cv <- glmnet::cv.glmnet(t(betas), as.numeric(obs$condition == "case"), {arguments})
result <- as.matrix(coef(cv, s = {s}))[-1, , drop = FALSE]
"""


@pytest.mark.parametrize(
    ("method", "options", "arguments", "s"),
    [
        ("r.lasso", {}, "alpha = 1", "'lambda.min'"),
        ("r.enet", {"s": "smallest"}, "alpha = 0.8", "min(cv$lambda)"),
        (
            "r.lasso",
            {"family": "binomial", "nlambda": 20},
            "family = 'binomial', nlambda = 20",
            "'lambda.min'",
        ),
    ],
)
def test_glmnet_gives_rs_own_coefficients(r, cohort, method, options, arguments, s):
    expected = rscript(GLMNET.format(arguments=arguments, s=s), betas=frame(cohort), obs=cohort.obs).iloc[
        :, 0
    ]
    markers = select(cohort, method, subject=None, seed=7, **options)
    np.testing.assert_allclose(markers["weight"][expected.index], expected, rtol=1e-6)
    assert markers["selected"].sum() == np.count_nonzero(expected) > 0
    assert markers["score"].is_unique


def test_a_subjects_replicates_cannot_validate_each_other(r, cohort):
    replicated = anndata.concat([cohort[20:, cohort.var["kind"] == "null"]] * 4, index_unique="-")
    leaky, grouped = (
        select(replicated, "r.lasso", subject=column, s="lambda.1se", join_replicates=False)
        for column in (None, "subject")
    )
    assert grouped["selected"].sum() < leaky["selected"].sum() / 2


def test_the_order_of_the_sites_has_no_say(r, cohort):
    shuffled = cohort[:, np.random.default_rng(0).permutation(cohort.n_vars)]
    ours, theirs = (select(each, "r.lasso", s="smallest")["weight"] for each in (cohort, shuffled))
    assert list(ours.items()) == list(theirs.items())
