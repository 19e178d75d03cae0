"""Check the R installation, and add packages to it."""

import importlib.metadata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from methbridge._runtime.errors import RError, quiet
from methbridge.r._process import INSTALL_R, INSTALL_RPY2, find_r
from methbridge.r.client import MissingPackageError, run_r, shutdown

# Each package, and what needs it.
PACKAGES = {
    "limma": "r.limma, r.dmrcate, r.dmrff",
    "statmod": "r.limma with partly paired samples",
    "glmnet": "r.lasso, r.enet",
    "SummarizedExperiment": "cohorts in R, and writing .rds files",
    "bsseq": "BSseq objects",
    "sva": "r.combat, r.sva",
    "impute": "r.knn",
    "minfi": "r.minfi, r.dmpfinder and the array normalisations",
    "preprocessCore": "r.quantile, r.funnorm",
    "ChAMP": "r.champ, r.champ_bmiq, r.pbc, r.champ_dmp, r.champ_combat",
    "wateRmelon": "r.bmiq",
    "RPMM": "r.bmiq",
    "DMRcate": "r.dmrcate",
    "bumphunter": "r.bumphunter",
    "dmrff": "r.dmrff",
    "DSS": "r.dss",
    "dmrseq": "r.dmrseq",
    "missMethyl": "r.diffvar",
    "EpiDISH": "r.epidish",
    "SGL": "r.sgl",
    "pclogit": "r.pclogit",
    "varSelRF": "r.varselrf",
    "org.Hs.eg.db": "GO enrichment",
    "GO.db": "GO enrichment",
}
_SOURCES = {"pclogit": "statsun78/pclogit", "dmrff": "perishky/dmrff"}
_MIXED_RELEASES = (
    "it loads and cannot compute, as when a dependency such as matrixStats is of another year: move to the "
    "current R and Bioconductor, or put back the dependency's earlier version"
)
_RPY2_FOR_OLD_R = "for an R as old as 4.2, pip install rpy2==3.6.6 rpy2-rinterface==3.6.5"
OK, ABSENT, BROKEN = "ok", "absent", "broken"


class Finding(NamedTuple):
    name: str
    state: str
    detail: str
    fix: str = ""


def doctor() -> pd.DataFrame:
    """Check R, rpy2 and each R package, and name the command that fixes what is absent or broken.

    A package is `ok` once a small computation has run in it.

    Returns
    -------
    One row a finding, with `state` (`ok`, `absent` or `broken`), `detail` and `fix`.

    Examples
    --------
    >>> findings = mb.r.doctor()
    >>> to_mend = findings.query("state != 'ok'")["fix"]
    """
    return pd.DataFrame(_findings()).set_index("name")


def _findings() -> Iterator[Finding]:
    r = find_r()
    try:
        rpy2 = importlib.metadata.version("rpy2")
    except importlib.metadata.PackageNotFoundError:
        rpy2 = ""
    if not (r and rpy2):
        yield (
            Finding("R", OK, r)
            if r
            else Finding("R", BROKEN, "not found on the PATH or in R_HOME", INSTALL_R)
        )
        yield Finding("rpy2", OK, rpy2) if rpy2 else Finding("rpy2", BROKEN, "not installed", INSTALL_RPY2)
        return
    try:
        about = run_r("setup/describe")
    except RError as error:
        yield Finding("R", OK, r)
        yield Finding("rpy2", BROKEN, f"{rpy2}: {error}", _RPY2_FOR_OLD_R)
        return
    yield Finding("R", OK, f"{about['version']} in {about['home']}; packages install into {about['library']}")
    yield Finding("rpy2", OK, rpy2)
    for package, version in run_r("setup/installed_versions", list(PACKAGES)).items():
        yield _check_package(str(package), version)


def _check_package(package: str, version: str | None) -> Finding:
    command = f"methbridge r install {package}"
    if pd.isna(version):
        return Finding(package, ABSENT, f"needed for {PACKAGES[package]}", command)
    try:
        with quiet():
            run_r("doctor/compute", package, seed=0)
    except MissingPackageError as error:
        return Finding(package, BROKEN, f"{version}: {error}", f"methbridge r install {error.package}")
    except RError as error:
        fix = f"{command} --force"
        if package != "preprocessCore" and _loads(package):
            fix = f"{_MIXED_RELEASES}, and then run `{fix}`"
        return Finding(package, BROKEN, f"{version}: {error}", fix)
    return Finding(package, OK, str(version))


def _loads(package: str) -> bool:
    try:
        run_r("bridge/need", package)
    except RError:
        return False
    return True


def install(
    packages: str | Iterable[str] = (),
    *,
    library: str | Path | None = None,
    repository: str | None = None,
    force: bool = False,
) -> dict[str, str]:
    """Install R packages through BiocManager. This ends the running R workers.

    Parameters
    ----------
    packages
        One name or several. By default it installs every package that methbridge can use.
    library
        By default R's user library, `R_LIBS_USER`. R finds another only if `R_LIBS` names it.
    repository
        A mirror to use in place of CRAN and Bioconductor: a URL or a folder.
    force
        Install again what is installed already.

    Returns
    -------
    A dict from each package to its installed version.

    Examples
    --------
    >>> mb.r.install(["minfi", "DMRcate"])  # doctest: +SKIP
    """
    wanted = [packages] if isinstance(packages, str) else list(packages) or list(PACKAGES)
    usual = {name.lower(): name for name in PACKAGES}
    wanted = [usual.get(name.lower(), name) for name in wanted]
    if repository and "://" not in repository:
        repository = f"file://{Path(repository).expanduser().absolute()}"
    sources = wanted if repository else [_SOURCES.get(name, name) for name in wanted]
    folder = library and Path(library).expanduser().absolute()
    # Workers would keep old versions loaded, and this one gets new settings.
    shutdown()
    try:
        versions = run_r("setup/install", sources, folder, repository, force)
    finally:
        shutdown()
    if versions.isna().any():
        failed = ", ".join(versions.index[versions.isna()])
        raise RError(f"R could not install {failed}: not in the repositories, or its build failed.")
    return versions.to_dict()
