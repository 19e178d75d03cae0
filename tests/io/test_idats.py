import shutil
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, by_prefix, frame, write_idat, write_idats
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.io._per_sample.idat import read_idat

SHEET = "Sample_Name,Sample_Group,Sentrix_ID,Sentrix_Position\nlast,T,5318317007,C\nfirst,C,4207113116,A\n"


def test_real_27k_arrays(real_27k, shared, reference):
    raw = mb.read(**real_27k, normalize="raw")
    expected = pd.read_csv(shared / "data/idat/27k/raw_betas_computed.tsv.gz", sep="\t", index_col=0)
    meth, unmeth = frame(raw, "meth"), frame(raw, "unmeth")
    assert_close(meth / (meth + unmeth + 100), expected, atol=6e-5)
    assert (raw.uns["methbridge"]["platform"], raw.uns["methbridge"]["genome"]) == ("27k", "hg19")

    probes = reference("minfi_noob_27k/input_manifest").index
    manifest, controls = real_27k["annotation"]
    noob = mb.read(real_27k["path"], annotation=[manifest.sites.loc[probes], controls])["5318317007_A"]
    for layer, signal in reference("minfi_noob_27k/output_noob").items():
        assert_close(frame(noob, layer.lower()).iloc[:, 0], signal, rtol=1e-5)


def test_noob_and_detection_equal_minfis(synthetic_array, reference):
    adata, expected = mb.read(**synthetic_array), reference("minfi_preprocess/output_noob")
    meth, unmeth = by_prefix(expected, "Meth"), by_prefix(expected, "Unmeth")
    assert_close(frame(adata), meth / (meth + unmeth), atol=1e-5)
    detection = by_prefix(reference("minfi_preprocess/output_raw_beta_detp"), "detP")
    assert_close(frame(adata, "detection_p"), detection, rtol=1e-4, atol=1e-37)


def test_real_450k_signals_equal_minfis(shared, tmp_path):
    folder = shared / "data/idat/450k_minfi_subset"
    green, red, meth = (
        pd.read_csv(folder / f"{name}.tsv.gz", sep="\t", index_col=0)
        for name in ("green", "red", "minfi_raw_meth")
    )
    for sample in green:
        write_idats(tmp_path / sample, green.index, green[sample], red[sample])
    shutil.copy(shared / "data/formats/sample_sheets/minfiData_SampleSheet.csv", tmp_path)
    manifest = mb.io.read_annotation(shared / "data/annotation/hm450_manifest_hg19.tsv.gz").sites.loc[
        meth.index
    ]
    adata = mb.read(tmp_path, annotation=manifest, normalize="raw")
    assert_close(frame(adata, "meth"), meth)
    mb.pp.predict_sex(adata)
    assert adata.obs["predicted_sex"].str[0].str.upper().tolist() == adata.obs["sex"].tolist()


def test_a_raw_cohort_can_be_stored_and_normalised_later_but_not_twice(synthetic_array, tmp_path):
    raw = mb.read(mb.write(mb.read(**synthetic_array, normalize="raw"), tmp_path / "raw.h5ad"))
    with pytest.raises(mb.InputError, match="whole array"):
        mb.pp.normalize(raw[:, :100], "noob")
    mb.pp.mask(raw, detection_p=0.01)
    mb.pp.normalize(raw, "noob")
    direct = mb.read(**synthetic_array)
    np.testing.assert_array_equal(raw.X, np.where(direct.layers["detection_p"] > 0.01, np.nan, direct.X))
    for method in ("noob", "r.swan", "r.funnorm"):
        with pytest.raises(mb.InputError, match="noob has replaced them"):
            mb.pp.normalize(direct, method)


def test_files_are_joined_by_address_and_a_loss_is_reported(synthetic_array, tmp_path):
    whole = mb.read(**synthetic_array, normalize="raw")["S1"]
    lost = whole.var["address_a"].iloc[5]
    for seed, colour in enumerate(("Grn", "Red")):
        addresses, means, _ = read_idat(synthetic_array["path"] / f"S1_{colour}.idat")
        order = np.random.default_rng(seed).permutation(np.flatnonzero(addresses != lost))
        write_idat(tmp_path / f"S1_{colour}.idat", addresses[order], means[order])
    with pytest.warns(mb.MethbridgeWarning, match="'S1: 1'"):
        shuffled = mb.read(tmp_path, annotation=synthetic_array["annotation"], normalize="raw")
    np.testing.assert_array_equal(shuffled.X, np.where(np.arange(whole.n_vars) == 5, np.nan, whole.X))


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        "[Header],,,\rDate,today,,\r,,,\r[Data],,,\r" + SHEET.replace("\n", "\r"),
        SHEET.replace("Sentrix_ID", "SentrixBarcode_A").replace("Sentrix_Position", "SentrixPosition_A"),
        SHEET.lower().replace(",", ";").replace("last;t", "last;T").replace("first;c", "first;C"),
        "Sample_Name,Sample_Group,Basename\nlast,T,C:\\idats\\5318317007_C\nfirst,C,/old/place/4207113116_A\n",
    ],
)
def test_sheets_as_they_come(real_27k, tmp_path, sheet):
    (tmp_path / "sheet.csv").write_text(sheet, newline="")
    with pytest.warns(mb.MethbridgeWarning, match="no row for 3 samples"):
        adata = mb.read(**real_27k, samples=tmp_path / "sheet.csv")
    assert adata.obs.iloc[:, 1].to_dict() == {"4207113116_A": "C", "5318317007_C": "T"}


def test_rows_and_files_that_do_not_pair_up_are_named(real_27k, tmp_path):
    def read(sheet):
        (tmp_path / "sheet.csv").write_text(sheet)
        return mb.read(tmp_path, annotation=real_27k["annotation"])

    shutil.copytree(real_27k["path"], tmp_path / "run1", copy_function=shutil.copyfile)
    with pytest.raises(
        mb.InputError, match="Row 1 of sheet.csv .'last', '5318317007_D'. has no file.*5318317007_C"
    ):
        read(SHEET.replace("007,C", "007,D"))
    with pytest.raises(mb.InputError, match="digits are lost"):
        read(SHEET.replace("5318317007", "5.32E+09"))
    for colour in ("Grn", "Red"):
        shutil.copyfile(
            tmp_path / f"run1/4207113116_A_{colour}.idat", tmp_path / f"GSM1_4207113116_A_{colour}.idat"
        )
    with pytest.raises(mb.InputError, match="Row 2 .* 2 samples: .*GSM1_.*run1"):
        read(SHEET)


def test_files_of_the_wrong_kind(real_27k, shared, tmp_path):
    others = shared / "data/idat/other_arrays"
    whole = (real_27k["path"] / "4207113116_A_Grn.idat").read_bytes()
    for green, red, cause in (
        (whole, None, "lacks the file of the other colour"),
        (whole, whole, "the same intensities"),
        (whole, whole[:300_000], "x_Red.idat is truncated"),
        (whole, b"", "x_Red.idat is empty"),
        ((others / "6016741005_A_Grn.idat").read_bytes(), whole, "encrypted IDAT .version 1."),
        (*[(others / "4019585376_B_Red.idat.gz").read_bytes()] * 2, "for another array|in dispute"),
    ):
        (tmp_path / "x_Grn.idat").write_bytes(green)
        if red is not None:
            (tmp_path / "x_Red.idat").write_bytes(red)
        with pytest.raises(mb.InputError, match=cause):
            mb.read(tmp_path, annotation=real_27k["annotation"])
    with pytest.raises(mb.InputError, match="epic by platform=; 27k by the 55,300 bead types"):
        mb.read(**real_27k, platform="EPIC")
    with pytest.raises(mb.DownloadError, match="27k_hg19.csv.zip, or pass a 27k manifest"):
        mb.read(real_27k["path"])


def simulated_array(folder, name, n_beads, suffixes):
    """A sample with an array's number of bead types, and a manifest of 400 of its loci."""
    rng, addresses = np.random.default_rng(n_beads), np.arange(n_beads) + 2 * n_beads
    write_idats(folder / name, addresses, *rng.integers(100, 9000, (2, n_beads)))
    ids = [f"cg{number:08}{suffix}" for number in range(400) for suffix in suffixes[: 1 + (number < 10)]]
    at = np.arange(len(ids))
    columns = {
        "address_a": addresses[at],
        "address_b": addresses[-1 - at],
        "channel": np.where(at % 2, "Red", "Grn"),
    }
    return pd.DataFrame({"design": np.where(at % 3, "II", "I"), **columns}, ids)


def test_a_folder_of_several_arrays_is_merged_by_locus_with_its_values_unchanged(tmp_path):
    arrays = {
        "450k": (622_399, [""]),
        "epic": (1_051_815, [""]),
        "epicv2": (1_105_209, ["_TC21", "_BC11"]),
        "msa": (384_500, ["_TC21"]),
    }
    manifests = [simulated_array(tmp_path, name, *layout) for name, layout in arrays.items()]
    merged = mb.read(tmp_path, annotation=manifests)
    assert merged.obs["platform"].to_dict() == {name: name for name in arrays}
    assert merged.n_vars == 400
    for name, manifest in zip(arrays, manifests, strict=True):
        alone = mb.read(tmp_path / f"{name}_Grn.idat", annotation=manifest)
        assert_close(frame(merged), frame(alone).groupby(alone.var["locus"]).mean())


def test_memory_grows_only_with_the_result(real_27k, tmp_path):
    def overhead(n_samples):
        for number in range(n_samples):
            for colour in ("Grn", "Red"):
                if not (link := tmp_path / f"s{number}_{colour}.idat").exists():
                    link.symlink_to(real_27k["path"] / f"4207113116_A_{colour}.idat")
        tracemalloc.start()
        adata = mb.read(tmp_path, annotation=real_27k["annotation"])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - adata.X.nbytes * (1 + len(adata.layers))

    # On one thread the peak does not hang on timing. What may wait between threads has a test of its own.
    with joblib.parallel_config(n_jobs=1):
        assert overhead(16) + 10e6 > overhead(64)


@given(st.lists(st.tuples(st.integers(0, 2**31 - 1), st.integers(0, 65535)), max_size=50))
def test_any_idat_is_read_exactly(tmp_path, beads):
    addresses, means = np.array(beads, dtype=np.int64).reshape(-1, 2).T
    write_idat(tmp_path / "x.idat", addresses, means)
    np.testing.assert_array_equal(read_idat(tmp_path / "x.idat")[:2], [addresses, means])


def test_a_download_without_control_types_borrows_those_of_epic_v2(tmp_path, monkeypatch):
    manifest = simulated_array(tmp_path, "a", 622_399, [""]).rename_axis("probe_id")
    controls = pd.DataFrame(
        {"address": 2 * 622_399 + np.arange(5000, 5030), "type": ["NORM_A", "NORM_C", "NEGATIVE"] * 10}
    )
    for array, names in (
        ("450k", "ctl_" + controls["address"].astype(str)),
        ("epicv2", [f"ctl_{a}_{t}" for a, t in controls.to_numpy()]),
    ):
        manifest.reindex([*manifest.index, *names]).to_csv(tmp_path / f"{array}.txt")
    monkeypatch.setattr(
        "methbridge.io._sites.annotation.cached_manifest",
        lambda array, _: (tmp_path / f"{array}.txt", "hg19"),
    )
    np.testing.assert_array_equal(mb.read(tmp_path).X, mb.read(tmp_path, annotation=[manifest, controls]).X)
    assert np.abs(mb.read(tmp_path).X - mb.read(tmp_path, annotation=manifest).X).max() > 1e-3
