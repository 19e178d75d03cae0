import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from helpers import as_cohort, write_idats
from hypothesis import HealthCheck, settings

import methbridge as mb
from methbridge.r.client import run_r

IN_DEBIAN = {
    "limma",
    "survival",
    "MASS",
    "sandwich",
    "metafor",
    "glmnet",
    "sva",
    "impute",
    "SummarizedExperiment",
    "bsseq",
    "BiocManager",
    "BiocVersion",
    "org.Hs.eg.db",
    "GO.db",
}

matplotlib.use("Agg")
settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("METHBRIDGE_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        unavailable(f"no real data in {folder}; set METHBRIDGE_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def r():
    if not (shutil.which("R") and find_spec("rpy2")):
        unavailable("R or rpy2 is not installed")
    return mb.r


@pytest.fixture(scope="session")
def needs(r):
    """Skip by name where an R package is absent. Those that Debian has must be there in CI."""

    def needs(*packages):
        for package, version in run_r("setup/installed_versions", list(packages)).items():
            if pd.isna(version):
                (unavailable if package in IN_DEBIAN else pytest.skip)(
                    f"the R package {package} is not installed"
                )

    return needs


@pytest.fixture(scope="session")
def has_likelihood_prior(r, needs):
    """Whether limma fits its prior as `moderated_t` does where sites differ in their degrees of freedom."""
    needs("limma")
    return run_r("session/evaluate", 'exists("fitFDistUnequalDF1", asNamespace("limma"))', {}, "", False)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    """No test reaches the network or the user's cache."""
    nowhere = tmp_path_factory.getbasetemp() / "nowhere"
    monkeypatch.setenv("METHBRIDGE_CACHE", str(nowhere / "cache"))
    for service in ("MANIFEST", "GEO", "XENA"):
        monkeypatch.setenv(f"METHBRIDGE_{service}_URL", nowhere.as_uri())


@pytest.fixture(scope="session")
def reference(shared):
    return lambda name: pd.read_csv(shared / f"reference/{name}.csv.gz", index_col=0)


@pytest.fixture(scope="session")
def synthetic_array(reference, tmp_path_factory):
    """The reference's two-colour array as IDAT files, and the arguments of `mb.read` for them."""
    folder = tmp_path_factory.mktemp("array")
    intensities = reference("minfi_preprocess/input_intensities")
    for sample in ("S1", "S2", "S3", "S4"):
        write_idats(
            folder / sample, intensities.index, *(intensities[f"{c}.{sample}"] for c in ("Grn", "Red"))
        )
    names = {"AddressA": "address_a", "AddressB": "address_b", "nCpG": "n_cpg", "Type": "design"}
    manifest = reference("minfi_preprocess/input_manifest").rename(columns=names)
    controls = reference("minfi_preprocess/input_controls").reset_index()
    return {"path": folder, "annotation": [mb.io.read_annotation(each) for each in (manifest, controls)]}


@pytest.fixture(scope="session")
def real_27k(shared):
    tables = [shared / f"data/annotation/hm27_{name}.tsv.gz" for name in ("manifest", "controls")]
    return {"path": shared / "data/idat/27k", "annotation": [mb.io.read_annotation(each) for each in tables]}


@pytest.fixture(scope="session")
def two_designs(reference):
    table = reference("bmiq/input")
    return as_cohort(table.drop(columns="design"), var=table[["design"]].replace({1: "I", 2: "II"}))


@pytest.fixture(scope="session")
def real_cohort(shared):
    annotation = mb.io.read_annotation(shared / "data/annotation/hm450_sites.tsv.gz")

    def read(name):
        folder = shared / "data/cohorts" / name
        return mb.read(folder / "betas.tsv.gz", samples=folder / "samples.csv", annotation=annotation)

    return read


@pytest.fixture
def cohort():
    """Ten pairs and twenty unpaired samples at 400 sites, with strong markers."""
    adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=20, effect=1.5, seed=1)[:, :400].copy()
    adata.obs["age"] = [30 + 7 * int(subject[-2:]) % 41 for subject in adata.obs["subject"]]
    adata.obs["batch"] = [number % 3 for number in range(adata.n_obs)]
    return adata
