import os
import subprocess
import sys

import pytest

import methbridge as mb


def methbridge(*arguments, **environment):
    command = [sys.executable, "-m", "methbridge", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


CONFIG = """release_version: "{0}"
devel_version: "9.9"
r_ver_for_bioc_ver:
  "1.0": "2.0"
  "{0}": "{1}"
  "9.9": "9.9"
rspm_ver_for_bioc_ver:
  "1.0": "x"
mran_ver_for_bioc_ver:
  "1.0": "x"
end: here
"""


@pytest.fixture(params=["Bioconductor mirror", "plain folder"])
def repository(request, needs, tmp_path):
    needs("BiocManager", "BiocVersion")
    source, root = tmp_path / "tiny", tmp_path / "repository"
    (source / "R").mkdir(parents=True)
    (root / "src/contrib").mkdir(parents=True)
    (root / "src/contrib/PACKAGES").touch()
    shelf = root / "src/contrib"
    if request.param == "Bioconductor mirror":
        versions = mb.r.call("utils::packageVersion", "BiocVersion"), mb.r.call("getRversion")
        release, r_version = (".".join(version.split(".")[:2]) for version in versions)
        (root / "config.yaml").write_text(CONFIG.format(release, r_version))
        for part in ("books", "workflows", "data/annotation", "data/experiment", "bioc"):
            (shelf := root / f"packages/{release}/{part}/src/contrib").mkdir(parents=True)
            (shelf / "PACKAGES").touch()
    (source / "DESCRIPTION").write_text(
        "Package: tiny\nVersion: 1.2\nTitle: T\nDescription: D.\nLicense: MIT\n"
    )
    (source / "NAMESPACE").write_text("export(twice)\n")
    (source / "R/twice.R").write_text("twice <- function(x) 2 * x\n")
    subprocess.run(["tar", "czf", shelf / "tiny_1.2.tar.gz", "tiny"], cwd=tmp_path, check=True)
    mb.r.call("tools::write_PACKAGES", shelf, type="source")
    yield root
    mb.r.shutdown()


@pytest.mark.slow
def test_install_puts_a_package_in_the_user_library(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("R_LIBS_USER", str(tmp_path / "library"))
    result = methbridge("r", "install", "tiny", "--repository", repository)
    assert (result.returncode, result.stdout) == (0, "tiny 1.2\n"), result.stderr
    assert (tmp_path / "library/tiny").is_dir()
    mb.r.shutdown()
    assert mb.r.call("tiny::twice", 21) == 42
    with pytest.raises(mb.RError, match="could not install absent"):
        mb.r.install("absent", repository=str(repository))


def test_doctor_names_each_state_and_its_fix(needs, tmp_path, monkeypatch):
    needs("limma")
    (tmp_path / "SGL").mkdir()
    (tmp_path / "SGL/DESCRIPTION").write_text("Package: SGL\nVersion: 0.1\n")
    # A package that loads and cannot compute.
    (source := tmp_path / "source/R").mkdir(parents=True)
    (source / "knn.R").write_text('impute.knn <- function(data) stop("useNames must be TRUE or FALSE")\n')
    (source.parent / "NAMESPACE").write_text("export(impute.knn)\n")
    (source.parent / "DESCRIPTION").write_text("Package: impute\nVersion: 0.1\n")
    quick = ["--no-test-load", "--no-docs", "--no-byte-compile"]
    subprocess.run(["R", "CMD", "INSTALL", *quick, "-l", tmp_path, source.parent], check=True)
    monkeypatch.setenv("R_LIBS", os.pathsep.join([str(tmp_path), os.environ.get("R_LIBS", "")]))
    monkeypatch.setattr("methbridge.r._setup.PACKAGES", dict.fromkeys(["limma", "impute", "SGL", "nowhere"]))
    mb.r.shutdown()
    findings = mb.r.doctor()
    mb.r.shutdown()
    assert findings["state"].tolist() == ["ok", "ok", "ok", "broken", "broken", "absent"]
    assert "useNames" in findings.loc["impute", "detail"]
    assert "matrixStats" in findings.loc["impute", "fix"]
    assert findings["fix"].tolist()[-2:] == [
        "methbridge r install SGL --force",
        "methbridge r install nowhere",
    ]


def test_doctor_without_r_fails_and_says_how_to_get_it(tmp_path):
    result = methbridge("r", "doctor", PATH=str(tmp_path), R_HOME="")
    assert result.returncode == 1
    assert "apt-get install r-base" in result.stdout
