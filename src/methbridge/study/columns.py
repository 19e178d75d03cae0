"""The columns of a sample sheet as labels, subjects and covariates."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.missing_words import is_missing_word
from methbridge.cohort.names import casefold, find_column
from methbridge.study.cells import CATEGORY, NUMBER, as_levels, as_numbers, as_text, has_unit, subject_ids
from methbridge.study.cells import label_text as label_text
from methbridge.study.doubtful_values import refuse_doubtful_levels, refuse_missing_codes

SUBJECT = "subject"
_SUBJECT_LIKE = re.compile(
    r"(subject|subj|patient|donor|individual|participant|person|pair|animal|mouse|twinpair)"
    r"(id|ids|no|nr|num|number|code|barcode|name)?|case(submitter)?id|bcrpatientbarcode|[pi]id|rid|usubjid"
)
# Plates 11 to 25 look just like ages, so whole numbers go by these words in their heading.
_CODE_WORDS = re.compile(
    r"(.* )?(sample|sentrix)?(batch|slide|plate|chip|array|sentrix|run|lane|site|cent(er|re)|clinic|hospital"
    r"|family|litter|id|code|barcode) ?(id|no|nr|num|number)?"
)
_QUANTITY_WORDS = re.compile(
    r"^n |\b(age|dose|dosage|count|bmi|weight|height|duration|score)s?\b"
    r"|\b((pack)?(year|yr)|month|week|wk|day|hour)s\b"
)
_FEW_LEVELS, _MANY_VALUES, _BARCODE_IF_SHARED, _ALWAYS_BARCODE = 5, 30, 10**6, 10**9


def expand_wildcards(obs: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """A name that ends in a star stands for every column that begins so."""
    expanded = []
    for name in names:
        alike = [column for column in obs if name.endswith("*") and str(column).startswith(name[:-1])]
        expanded += alike or [name]
    return expanded


def require_column(obs: pd.DataFrame, name: str, argument: str) -> str:
    if column := find_column(obs.columns, name):
        return column
    if obs.columns.empty:
        raise InputError(f"There is no {name!r} column, as the cohort has no sample sheet (--samples).")
    raise InputError(
        f"The sample sheet has no column {name!r}; set {argument}= (--{argument}) to one of "
        f"{listing(obs.columns, 15)}."
    )


def names_subjects(heading: object) -> bool:
    return bool(_SUBJECT_LIKE.fullmatch(casefold(str(heading).removesuffix(":ch1"))))


def how_to_name_subjects(column: str) -> str:
    return (
        f"Pass subject={column!r} (--subject) to use it, or subject=None (--subject none) if the samples are "
        "unrelated."
    )


def subject_column(obs: pd.DataFrame, subject: str | None, advice: str | None = None) -> str | None:
    """`advice` says how to name the column, where that is not by `subject=`."""
    if subject is None:
        return None
    if subject != SUBJECT or find_column(obs.columns, subject):
        ids = subject_ids(obs[column := require_column(obs, subject, "subject")]).dropna().drop_duplicates()
        if len(twins := ids[ids.map(str.casefold).duplicated(keep=False)]):
            warn(
                f"Subjects {listing(sorted(twins, key=str.casefold))} differ only in letter case, and count "
                "as different subjects."
            )
        return column
    if alike := [column for column in obs.columns if names_subjects(column)]:
        advice = advice or how_to_name_subjects(alike[0])
        raise InputError(f"Column {alike[0]!r} looks as if it names subjects. {advice}")
    return None


def named_covariate(sheet: pd.DataFrame, name: str, argument: str = "covariates") -> pd.Series:
    """The values of the column `name`, or of `name:number` or `name:category`, under that plain name."""
    plain, _, kind = str(name).rpartition(":")
    if name in sheet or kind.strip().lower() not in (NUMBER, CATEGORY):
        return covariate_values(sheet[require_column(sheet, name, argument)]).rename(name)
    return covariate_values(sheet[require_column(sheet, plain, argument)], kind.strip().lower()).rename(plain)


def declared(name: str, *, is_number: bool) -> str:
    """The name under which `named_covariate` reads another sheet's column as this one was read."""
    return f"{name}:{NUMBER if is_number else CATEGORY}"


def covariate_values(column: pd.Series, kind: str | None = None) -> pd.Series:
    """A column of the sheet as numbers, or as categories, which are text. `kind` overrules its content."""
    name = column.name
    if names_subjects(name):
        if kind == NUMBER:
            raise InputError(f"Column {name!r} names subjects, so it cannot be taken as numbers.")
        return subject_ids(column)
    if kind:
        return as_levels(column) if kind == CATEGORY else as_numbers(column, is_declared=True)
    if not pd.api.types.is_numeric_dtype(values := _quantity_or_levels(column)) or has_unit(column):
        return values
    if not (kind := _kind_of(values)):
        raise InputError(
            f"Covariate {name!r} runs from {values.min():.0f} to {values.max():.0f}, as codes or a "
            f"quantity might. Name it as '{name}:{CATEGORY}' or '{name}:{NUMBER}', which in a formula "
            f"are C({name}) and I({name})."
        )
    return values if kind == NUMBER else as_levels(values)


def trait_values(column: pd.Series) -> pd.Series:
    """As `covariate_values` for what is tested, where a stage or a count is meant as a number."""
    if names_subjects(column.name):
        return subject_ids(column)
    if not pd.api.types.is_numeric_dtype(values := _quantity_or_levels(column)):
        return values
    # Digits that are stored as text, as an R factor's are, with no unit or missing word to explain it.
    is_text = not (pd.api.types.is_numeric_dtype(column) or has_unit(column) or is_missing_word(column).any())
    is_factor = set(values.dropna()) == {0, 1} or (is_text and _kind_of(values) == CATEGORY)
    return as_levels(values) if is_factor else values


def quantity_values(column: pd.Series) -> pd.Series:
    """A column that can only be meant as numbers, such as one under a logarithm."""
    numbers = covariate_values(column, NUMBER)
    refuse_missing_codes(numbers, _if_real(column.name))
    return numbers


def plotted_values(column: pd.Series, *, is_tested: bool = False) -> pd.Series:
    """As a model reads it. A plot asks no question, so it takes a doubtful column as it is stored."""
    try:
        return trait_values(column) if is_tested else covariate_values(column)
    except InputError:
        return column if pd.api.types.is_numeric_dtype(column) else as_levels(column)


def describe_covariate(values: pd.Series) -> str:
    """What `covariate_values` has made of a column, in words."""
    if values.isna().all():
        return "empty"
    if pd.api.types.is_numeric_dtype(values):
        return f"numbers from {values.min():.6g} to {values.max():.6g}"
    levels = sorted(values.dropna().unique())
    return f"{len(levels):,} {'category' if len(levels) == 1 else 'categories'} ({listing(levels, 3, 24)})"


def _if_real(name: object) -> str:
    return f"If it is a real value, name the column as '{name}:{NUMBER}', which in a formula is I({name})."


def _quantity_or_levels(column: pd.Series) -> pd.Series:
    """Levels for text and for numbers that are plainly ids. Doubtful cells are refused."""
    if not pd.api.types.is_numeric_dtype(values := as_numbers(column, is_declared=False)):
        refuse_doubtful_levels(as_text(column), values)
        return values
    lowest, is_shared = values.min(), values.count() >= 1.2 * values.nunique()
    is_barcode = lowest >= _ALWAYS_BARCODE or (lowest >= _BARCODE_IF_SHARED and is_shared)
    if (is_barcode or _CODE_WORDS.fullmatch(_words(column.name))) and not (values.dropna() % 1).any():
        return as_levels(values)
    refuse_missing_codes(values, _if_real(column.name))
    return values


def _words(heading: object) -> str:
    """`AgeAtVisit2` and `age_at_visit` have the same words."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(heading))).lower()


def _kind_of(numbers: pd.Series) -> str | None:
    """Whether numbers are a quantity or only name things. None if their values allow both."""
    values, sizes = np.unique(numbers.dropna().to_numpy(), return_counts=True)
    if len(values) <= 2 or (values % 1).any() or values[0] < 0 or sizes.mean() < 1.5:
        return NUMBER
    are_doses = values[0] == 0 and np.gcd.reduce(values.astype(np.int64)) > 1
    if are_doses or _QUANTITY_WORDS.search(_words(numbers.name)):
        return NUMBER
    # A few categories cost little, and adjust for all that a slope would.
    if sizes.mean() > 2 and (len(values) <= _FEW_LEVELS or np.ptp(values) < 10):
        return CATEGORY
    filled = len(values) / (np.ptp(values) + 1)
    is_numbering = values[0] % 100 == 1 and filled >= 0.6
    # A measured quantity seldom recurs, or is rare at an end of its range. The last clinic is not.
    is_measured = np.median(sizes) <= 2 or (sizes[[0, -1]].min() < sizes.max() / 4 and filled >= 1 / 4)
    if is_numbering:
        return None if is_measured else CATEGORY
    return NUMBER if is_measured or len(values) >= _MANY_VALUES else None


def encode(covariate: pd.Series) -> NDArray[np.float64]:
    """A standardised column for numbers, and one indicator a level for anything else."""
    numeric = pd.api.types.is_numeric_dtype(covariate)
    missing = ~np.isfinite(covariate.astype(float)) if numeric else covariate.isna()
    if missing.any():
        raise InputError(
            f"Covariate {covariate.name!r} is missing for {listing(covariate.index[missing])}; "
            "fill it in or leave those samples out."
        )
    if not numeric:
        return pd.get_dummies(covariate).to_numpy(dtype=np.float64)
    values = covariate.to_numpy(dtype=np.float64)[:, None]
    return (values - values.mean()) / (values.std() or 1)


def encode_all(covariates: pd.DataFrame) -> NDArray[np.float64]:
    return np.hstack([np.empty((len(covariates), 0)), *(encode(values) for _, values in covariates.items())])


def subject_codes(samples: pd.Index, subjects: pd.Series | None) -> NDArray[np.intp]:
    """Codes in the order of the names. A sample without a subject is its own, and comes first, by its id."""
    named = np.full(len(samples), -1) if subjects is None else pd.factorize(subjects, sort=True)[0]
    codes, unknown = named + np.count_nonzero(named < 0), np.flatnonzero(named < 0)
    codes[unknown[samples[unknown].argsort(kind="stable")]] = np.arange(len(unknown))
    return codes.astype(np.intp)


def true_labels(predictions: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """`truth` for the predicted samples, in the model's spelling, and missing where it has no such label."""
    labels = list(predictions["prediction"].cat.categories)
    texts = as_text(truth.reindex(predictions.index))
    spelt = as_levels(texts).map({label.casefold(): label for label in labels})
    return texts.where(texts.isin(labels), spelt).astype(pd.CategoricalDtype(labels))
