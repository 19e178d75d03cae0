from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, by_prefix, frame, rscript, write_idats

import methbridge as mb

PACKAGES_27K = ("minfi", "IlluminaHumanMethylation27kmanifest", "IlluminaHumanMethylation27kanno.ilmn12.hg19")
PACKAGES_450K = tuple(name.replace("27k", "450k") for name in PACKAGES_27K)
READ = """
suppressMessages(library(minfi))
rg <- read.metharray(sub("_Grn.*", "", list.files("{path}", "_Grn", full.names = TRUE)))
"""


@pytest.mark.parametrize(("method", "name"), [("r.noob", "noob"), ("r.swan", "swan")])
def test_normalisation_equals_the_reference(needs, synthetic_array, reference, method, name):
    needs("minfi")
    adata, expected = (
        mb.read(**synthetic_array, normalize="raw"),
        reference(f"minfi_preprocess/output_{name}"),
    )
    mb.pp.normalize(adata, method, seed=101)
    assert_close(frame(adata, "meth"), by_prefix(expected, "Meth"))
    assert_close(frame(adata, "unmeth"), by_prefix(expected, "Unmeth"))


def test_raw_betas_and_detection_equal_the_reference(needs, synthetic_array, reference):
    needs("minfi")
    adata = mb.read(**synthetic_array, engine="r.minfi", normalize="r.raw")
    mb.pp.detection_p(adata, "r.minfi")
    expected = reference("minfi_preprocess/output_raw_beta_detp")
    assert_close(frame(adata), by_prefix(expected, "beta"))
    assert_close(frame(adata, "detection_p"), by_prefix(expected, "detP"), atol=1e-37)


def test_real_idats_give_what_plain_r_gives(needs, real_27k):
    needs(*PACKAGES_27K)
    expected = rscript(READ.format(**real_27k) + "result <- getBeta(preprocessNoob(rg))")
    assert_close(frame(mb.read(real_27k["path"], engine="r.minfi")), expected)
    assert_close(frame(mb.read(**real_27k, normalize="r.noob")), expected)
    assert_close(frame(mb.read(**real_27k)), expected, atol=1e-5)
    from_package = mb.read(real_27k["path"], annotation=PACKAGES_27K[2])
    assert_close(frame(from_package), expected, atol=1e-5)
    assert from_package.uns["methbridge"]["genome"] == "hg18"


def test_swan_says_that_the_27k_has_one_type_of_probe(needs, real_27k):
    needs("minfi")
    with pytest.raises(mb.InputError, match="only one type"):
        mb.read(**real_27k, normalize="r.swan")


@pytest.fixture(scope="module")
def whole_450k(needs, shared, tmp_path_factory):
    """One real green channel, with noise and sexes, on the real 450k layout."""
    needs(*PACKAGES_450K)
    annotation = mb.io.read_annotation(PACKAGES_450K[2])
    beads = pd.read_csv(
        shared / "data/idat/450k_minfi_subset/5723646052_R02C02_Grn_all_beads.tsv.gz", sep="\t"
    )
    on_y = beads["address"].isin(
        annotation.sites.query("chrom == 'chrY'")[["address_a", "address_b"]].stack()
    )
    folder, rng = tmp_path_factory.mktemp("450k"), np.random.default_rng(0)
    for number in range(4):
        channels = (
            (
                means * np.where(on_y & (number < 2), 0.02, 1) * rng.lognormal(0, 0.2, len(beads))
                + 50 * number
            ).clip(1, 65535)
            for means in (beads["Mean"].to_numpy(), rng.permutation(beads["Mean"]))
        )
        write_idats(folder / f"200_R0{number + 1}C01", beads["address"], *channels)
    return {"path": folder, "annotation": annotation}


@pytest.fixture
def thinned(whole_450k):
    """Every twentieth probe, which spares R minutes."""
    manifest = whole_450k["annotation"]
    return replace(manifest, sites=manifest.sites[~manifest.sites.index.str.startswith("rs")][::20])


def test_the_cohorts_own_annotation_gives_what_the_packages_give(whole_450k, thinned):
    expected = rscript(
        READ.format(**whole_450k)
        + """
        sites <- rownames(kept)
        rg <- subsetByLoci(rg, sites)
        sex <- getSex(mapToGenome(rg))
        fits <- list(illumina = preprocessIllumina(rg), quantile = preprocessQuantile(rg),
                     funnorm = preprocessFunnorm(rg))
        betas <- data.frame(lapply(fits, function(fit) getBeta(fit)[sites, ]), check.names = FALSE)
        result <- rbind(betas, sex = sex$yMed - sex$xMed)
        """,
        kept=thinned.sites[["design"]],
    )
    raw = mb.read(whole_450k["path"], annotation=thinned, normalize="raw")
    for method in ("illumina", "quantile", "funnorm"):
        adata = mb.pp.normalize(raw, f"r.{method}", copy=True)
        assert_close(frame(adata), by_prefix(expected, method).drop("sex"))
        assert mb.pp.history(adata)[-1]["cohort_wide"]
    mb.pp.predict_sex(raw, "r.minfi")
    assert_close(raw.obs["sex_score"], by_prefix(expected, "illumina").loc["sex"])
    assert raw.obs["predicted_sex"].tolist() == ["female", "female", "male", "male"]


@pytest.mark.parametrize("method", ["r.quantile", "r.funnorm"])
def test_two_samples_of_one_sex_can_be_normalised(whole_450k, thinned, method):
    adata = mb.read(sorted(whole_450k["path"].glob("*R0[34]*")), annotation=thinned, normalize=method)
    assert np.isnan(adata.X).mean() < 1e-3
    with pytest.warns(mb.MethbridgeWarning, match="cannot tell"):
        mb.pp.predict_sex(adata, "r.minfi")


def test_champs_loader_and_pipeline_give_what_plain_r_gives(needs, whole_450k, tmp_path):
    needs("ChAMP")
    for path in whole_450k["path"].glob("*R0[34]*"):
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "sheet.csv").write_text(
        "Sample_Name,Sentrix_ID,Sentrix_Position\na,200,R03C01\nb,200,R04C01\n"
    )
    expected = rscript(f"""
        suppressMessages(library(ChAMP))
        loaded <- champ.load("{tmp_path}", SampleCutoff = 1)
        result <- loaded$beta[order(rownames(loaded$beta)), ]""")
    adata = mb.read(tmp_path, annotation=whole_450k["annotation"], engine="r.champ")
    mb.pp.champ_filter(adata, SampleCutoff=1)
    assert sorted(adata.var_names) == sorted(expected.index)
    assert_close(frame(adata).set_axis(adata.obs["Sample_Name"], axis=1), expected)


def test_a_man_and_a_woman_are_normalised_as_such(whole_450k, thinned):
    raw = mb.read(sorted(whole_450k["path"].glob("*R0[23]*")), annotation=thinned, normalize="raw")
    for method in ("r.quantile", "r.funnorm"):
        found, told, wrong = (
            mb.pp.normalize(raw, method, copy=True, **options).X
            for options in ({}, {"sex": ["F", "M"]}, {"sex": ["F", "F"]})
        )
        np.testing.assert_array_equal(found, told)
        assert np.nanmax(np.abs(found - wrong)) > 0.05


@pytest.mark.parametrize("platform", ["epic", "epicv2", "msa"])
def test_later_arrays_go_through_minfi(needs, shared, tmp_path, platform):
    """On MSA's real layout, with EPIC's control probes and drawn intensities."""
    needs("minfi")
    manifest, controls = (
        mb.io.read_annotation(shared / f"data/annotation/{name}.tsv.gz")
        for name in ("msa_manifest_hg38", "epic_controls")
    )
    sites = manifest.sites[manifest.sites.index.str.startswith("cg")][::20].dropna(subset="pos")
    sites = sites[~sites[["address_a", "address_b"]].isin(list(controls.controls["address"])).any(axis=1)]
    if platform == "epic":
        sites = sites.set_axis(sites.index.str[:10]).pipe(lambda table: table[~table.index.duplicated()])
    addresses = np.union1d(
        sites[["address_a", "address_b"]].stack().astype(int), controls.controls["address"]
    )
    rng = np.random.default_rng(0)
    # Negative controls are dim, and so is a type I probe outside its own channel.
    negative = controls.controls.query("type == 'NEGATIVE'")["address"]
    outside = (
        sites.loc[sites["channel"] == name, ["address_a", "address_b"]].stack() for name in ("Red", "Grn")
    )
    is_dim = [np.isin(addresses, [*negative, *each]) for each in outside]
    for number in range(4):
        channels = rng.lognormal(7, 0.8, (2, len(addresses))) / np.where(is_dim, 10, 1)
        write_idats(tmp_path / f"200_R0{number + 1}C01", addresses, *channels)
    annotation = [replace(manifest, sites=sites.assign(island="OpenSea"), platform=platform), controls]
    raw = mb.read(tmp_path, annotation=annotation, normalize="raw")
    assert raw.uns["methbridge"]["platform"] == platform
    native = mb.pp.normalize(raw, "noob", copy=True)
    assert_close(frame(mb.pp.normalize(raw, "r.noob", copy=True)), frame(native), atol=1e-5)
    for method in ("r.illumina", "r.quantile", "r.funnorm"):
        found = frame(mb.pp.normalize(raw, method, copy=True))
        assert found.corrwith(frame(native)).min() > 0.8
        # Subtracting the background leaves some probes without any signal.
        if method != "r.illumina":
            assert set(found.index[found.isna().any(axis=1)]) == set(
                sites.index[sites["chrom"].str.contains("_")]
            )
    p_values = (mb.pp.detection_p(raw, method, copy=True) for method in ("r.minfi", "native"))
    assert_close(*(frame(each, "detection_p") for each in p_values), atol=1e-5)


def test_minfis_bumphunter_finds_the_same_regions_in_any_order_of_sites(needs, real_cohort):
    needs("minfi")
    adata = real_cohort("tcga_coad_chr21")
    adata = adata[:, ~np.isnan(adata.X).any(axis=0) & adata.var["pos"].notna()]
    code = "minfi::bumphunter(x, model.matrix(~ x$condition), cutoff = 0.2, B = 0, type = 'Beta')$table"
    found = mb.r.eval(code, x=mb.r.as_class(adata[:, ::-1], "GenomicRatioSet"))
    expected = rscript(
        """sites <- sites[order(sites$pos), ]
        result <- bumphunter::bumphunter(as.matrix(betas)[rownames(sites), ], model.matrix(~ obs$condition),
                                         sites$chrom, sites$pos, cutoff = 0.2)$table""",
        betas=frame(adata),
        sites=adata.var[["chrom", "pos"]],
        obs=adata.obs,
    )
    assert len(expected) > 100
    np.testing.assert_allclose(found[["start", "end", "value"]], expected[["start", "end", "value"]])


def test_a_27k_ratio_set_keeps_the_build_of_its_positions(needs, real_27k, tmp_path):
    needs(*PACKAGES_27K)
    code = f"""saveRDS(rg, "{tmp_path}/rg.rds")
        saveRDS(ratios <- mapToGenome(ratioConvert(preprocessRaw(rg))), "{tmp_path}/ratios.rds")
        result <- getBeta(ratios)"""
    expected = rscript(READ.format(**real_27k) + code)
    for adata in (mb.read(tmp_path / "ratios.rds"), mb.read(tmp_path / "rg.rds")):
        assert_close(frame(adata), expected)
        assert (adata.uns["methbridge"]["genome"], adata.var.loc["cg00000292", "pos"]) == ("hg18", 28797601)
