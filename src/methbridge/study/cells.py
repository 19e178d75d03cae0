"""A column's cells as text, as levels or as numbers, however they were typed."""

import re
import unicodedata

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError, listing
from methbridge.cohort.missing_words import is_missing_word

NUMBER, CATEGORY = "number", "category"
# Digits with a leading zero, or too many, are an id.
CODED_DIGITS = re.compile(r"0\d|\d{16}")
_PUNCTUATION = re.compile(r"(?<=[a-z]{2})[ _-](?=[a-z]{3})|(?<=[a-z])[.,;]+$")
_ALLELE_PAIRS = re.compile(r"(?:([A-Za-z]\w{0,9})[/|]\1 ?|([A-Za-z])\2 ?)+")
_QUANTITY = re.compile(
    r"(?:[^\d:=]+[:=] ?)?(?P<number>[+-]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?$))"
    r" ?(?P<unit>%|[^\W\d_]\D*[23]?)?"
)


def label_text(value: object) -> str:
    """One spelling for a label, whether it was typed, or stored as 1 or as 1.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def as_text(column: pd.Series) -> pd.Series:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    texts = [None if is_missing else label_text(value) or None for value, is_missing in cells]
    return pd.Series(texts, index=column.index, name=column.name, dtype=object)


def as_levels(column: pd.Series) -> pd.Series:
    """Text without missing words, and in lower case, except for genotypes such as AA, Aa and aa."""
    text = as_text(column)
    spellings = text[~is_missing_word(text)].dropna().unique()
    # "male." joins "male", and "non smoker" joins "non-smoker".
    shortest: dict[str, str] = {}
    keys = {
        each: shortest.setdefault(
            _PUNCTUATION.sub("", unicodedata.normalize("NFKC", each).casefold()), each.casefold()
        )
        for each in sorted(spellings, key=lambda each: (len(each), each.casefold()))
    }
    pairs = [each for each, key in keys.items() if _ALLELE_PAIRS.fullmatch(key)]
    has_heterozygote = any(not _ALLELE_PAIRS.fullmatch(each) for each in pairs)
    if len(set(keys.values())) < len(keys) and (has_heterozygote or len(pairs) == len(keys)):
        keys.update(zip(pairs, pairs, strict=True))
    return pd.Series(
        [keys.get(each) for each in text.tolist()], index=text.index, name=text.name, dtype=object
    )


def subject_ids(column: pd.Series) -> pd.Series:
    """Ids as text, in which letter case counts. A sample whose subject is unknown has none."""
    text = as_text(column)
    return text.mask(is_missing_word(text) | text.isin(["-", "none", "None", "NONE"]), None)


def as_numbers(column: pd.Series, *, is_declared: bool) -> pd.Series:
    """The column's levels if the cells are names, unless it is declared to hold numbers."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.astype(np.float64)
    elif (numbers := _numbers_in_text(column, is_declared=is_declared)) is None:
        return as_levels(column)
    if len(infinite := numbers[np.isinf(numbers)]):
        raise InputError(f"Covariate {column.name!r} is {infinite.iloc[0]} for {listing(infinite.index)}.")
    return numbers


def has_unit(column: pd.Series) -> bool:
    cells = () if pd.api.types.is_numeric_dtype(column) else as_levels(column).dropna().unique()
    return any(match["unit"] for match in map(_QUANTITY.fullmatch, cells) if match)


def _numbers_in_text(column: pd.Series, *, is_declared: bool) -> pd.Series | None:
    """The numbers in cells such as `41 years`, or None if the cells are names."""
    text = as_levels(column)
    cells = {
        cell: _QUANTITY.fullmatch(unicodedata.normalize("NFKC", cell)) for cell in text.dropna().unique()
    }
    parsed = {cell: match for cell, match in cells.items() if match}
    digits = [match["number"] for match in parsed.values()]
    # "y", "yr" and "years" are one unit, but "m" could be anything.
    units = {
        re.sub(r"^y(|r|rs|ears?|o)( old)?$", "y", each["unit"].rstrip(".")).removesuffix("s")
        for each in parsed.values()
        if each["unit"]
    }
    strays = [cell for cell in cells if cell not in parsed]
    fault = None
    if strays:
        fault = f"mixes numbers with text ({listing(strays)})"
    elif len(units) > 1:
        fault = f"mixes units ({listing(sorted(units))})"
    elif (commas := [each for each in digits if "," in each]) and all(
        re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", each) for each in commas
    ):
        fault = f"has numbers such as {commas[0]!r}, whose comma may part thousands or decimals"
    # Ages with one ">89" among them would otherwise become a level for every age.
    if fault and (is_declared or len(set(digits)) > max(2 * len(strays), 5)):
        raise InputError(
            f"Covariate {column.name!r} {fault}. Correct that, or name it as '{column.name}:{CATEGORY}'."
        )
    is_coded = any(map(CODED_DIGITS.match, digits))
    if isinstance(column.dtype, pd.CategoricalDtype):
        is_coded |= pd.api.types.is_numeric_dtype(column.cat.categories)
    if fault or (is_coded and not is_declared):
        return None
    return text.map({cell: float(each["number"].replace(",", ".")) for cell, each in parsed.items()}).astype(
        float
    )
