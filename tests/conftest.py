import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import methbridge as mb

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
