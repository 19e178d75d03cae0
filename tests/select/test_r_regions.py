import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, frame, in_r, m_values, rscript, select, with_holes
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.cohort.sites import genomic_order
from methbridge.select._r.units import independent_units
from methbridge.study.design import Design

STUDY = {"case": "case", "control": "control", "subject": None, "clean": False}
BOUNDS = ["chrom", "start", "end"]
MODEL = 'design <- model.matrix(~ {} I(condition == "case"), obs); k <- ncol(design)\n'


@pytest.fixture
def placed(reference):
    """Planted regions, with the sites in genomic order."""
    table = reference("dmrcate/input_beta").rename(columns={"chr": "chrom"})
    table = table.iloc[genomic_order(table)]
    betas, is_case = table.drop(columns=["chrom", "pos"]), reference("dmrcate/input_pheno")["case"]
    obs = pd.DataFrame({"condition": is_case.map({1: "case", 0: "control"})}).sort_index()
    obs["age"] = np.random.default_rng(0).integers(30, 80, len(obs))
    obs["pair"] = "p" + obs.groupby("condition").cumcount().astype(str)
    return anndata.AnnData(betas[obs.index].to_numpy(np.float32).T, obs, table[["chrom", "pos"]])


def shuffled(adata):
    rng = np.random.default_rng(0)
    return adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()


def assert_same_regions(found, expected, columns):
    expected = expected.rename(columns={"chr": "chrom"}).astype({"start": int, "end": int}).set_index(BOUNDS)
    assert len(found) == len(expected) > 0
    assert_close(found.astype({"chrom": str}).set_index(BOUNDS), expected[columns], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "terms", "arguments"),
    [
        ({}, "", "pickCutoff = TRUE"),
        ({"covariates": "age", "cutoff": 0.1}, "age +", "cutoff = 0.1, nullMethod = 'bootstrap'"),
    ],
)
def test_bumphunter_gives_what_plain_r_gives(needs, placed, options, terms, arguments):
    needs("bumphunter")
    code = f"""set.seed(2)
        result <- bumphunter::bumphunter(as.matrix(betas), design, sites$chrom, sites$pos, coef = k, B = 40,
                                         {arguments})$table"""
    expected = rscript(MODEL.format(terms) + code, betas=frame(placed), sites=placed.var, obs=placed.obs)
    options = STUDY | options | {"B": 40, "seed": 2}
    found = mb.tl.regions(shuffled(placed), method="r.bumphunter", fdr=1, **options)
    assert_same_regions(found, expected, ["value", "area", "L", "p.value", "fwer", "fwerArea"])
    markers = select(placed, "r.bumphunter", **options)
    assert markers["selected"].sum() == expected.query("fwerArea <= 1 / 40")["L"].sum() > 0
    assert markers["selected"].is_monotonic_decreasing


def test_dmrff_gives_what_plain_r_gives(needs, placed):
    needs("dmrff")
    code = """fit <- limma::eBayes(limma::lmFit(m, design))
        found <- dmrff::dmrff(fit$coefficients[, k], sqrt(fit$s2.post) * fit$stdev.unscaled[, k],
                              fit$p.value[, k], as.matrix(m), sites$chrom, sites$pos)
        result <- found[found$n > 1 & found$p.adjust <= 0.05, ]"""
    expected = rscript(MODEL.format("age +") + code, m=m_values(placed), sites=placed.var, obs=placed.obs)
    found = mb.tl.regions(shuffled(placed), method="r.dmrff", covariates="age", **STUDY)
    assert_same_regions(found, expected, ["estimate", "se", "z", "p.adjust"])
    assert found["n_sites"].tolist() == found["n"].tolist()
    assert set(found.attrs["methbridge"]["versions"]) == {"R", "dmrff", "limma"}


def test_dmrff_finds_no_region_in_noise_with_missing_values(needs):
    needs("dmrff")
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"condition": ["case", "control"] * 10}, [f"s{n}" for n in range(20)])
    sites = pd.DataFrame({"chrom": "chr1", "pos": 1000 + 10 * np.arange(200)}, [f"c{n}" for n in range(200)])
    noise = anndata.AnnData(np.float32(rng.beta(20, 20, (20, 200))), obs, sites)
    assert mb.tl.regions(with_holes(noise, 0.2), method="r.dmrff", maxgap=150, **STUDY).empty


def test_diffvar_gives_what_plain_r_gives_and_missing_values_are_no_difference(needs, placed):
    needs("missMethyl")
    code = "result <- missMethyl::topVar(missMethyl::varFit(m, design), k, nrow(m))"
    expected = rscript(MODEL.format("age +") + code, m=m_values(placed), obs=placed.obs)
    names = {"effect": "DiffLevene", "t": "t", "p_value": "P.Value", "log_variance_ratio": "LogVarRatio"}
    found = select(shuffled(placed), "r.diffvar", covariates="age", **STUDY).rename(columns=names)
    assert_close(found, expected[list(names.values())], rtol=1e-5)
    cases = np.flatnonzero(placed.obs["condition"] == "case")
    placed.X[cases[0], 0] = np.nan
    with_hole = select(placed, "r.diffvar", covariates="age", **STUDY)
    assert_close(with_hole["effect"], expected["DiffLevene"].drop(placed.var_names[0]), rtol=1e-5)
    placed.X[cases[:4]] = np.nan
    assert abs(select(placed, "r.diffvar", **STUDY, join_replicates=False)["t"].mean()) < 0.3


@pytest.fixture
def counted(placed):
    rng = np.random.default_rng(0)
    adata = placed[:, :80].copy()
    adata.X = (0.3 + 0.1 * rng.random(adata.shape)).astype(np.float32)
    adata.X[(adata.obs["condition"] == "case").to_numpy(), 35:50] += 0.3
    adata.var = pd.DataFrame({"chrom": "chr1", "pos": 99_000 + 25 * np.arange(80)}, adata.var_names)
    depth = rng.poisson(30, adata.shape) * (rng.random(adata.shape) > 0.05)
    with np.errstate(invalid="ignore"):
        adata.X = (rng.binomial(depth, adata.X) / depth).astype(np.float32)
    adata.layers["coverage"] = depth.astype(np.float32)
    return adata


@pytest.mark.parametrize(
    ("options", "tests"),
    [
        (
            {"smoothing": True},
            "DSS::DMLtest(counts, which(case), which(!case), smoothing = TRUE, ncores = 1)",
        ),
        (
            {"subject": "pair", "covariates": "age"},
            "DSS::DMLtest.multiFactor(DSS::DMLfit.multiFactor(counts, obs, ~ case + pair + age), coef = 2)",
        ),
    ],
)
@pytest.mark.slow
def test_dss_gives_what_the_package_gives(needs, counted, options, tests):
    needs("DSS")
    # First, since the package's own run attaches what the wrapper must attach for itself.
    options = STUDY | options | {"p.threshold": 0.01}
    markers = mb.tl.select(shuffled(counted), method="r.dss", **options).set_index("pos")
    code = f"""obs$case <- case <- obs$condition == "case"
        counts <- bsseq::BSseq(M = round(as.matrix(reads)), Cov = as.matrix(depth), chr = sites$chrom,
                               pos = sites$pos)
        tests <- {tests}
        list(tests = tests, regions = DSS::callDMR(tests, p.threshold = 0.01))"""
    depth = frame(counted, "coverage")
    expected = in_r(
        code, reads=(frame(counted) * depth).fillna(0), depth=depth, sites=counted.var, obs=counted.obs
    )
    assert_close(markers["z"], expected["tests"].set_index("pos")["stat"], rtol=1e-5)
    assert_same_regions(mb.tl.regions(counted, method="r.dss", **options), expected["regions"], ["areaStat"])


@pytest.fixture
def sequenced():
    """Four pairs at 10x, with six planted regions and sites that one group has no reads of."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"condition": ["case"] * 4 + ["control"] * 4, "pair": list("abcdabcd")})
    obs = obs.assign(age=rng.integers(30, 80, 8)).set_axis([f"s{n}" for n in range(8)])
    levels = 0.3 + np.repeat(rng.normal(0, 0.06, (8, 60)), 10, axis=1).clip(-0.2, 0.2)
    levels[:4, np.arange(600) % 100 < 10] += 0.4
    depth = rng.poisson(10, levels.shape) * (rng.random(levels.shape) > 0.03)
    depth[:4, 7::90] = 0
    with np.errstate(invalid="ignore"):
        betas = rng.binomial(depth, levels) / depth
    number = np.arange(600)
    sites = {"chrom": np.where(number < 300, "chr2", "chr10"), "pos": 30 * number + 3000 * (number // 10) + 1}
    sites = pd.DataFrame(sites, [f"site{n}" for n in number])
    return anndata.AnnData(np.float32(betas), obs, sites, layers={"coverage": np.float32(depth)})


@pytest.mark.parametrize("subject", [None, "pair"])
def test_dmrcate_takes_no_reads_for_no_evidence(needs, sequenced, subject):
    needs("DMRcate", "bsseq", "edgeR")
    unmethylated, options = slice(320, 340), STUDY | {"subject": subject, "join_replicates": False}
    sequenced.X[:, unmethylated], sequenced.layers["coverage"][:, unmethylated] = 0, 100
    sequenced.X[:3, unmethylated], sequenced.layers["coverage"][:3, unmethylated] = np.nan, 0
    sequenced.X[4, unmethylated] = 0.01
    markers = select(shuffled(sequenced), "r.dmrcate", **options).loc[sequenced.var_names]
    assert (markers["t"].iloc[unmethylated].abs() < 1).all()
    assert not markers["selected"].iloc[unmethylated].any()
    assert markers["t"].iloc[7::90].isna().all()
    assert markers["t"].iloc[300:310].mean() > 1.5


@pytest.mark.parametrize(
    ("options", "adjusted"), [({}, "NULL"), ({"covariates": "age"}, "'age'"), ({"subject": "pair"}, "'pair'")]
)
@pytest.mark.slow
def test_dmrseq_gives_what_plain_r_gives(needs, sequenced, options, adjusted):
    needs("dmrseq")
    if "subject" in options:
        # The order in which the wrapper passes pairs, on which the drawn permutations depend.
        sequenced = sequenced[[4, 0, 5, 1, 6, 2, 7, 3]].copy()
    code = f"""suppressMessages(library(dmrseq))
        obs$case <- as.numeric(obs$condition == "case")
        counts <- BSseq(M = round(as.matrix(reads)), Cov = as.matrix(depth), chr = sites$chrom,
                        pos = sites$pos)[rowSums(depth[obs$case == 1]) > 0]
        colData(counts) <- DataFrame(obs)
        set.seed(2)
        result <- as.data.frame(dmrseq(counts, "case", {adjusted}, cutoff = 0.05, maxPerms = 3,
                                       BPPARAM = BiocParallel::SerialParam()))
        names(result)[1] <- "chr" """
    depth = frame(sequenced, "coverage")
    reads = (frame(sequenced) * depth).fillna(0)
    expected = rscript(code, reads=reads, depth=depth, sites=sequenced.var, obs=sequenced.obs)
    options = STUDY | options | {"method": "r.dmrseq", "cutoff": 0.05, "maxPerms": 3, "seed": 2}
    found = mb.tl.regions(shuffled(sequenced), fdr=1, **options)
    assert_same_regions(found, expected.assign(fdr=expected["qval"]), ["L", "beta", "stat", "pval", "fdr"])
    markers = mb.tl.select(sequenced, fdr=0.2, **options)
    assert markers["selected"].sum() == expected.query("qval <= 0.2")["L"].sum() > 0
    assert markers["selected"].is_monotonic_decreasing


def test_dmrseq_without_a_candidate_gives_no_region(needs, sequenced):
    needs("dmrseq")
    found = mb.tl.regions(sequenced, method="r.dmrseq", cutoff=0.95, **STUDY)
    assert found.empty
    assert list(found)[:8] == [*BOUNDS, "gene", "n_sites", "delta_beta", "fdr", "score"]


def test_dmrseq_finds_the_regions_of_a_trait_in_any_unit(needs, sequenced):
    needs("dmrseq")
    sequenced.obs["dose"] = 5000 + (sequenced.obs["condition"] == "case") * 1000 + sequenced.obs["age"]
    found = mb.tl.regions(sequenced, "~ dose", method="r.dmrseq", fdr=1, maxPerms=3, subject=None).head(6)
    planted = sequenced.var["pos"].iloc[::100].to_numpy()
    assert np.abs(np.sort(found["start"]) - planted).max() < 300
    assert (found[["beta", "delta_beta"]] > 0).all(axis=None)


@pytest.mark.parametrize(
    ("method", "package"),
    [("r.dss", "DSS"), ("r.dmrcate", "DMRcate"), ("r.bumphunter", "bumphunter"), ("r.dmrff", "dmrff")],
)
def test_a_trait_finds_the_planted_region(needs, counted, method, package):
    needs(package)
    counted.obs["dose"] = (counted.obs["condition"] == "case") * 10 + counted.obs["age"] / 50
    best = mb.tl.regions(counted, "~ dose + age", test="dose", method=method, subject=None, clean=False).iloc[
        0
    ]
    first, last = counted.var["pos"].iloc[[35, 49]]
    assert min(best["end"], last) - max(best["start"], first) > (last - first) / 2
    assert best["delta_beta"] > 0


@pytest.mark.parametrize(
    ("method", "package", "own"),
    [("r.dmrcate", "DMRcate", "log2_odds_ratio"), ("r.bumphunter", "bumphunter", "coefficient")],
)
def test_the_effect_belongs_to_its_interval_and_its_scale(needs, counted, method, package, own):
    needs(package)
    markers = select(counted, method, **STUDY)
    assert (markers["effect_scale"] == "beta").all()
    np.testing.assert_allclose(markers["effect"], (markers["ci_low"] + markers["ci_high"]) / 2, atol=1e-6)
    assert markers[own].corr(markers["effect"]) > 0.9


@pytest.mark.parametrize("method", ["r.dss", "r.dmrseq"])
def test_a_model_of_counts_needs_read_counts(cohort, method):
    with pytest.raises(mb.InputError, match="read counts"):
        select(cohort, method)


@pytest.mark.parametrize(("method", "package"), [("r.bumphunter", "bumphunter"), ("r.dmrff", "dmrff")])
def test_shuffled_labels_give_no_region_and_the_usual_columns(needs, placed, method, package):
    needs(package)
    placed.obs["condition"] = np.where(placed.obs["pair"] < "p4", "case", "control")
    found = mb.tl.regions(with_holes(placed), method=method, **STUDY)
    assert found.empty
    assert list(found)[:8] == [*BOUNDS, "gene", "n_sites", "delta_beta", "fdr", "score"]


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=8), st.booleans())
def test_units_pool_replicates_and_keep_the_tested_column(repeats, paired):
    subjects, is_case = map(np.array, zip(*[(n, n % 2 == 1) for n in range(5)], *repeats, strict=True))
    if paired:
        subjects, is_case = np.tile(subjects, 2), np.append(is_case, ~is_case)
    units = independent_units(Design.build(is_case, pd.DataFrame({"subject": subjects})), "a method")
    members = units.members.toarray() > 0
    assert (members.sum(axis=0) == 1).all()
    kinds = [set(zip(subjects[rows], is_case[rows], strict=True)) for rows in members]
    assert kinds == [{each} for each in sorted(set(zip(subjects, is_case, strict=True)))]
    np.testing.assert_array_equal(units.model[:, -1], [is_case[rows][0] for rows in members])
    assert units.n_subject_columns == (4 if len(kinds) == 10 else 0)
