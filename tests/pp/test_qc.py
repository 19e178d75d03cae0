import json

import numpy as np
import pandas as pd
import pytest
from helpers import as_cohort
from typer.testing import CliRunner

import methbridge as mb
from methbridge.cli import app


@pytest.fixture
def people():
    """Ten people with a tumour that has lost a third of its heterozygosity, and a normal sample."""
    rng = np.random.default_rng(0)
    genotypes = np.repeat(rng.binomial(2, rng.uniform(0.3, 0.7, (65, 1)), (65, 10)) / 2, 2, axis=1)
    lost = (genotypes == 0.5) & (rng.random(genotypes.shape) < 0.33) & (np.arange(20) % 2 == 0)
    genotypes[lost] = rng.choice([0.1, 0.9], lost.sum())
    is_male = np.arange(20) < 8
    on_x = np.where(is_male, rng.choice([0.05, 0.9], (100, 1)), 0.45)
    betas = np.vstack([genotypes, on_x, np.tile(rng.random((300, 1)), 20)]) * 0.9 + rng.uniform(
        0, 0.1, (465, 20)
    )
    ids = [f"rs{n}00" for n in range(65)] + [f"cg{n:08}" for n in range(400)]
    obs = {
        "subject": np.arange(20) // 2,
        "condition": ["tumor", "normal"] * 10,
        "Sex": np.where(is_male, "M", "F"),
    }
    obs = pd.DataFrame(obs, [f"s{n}" for n in range(20)])
    var = pd.DataFrame({"chrom": [None] * 65 + ["chrX"] * 100 + ["chr1"] * 300}, ids)
    return as_cohort(pd.DataFrame(betas, ids, obs.index), obs, var)


def test_a_sound_cohort_raises_no_doubt(people):
    mb.pp.qc(people)
    assert people.obs["qc_problems"].isna().all()
    assert people.obs["predicted_sex"].tolist() == ["male"] * 8 + ["female"] * 12


def test_a_swap_shows_in_sex_and_genotype(people):
    people.X[[0, 18]] = people.X[[18, 0]]
    mb.pp.qc(people)
    problems = people.obs["qc_problems"].dropna()
    assert list(problems.index) == ["s0", "s1", "s18", "s19"]
    assert problems.str.contains("sex differs").tolist() == [True, False, True, False]
    pairs = mb.pp.check_genotypes(people).query("problem == 'one subject, but two people'")
    assert pairs[["first", "second"]].to_numpy().tolist() == [["s0", "s1"], ["s18", "s19"]]


@pytest.mark.parametrize("rows", [slice(8), slice(8, None), [0, 19]])
def test_with_one_sex_or_two_samples_the_check_cannot_tell(people, rows):
    with pytest.warns(mb.MethbridgeWarning, match="cannot tell"):
        checked = mb.pp.qc(people[rows], copy=True)
    assert set(checked.obs["predicted_sex"]) == {"cannot tell"}
    assert checked.obs["qc_problems"].isna().all()


def test_components_point_to_the_batch(cohort):
    cohort.X[(cohort.obs["batch"] == 1).to_numpy()] **= 3
    mb.pp.qc(cohort)
    assert mb.pl.component_associations(cohort).iloc[:, 0].idxmin() == "batch"


def test_preprocess_command(people, tmp_path):
    people.X[3, 100:] = np.nan
    people.obs_names = [*people.obs_names[:3], "=<b>3</b>", *people.obs_names[4:]]
    data = mb.write(people, tmp_path / "people.h5ad")
    result = CliRunner().invoke(
        app, ["preprocess", str(data), "--drop-sex", "-o", str(out := tmp_path / "clean")]
    )
    assert result.exit_code == 0, result.output
    assert mb.read(out / "cohort.h5ad").shape == (19, 300)
    assert pd.read_csv(out / "removed.csv").iloc[0].tolist() == [
        "'=<b>3</b>",
        "sample",
        "filter_samples",
        "too many missing values",
    ]
    assert json.loads((out / "run.json").read_text())["sites"] == {"read": 465, "kept": 300}
    page = (out / "qc.html").read_text()
    assert page.count("<figure>") == 7
    assert "<b>3</b>" not in page


@pytest.mark.slow
def test_from_idats_to_markers_by_commands(real_27k, shared, tmp_path):
    names = sorted(path.name.partition("_Grn")[0] for path in real_27k["path"].glob("*Grn*"))
    pd.DataFrame({"sample": names, "condition": list("aabbb")}).to_csv(
        sheet := tmp_path / "sheet.csv", index=False
    )
    manifests = [
        f"--annotation={shared}/data/annotation/hm27_{name}.tsv.gz" for name in ("manifest", "controls")
    ]
    for arguments in (
        [
            "convert",
            real_27k["path"],
            "--samples",
            sheet,
            *manifests,
            "-o",
            tmp_path / "raw.zarr",
            "--normalize",
            "raw",
        ],
        [
            "preprocess",
            tmp_path / "raw.zarr",
            "--normalize",
            "noob",
            "--impute",
            "em",
            "-o",
            tmp_path / "clean",
        ],
        [
            "discover",
            tmp_path / "clean/cohort.h5ad",
            "--case",
            "a",
            "--control",
            "b",
            "--method",
            "moderated_t",
            "-o",
            tmp_path / "out",
        ],
    ):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
    steps = [step["step"] for step in json.loads((tmp_path / "out/run.json").read_text())["steps"]]
    assert {"normalize", "qc", "mask", "filter_sites", "impute"} <= set(steps)
