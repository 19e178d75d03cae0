"""One study's summary statistics, from a table of methbridge, METAL, the EWAS Catalog, limma or meffil."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.spreadsheets import unescape_formula
from methbridge.cohort.marker_lists import tells_the_samples
from methbridge.cohort.names import casefold, require_unique
from methbridge.cohort.record import record_of, with_record
from methbridge.io._tables.dialect import SPACES, read_head
from methbridge.io._tables.layout import MISSING, SUMMARY_ROWS, find_layout

# Each column's headings, as `casefold` leaves them. An earlier one outranks a later one.
_IDS = (
    "site",
    "marker",
    "markername",
    "probeid",
    "probe",
    "cpg",
    "cpgid",
    "ilmnid",
    "targetid",
    "id",
    "name",
)
_NUMBERS = {
    "effect": ("effect", "logfc", "coefficient", "coef", "estimate", "loghr", "beta"),
    "se": ("se", "stderr", "stderror", "standarderror", "coefficientse", "sebeta"),
    "se_wald": ("stderrwald",),
    "t": ("t", "tstatistic", "tvalue"),
    "p_value": ("pvalue", "pval", "p"),
    "p_wald": ("pwald",),
    "df": ("df",),
    "n": ("n", "samplesize"),
    "pos": ("pos", "position", "mapinfo"),
}
_TEXTS = {
    "contrast": ("contrast",),
    "effect_scale": ("effectscale",),
    "details": ("details",),
    "chrom": ("chrom", "chr", "chromosome"),
    "gene": ("gene",),
    "flag": ("flag",),
    "set_aside": ("setaside",),
}
_UNNAMED = ("", "unnamed0", "index", "x")
_CHUNK_CHARACTERS = 2**24


def read_summary_statistics(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """Read one study's results, and give its columns the names of a marker table.

    It takes `markers.csv`, `metal.tsv`, `ewas_catalog.csv`, limma's `topTable`, meffil's table, and any table
    with site ids, an effect and its standard error or t-statistic under the usual headings.

    Parameters
    ----------
    source
        A file, a result folder, or a table.

    Returns
    -------
    One row a site, with `effect` and `se`. Where the source has them, `p_value`, `n`, `contrast`,
    `effect_scale`, the site's place, the mean betas and a pooled result's errors by study follow.

    Examples
    --------
    >>> markers = mb.tl.ewas(mb.datasets.blood_cohort(n_samples=40), "~ age + sex", test="age")
    >>> study = mb.io.read_summary_statistics(mb.io.write_metal(markers, "study.tsv"))
    >>> study["effect_scale"].iloc[0]
    'M-value'
    """
    given = source if isinstance(source, pd.DataFrame) else _read_file(Path(source).expanduser())
    where = "The table" if isinstance(source, pd.DataFrame) else str(source)
    headings = {casefold(name): name for name in reversed(given.columns)}

    def column(names: tuple[str, ...]) -> pd.Series | None:
        return next((given[headings[name]] for name in names if name in headings), None)

    columns = {
        own: found for own, names in (_NUMBERS | _TEXTS).items() if (found := column(names)) is not None
    }
    table = pd.DataFrame(
        {
            own: (_numbers(values, where) if own in _NUMBERS else values).array
            for own, values in columns.items()
        }
    )
    for name in filter(tells_the_samples, given):
        table[name] = _numbers(given[name], where).array
    if "se" not in table and {"effect", "t"} <= set(table):
        table["se"] = table["effect"] / table["t"]
    if not {"effect", "se"} <= set(table):
        raise InputError(
            f"{where} has no columns `effect` and `se`, nor others that mean these; it has "
            f"{listing(given.columns, 12)}. A meta-analysis needs one effect a site, as from a trait or a "
            "single contrast."
        )
    table.index = _ids(given, column(_IDS + _UNNAMED), where)
    table = table.drop([text for row in SUMMARY_ROWS for text in (row, row.title())], errors="ignore")
    if "set_aside" in table:
        table["set_aside"] = table["set_aside"].astype(str).str.casefold().isin(["true", "1", "1.0"])
    for name, text in _statement(table).items():
        table[name] = pd.Categorical.from_codes(np.zeros(len(table), np.int8), [text])
    return with_record(table.drop(columns=["t", "details"], errors="ignore"), record_of(given))


def _read_file(path: Path) -> pd.DataFrame:
    """Only the columns that may be needed, since a marker table of a whole array is large."""
    layout = find_layout(read_head(path / "markers.csv" if path.is_dir() else path), _IDS)
    known = {*_IDS, *_UNNAMED, *(name for names in (_NUMBERS | _TEXTS).values() for name in names)}
    wanted = [
        at for at, name in enumerate(layout.columns) if casefold(name) in known or tells_the_samples(name)
    ]
    is_usable = any(casefold(name) in _NUMBERS["effect"] for name in layout.columns)
    try:
        parts = [
            pd.read_csv(
                io.StringIO(chunk),
                sep=r"\s+" if layout.delimiter == SPACES else layout.delimiter,
                names=range(len(layout.columns)),
                usecols=sorted({0, *wanted}) if is_usable else None,
                index_col=False,
                keep_default_na=False,
                na_values=MISSING,
                low_memory=False,
            )
            for chunk in layout.chunks(_CHUNK_CHARACTERS)
        ]
    except ValueError as error:
        raise InputError(f"Cannot read {path} as a table: {error}") from None
    return pd.concat(parts, ignore_index=True).rename(columns=layout.columns.__getitem__).dropna(how="all")


def _numbers(values: pd.Series, where: str) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values.astype(np.float64)
    texts = values.astype("string").str.strip().str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    numbers = pd.to_numeric(texts.astype(object), errors="coerce").astype(np.float64)
    if casefold(values.name) in _NUMBERS["effect"] + _NUMBERS["se"]:
        odd = texts[numbers.isna() & ~texts.isin(MISSING)].dropna()
        if len(odd):
            raise InputError(f"{where} has {listing(odd.unique())} among the numbers of {values.name!r}.")
    return numbers


def _ids(table: pd.DataFrame, named: pd.Series | None, where: str) -> pd.Index:
    candidates = (*(() if named is None or not named.is_unique else (named,)), table.index, table.iloc[:, 0])
    ids = next((each for each in candidates if not pd.api.types.is_numeric_dtype(each)), None)
    if ids is None:
        raise InputError(f"{where} has no site ids, neither as its index nor as a column such as `site`.")
    sites = pd.Index([str(each).strip() for each in ids.tolist()], dtype=object, name="site")
    require_unique(sites, "site", where)
    return sites


def _statement(table: pd.DataFrame) -> dict[str, str]:
    """The contrast and the scale, without the marks that the files for METAL and the Catalog put on them."""
    first = table.filter(["contrast", "effect_scale", "details"]).iloc[:1].dropna(axis=1)
    texts = {name: unescape_formula(str(values.iloc[0])) for name, values in first.items() if len(values)}
    for name in {"contrast", "effect_scale"} & set(texts):
        if table[name].nunique() > 1:
            raise InputError(f"The table mixes {listing(table[name].dropna().unique())}; pass one of them.")
    details = re.findall(r"(Contrast|Effect scale): ([^;]+)", texts.pop("details", ""))
    texts = {name.lower().replace(" ", "_"): text for name, text in details} | texts
    return {
        name: text.replace("_vs_", " vs ") if name == "contrast" else text.replace("_", " ")
        for name, text in texts.items()
    }
