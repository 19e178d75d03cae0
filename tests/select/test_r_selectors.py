import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, as_cohort, assert_close, frame, rscript, select, with_holes
from scipy import stats

import methbridge as mb

ONE_AGAINST_ZERO = {"condition": "y", "case": 1, "control": 0, "subject": None, "clean": False}


@pytest.fixture
def grouped(reference):
    table, groups = reference("sgl/input"), reference("sgl/input_groups")["group"]
    var = pd.DataFrame({"gene": groups.map("G{:02}".format), "chrom": "chr1", "pos": range(1, 301)})
    return as_cohort(table.drop(columns="y").T, table[["y"]], var)


@pytest.mark.parametrize("kind", ["linear", "logit"])
def test_sgl(needs, grouped, reference, kind):
    needs("SGL")
    markers = select(grouped, "r.sgl", **ONE_AGAINST_ZERO, lambdas=0.005, type=kind)
    assert_close(markers["weight"], reference("sgl/output_coefficients")[f"{kind}_0.005_default"], atol=2e-6)


@pytest.mark.parametrize("kind", ["ring", "fcon"])
def test_pclogit_whatever_the_order_of_the_columns(needs, grouped, reference, kind):
    needs("pclogit")
    options = {"lambda": reference("pclogit/output_summary").loc[f"{kind}_2_tight", "lambda"], "thre": 1e-12}
    grouped.X = reference("sgl/input").drop(columns="y").to_numpy()
    shuffled = grouped[:, np.random.default_rng(0).permutation(300)]
    markers = select(shuffled, "r.pclogit", **ONE_AGAINST_ZERO, type=kind, **options)
    assert_close(markers["weight"], reference("pclogit/output_coefficients")[f"{kind}_2_tight"], atol=2e-6)


def test_varselrf(needs, reference):
    needs("varSelRF")
    table, expected = reference("varselrf/input"), reference("varselrf/output_features")
    adata = as_cohort(table.drop(columns="y").T, table[["y"]])
    adata.X = table.drop(columns="y").to_numpy()
    markers = select(adata, "r.varselrf", **ONE_AGAINST_ZERO, seed=101)
    assert_close(markers["importance"], expected["importance_seed101"])
    assert_close(markers["selected"], expected["selected_seed101"])


def test_varselrf_whatever_the_order_of_the_samples(needs, cohort):
    needs("varSelRF")
    forward, backward = (
        select(cohort[::step, :30], "r.varselrf", ntree=50, ntreeIterat=20) for step in (1, -1)
    )
    assert_close(backward["importance"], forward["importance"])


def test_dmpfinder(needs, reference):
    needs("minfi")
    adata = as_cohort(reference("dmpfinder/input_beta"), reference("dmpfinder/input_pheno"))
    adata.X = reference("dmpfinder/input_beta").to_numpy().T
    markers = select(adata, "r.dmpfinder", **ONE_AGAINST_ZERO | {"condition": "case"}, scale="beta")
    expected = reference("dmpfinder/output_continuous_case")
    for ours, theirs in (("effect", "beta"), ("t", "t"), ("p_value", "pval"), ("q_value", "qval")):
        assert_close(markers[ours], expected[theirs])


def test_dmpfinder_counts_averaged_samples_once(needs, cohort):
    needs("minfi")
    cohort.obs["subject"] = (
        cohort.obs.groupby("condition", observed=True).cumcount().map(lambda n: f"s{n // 2}")
    )
    markers = select(with_holes(cohort), "r.dmpfinder")
    np.testing.assert_allclose(
        markers["p_value"], 2 * stats.t.sf(markers["t"].abs(), markers["df"]), rtol=1e-4
    )


def test_champ_dmp_has_one_sign_whatever_the_order_of_the_samples(needs, reference):
    needs("ChAMP")
    adata = as_cohort(reference("champ_filter/output_beta"), reference("champ_filter/input_pheno"))
    adata.X = reference("champ_filter/output_beta").to_numpy().T
    expected = reference("champ_filter/output_dmp")
    for ordered in (adata, adata[::-1]):
        markers = select(ordered, "r.champ_dmp", condition="Sample_Group", case="T", control="C")
        assert_close(markers["effect"], expected["logFC"], atol=1e-12)
        assert_close(markers["q_value"], expected["adj.P.Val"])
        np.testing.assert_allclose(markers["effect"], markers["delta_beta"], atol=1e-9)


@pytest.fixture
def with_regions(reference):
    table = reference("dmrcate/input_beta")
    obs = reference("dmrcate/input_pheno").assign(y=lambda pheno: pheno["case"])
    adata = as_cohort(
        table.drop(columns=["chr", "pos"]), obs, table[["chr", "pos"]].rename(columns={"chr": "chrom"})
    )
    adata.X = table.drop(columns=["chr", "pos"]).to_numpy().T
    return adata


def test_dmrcate(needs, with_regions, reference):
    needs("DMRcate")
    regions = mb.tl.regions(with_regions, method="r.dmrcate", **ONE_AGAINST_ZERO)
    version = mb.r.versions()["DMRcate"][0]
    expected = reference(f"dmrcate/regions_v{version}_default")
    assert regions["coord"].tolist() == list(expected.index)
    assert_close(regions.set_index("coord"), expected)
    if version == "2":
        options = {"lambda": 500, "C": 3, "min.cpgs": 3}
        narrow = mb.tl.regions(with_regions, method="r.dmrcate", **ONE_AGAINST_ZERO, **options)
        assert_close(narrow.set_index("coord"), reference("dmrcate/regions_v2_lambda500_C3_min3"))
    markers = select(with_regions, "r.dmrcate", **ONE_AGAINST_ZERO)
    assert markers["selected"].sum() == expected["no.cpgs"].sum()
    assert markers["region_fisher"].dropna().is_monotonic_increasing


def test_dmrcate_without_hits_gives_an_empty_table(needs, with_regions):
    needs("DMRcate")
    with_regions.obs["y"] = [0, 1] * 8
    with_regions.X[:, 0] = np.nan
    with_regions.var.iloc[1, 0] = "chr22"
    regions = mb.tl.regions(with_regions, method="r.dmrcate", **ONE_AGAINST_ZERO)
    assert regions.empty
    assert {"chrom", "start", "end", "Fisher", "genes"} <= set(regions)
    assert not select(with_regions, "r.dmrcate", **ONE_AGAINST_ZERO)["selected"].any()


def test_dmrcate_on_counts_gives_what_plain_r_gives(needs, with_regions):
    needs("DMRcate", "bsseq", "edgeR")
    rng = np.random.default_rng(0)
    depth = rng.poisson(60, with_regions.shape) + 1.0
    with_regions.X, with_regions.layers["coverage"] = (
        rng.binomial(depth.astype(int), with_regions.X) / depth,
        depth,
    )
    expected = rscript(
        """suppressMessages(library(DMRcate))
        counts <- bsseq::BSseq(M = round(as.matrix(betas * depth)), Cov = as.matrix(depth),
                               chr = sites$chrom, pos = sites$pos)
        design <- edgeR::modelMatrixMeth(model.matrix(~ obs$y))
        found <- dmrcate(sequencing.annotate(counts, design, coef = ncol(design)))
        result <- data.frame(Fisher = found@Fisher, meandiff = found@meandiff, row.names = found@coord)""",
        betas=frame(with_regions),
        depth=frame(with_regions, "coverage"),
        sites=with_regions.var,
        obs=with_regions.obs,
    )
    regions = mb.tl.regions(with_regions, method="r.dmrcate", **ONE_AGAINST_ZERO).set_index("coord")
    assert len(regions) == len(expected) > 0
    assert_close(regions, expected)


@pytest.mark.parametrize(
    ("method", "package", "options"),
    [
        ("r.limma", "limma", {}),
        ("r.lasso", "glmnet", {}),
        ("r.sgl", "SGL", {"lambdas": 0.01}),
        ("r.pclogit", "pclogit", {}),
        ("r.dmpfinder", "minfi", {}),
        ("r.champ_dmp", "ChAMP", {}),
        ("r.dmrcate", "DMRcate", {}),
        ("r.bumphunter", "bumphunter", {"B": 20}),
        ("r.dmrff", "dmrff", {}),
        ("r.varselrf", "varSelRF", {"ntree": 300, "ntreeIterat": 100}),
    ],
)
def test_missing_constant_and_extreme_values_stop_no_wrapper(needs, cohort, method, package, options):
    needs(package)
    adata = with_holes(cohort)
    adata.X[:, 0], adata.X[:, 1], adata.X[:2, 2] = 0.3, np.nan, (0, 1)
    markers = mb.tl.select(adata, method=method, **CONTRAST, **options)
    assert set(markers.index[-2:]) == set(adata.var_names[:2])
    assert (adata.var["kind"][markers.index[:5]] != "null").mean() >= 0.8
    with pytest.raises(mb.InputError, match="no use for the argument 'misspelt'"):
        mb.tl.select(adata, method=method, **CONTRAST, **options, misspelt=1)
