"""A marker table in the layouts of the EWAS Catalog and of METAL."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars
from scipy import special

from methbridge._runtime.errors import InputError, count, warn
from methbridge._runtime.results import written_files
from methbridge._runtime.spreadsheets import escape_formulas
from methbridge.cohort.marker_lists import eligible, stated
from methbridge.cohort.sites import loci
from methbridge.stats.meta_analysis import guarded_errors


def _tested(markers: pd.DataFrame) -> pd.DataFrame:
    """By locus. Of EPICv2's replicates, the one with the smallest error stays. `se` keeps any guard."""
    if not {"effect", "se", "p_value"} <= set(markers):
        raise InputError(
            "This takes a marker table with one effect a site, as from a trait or a single contrast."
        )
    tested = markers[eligible(markers, "p_value").notna()].dropna(subset=["effect", "se"])
    if not np.array_equal(errors := guarded_errors(tested), tested["se"]):
        tested = tested.assign(se=errors, se_wald=tested["se"])
    ids = loci(tested.index.astype(str)).str.replace(r"[\s,\"]|^[=+\-@#]", "_", regex=True)
    tested = tested.set_axis(ids)
    if ids.is_unique:
        return tested
    by_error = tested["se"].to_numpy().argsort(kind="stable")
    return tested.iloc[sorted(by_error[~ids[by_error].duplicated()])]


def _write(table: pd.DataFrame, path: str | Path, separator: str, force: bool) -> Path:
    path = Path(path).expanduser()
    with written_files(path.parent, [path.name], force=force) as stage:
        polars.DataFrame({name: values.to_numpy() for name, values in table.items()}).write_csv(
            stage / path.name, separator=separator
        )
    return path


def write_metal(markers: pd.DataFrame, path: str | Path, *, force: bool = False) -> Path:
    """Write a study's results for a meta-analysis with METAL's `SCHEME STDERR`.

    The file is tab-separated and has METAL's default headings: `MARKER`, `EFFECT`, `STDERR`, `PVALUE` and
    `N`. `CONTRAST` and `EFFECT_SCALE` state the direction and the scale. Sites that the study set aside are
    left out. Of EPICv2's replicate probes, the one with the smallest standard error is written.

    Where a method's p-value is more conservative than the Wald test, `STDERR` is widened to agree with it,
    and `STDERR_WALD` and `P_WALD` have the usual values.

    Parameters
    ----------
    markers
        A marker table with `effect`, `se` and `p_value`, as a trait or a single contrast gives.
    path
        The file to write.
    force
        Replace an earlier file. Without it, an existing file is an error.

    Returns
    -------
    pathlib.Path
        The file that was written.

    Examples
    --------
    >>> markers = mb.tl.ewas(mb.datasets.blood_cohort(n_samples=40), "~ age + sex", test="age")
    >>> mb.io.write_metal(markers, "metal.tsv").read_text().split()[:5]
    ['MARKER', 'EFFECT', 'STDERR', 'PVALUE', 'N']
    """
    tested = _tested(markers)
    names = {"effect": "EFFECT", "se": "STDERR", "p_value": "PVALUE", "n": "N"}
    table = tested[[name for name in names if name in tested]].rename(columns=names)
    # METAL passes over a p-value of zero.
    table["PVALUE"] = table["PVALUE"].clip(lower=1e-300)
    if "se_wald" in tested:
        p_wald = tested.get("p_wald", 2 * special.ndtr(-(tested["effect"] / tested["se_wald"]).abs()))
        table = table.assign(STDERR_WALD=tested["se_wald"], P_WALD=p_wald.clip(lower=1e-300))
    # METAL splits a line at spaces too.
    for name in ("contrast", "effect_scale"):
        if text := stated(tested, name):
            table[name.upper()] = escape_formulas(polars.Series([re.sub(r"\s+", "_", text)]))[0]
    return _write(table.reset_index(names="MARKER"), path, "\t", force)


def write_ewas_catalog(markers: pd.DataFrame, path: str | Path, *, force: bool = False) -> Path:
    """Write the results file of an upload to the EWAS Catalog.

    The file is comma-separated, with the columns `CpG`, `Beta`, `SE`, `P` and `Details`, which states the
    direction and the scale. The Catalog takes only array probes that measure methylation, so other sites are
    left out with a warning.

    Parameters
    ----------
    markers
        A marker table with `effect`, `se` and `p_value`, as a trait or a single contrast gives.
    path
        The file to write.
    force
        Replace an earlier file. Without it, an existing file is an error.

    Returns
    -------
    pathlib.Path
        The file that was written.

    Examples
    --------
    >>> markers = mb.tl.ewas(mb.datasets.blood_cohort(n_samples=40), "~ age + sex", test="age")
    >>> mb.io.write_ewas_catalog(markers, "catalog.csv").read_text().splitlines()[0]
    'CpG,Beta,SE,P,Details'
    """
    tested = _tested(markers)
    probes = tested[tested.index.str.match(r"cg\d|ch\.")]
    if probes.empty:
        raise InputError("The EWAS Catalog takes array probes, such as cg05575921, and this table has none.")
    if len(probes) < len(tested):
        warn(
            f"{Path(path).name} lacks {count(len(tested) - len(probes), 'site')} that are no methylation "
            "probes."
        )
    details = {
        "Contrast": (stated(probes, "contrast") or "")[:90],
        "Effect scale": stated(probes, "effect_scale"),
        "SE": "widened to agree with P" * ("se_wald" in probes),
    }
    # The Catalog refuses numbers of more than 20 characters.
    table = pd.DataFrame(
        {
            "CpG": probes.index,
            "Beta": probes["effect"].to_numpy("float32"),
            "SE": probes["se"].to_numpy("float32"),
            "P": probes["p_value"].to_numpy(),
            "Details": "; ".join(f"{name}: {text}" for name, text in details.items() if text)[:200],
        }
    )
    return _write(table, path, ",", force)
