"""The tables of a meta-analysis: on one scale, in one direction, and named alike by locus."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, listing, warn
from methbridge.cohort.genome import UNKNOWN
from methbridge.cohort.marker_lists import eligible, stated, tells_the_samples
from methbridge.cohort.record import record_of
from methbridge.cohort.scale import SCALE_NAMES
from methbridge.cohort.sites import is_position, locations, loci, position_keys
from methbridge.io import read_summary_statistics
from methbridge.stats.meta_analysis import guarded_errors
from methbridge.study.levels import reference_level

_COMPARISON = re.compile(r"(?P<case>.+?) vs (?P<control>.+?)(?P<place> in .+)?")
_RESULT_FILES = ("markers", "metal", "ewas_catalog")
_POSITION = r"^(?P<chrom>\w+?)[:_.-](?P<pos>\d+)$"


@dataclass(frozen=True, eq=False)
class StudyResult:
    """`sites` has the loci that were tested and not set aside. Its `se` keeps the method's guard."""

    sites: pd.DataFrame
    scale: str | None
    contrast: str | None
    genome: str
    is_sequenced: bool

    @classmethod
    def of(cls, name: str, source: Any, scale: str | None, contrast: str | None, genome: str | None) -> Self:
        """The last three arguments stand in for what the table does not state."""
        source = source if isinstance(source, pd.DataFrame) else getattr(source, "markers", source)
        if not isinstance(source, pd.DataFrame | str | Path):
            raise InputError(f"Study {name!r} is no marker table or file, but a {type(source).__name__}.")
        try:
            table = read_summary_statistics(source)
        except InputError as error:
            raise InputError(f"Study {name!r}: {error}") from None
        kept = ["effect", "n", "flag", *filter(tells_the_samples, table)]
        sites = locations(table).assign(**table.reindex(columns=kept))
        sites["se"], sites["se_wald"] = guarded_errors(table), table.get("se_wald", table["se"])
        sites = sites[np.isfinite(eligible(table, "effect")) & sites["se"].between(0, np.inf, "neither")]
        if sites.empty:
            raise InputError(f"Study {name!r} has no site with an effect and a standard error.")
        if (is_sequenced := is_position(sites.index[0])) and sites["pos"].isna().all():
            places = pl.Series(sites.index.tolist()).str.extract_groups(_POSITION).struct
            sites = sites.assign(
                chrom=pd.Categorical(places["chrom"].to_numpy()),
                pos=pd.array(places["pos"].cast(pl.Int64, strict=False).to_numpy(), "Int64"),
            )
        build = record_of(table).get("genome", UNKNOWN)
        return cls(
            _replicates_joined(sites.set_axis(loci(sites.index))),
            stated(table, "effect_scale") or (scale and SCALE_NAMES.get(scale.lower(), scale)),
            stated(table, "contrast") or contrast,
            genome if genome and build == UNKNOWN else build,
            is_sequenced,
        )


Studies = dict[str, StudyResult]


def named_sources(tables: Any) -> dict[str, Any]:
    """Files go by their names, or where those tell nothing by their folders'."""
    if isinstance(tables, Mapping):
        sources = {str(name): table for name, table in tables.items()}
    elif isinstance(tables, list | tuple) and all(isinstance(each, str | Path) for each in tables):
        paths = [Path(each).expanduser().absolute() for each in tables]
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("One file is given twice, and a study may count only once.")
        names = [path.name.partition(".")[0] for path in paths]
        names = [
            path.parent.name if name in _RESULT_FILES or names.count(name) > 1 else name
            for name, path in zip(names, paths, strict=True)
        ]
        sources = dict(zip(names if len(set(names)) == len(names) else map(str, tables), paths, strict=True))
    else:
        sources = {}
    if len(sources) < 2:
        raise InputError(
            "A meta-analysis takes two studies or more: a list of files, or tables by name, as in "
            "{'a': table_a, 'b': table_b}."
        )
    return sources


def _replicates_joined(sites: pd.DataFrame) -> pd.DataFrame:
    """Replicate probes read the same samples, so their mean is taken to be no more precise than one."""
    repeated, figures = sites.index.duplicated(keep=False), ["effect", "se", "se_wald"]
    joined = sites[~sites.index.duplicated()].copy()
    if repeated.any():
        means = sites.loc[repeated, figures].groupby(level=0).mean()
        joined.loc[means.index, figures] = means
    return joined


def common_scale(studies: Studies) -> str | None:
    scales = {name: study.scale for name, study in studies.items() if study.scale}
    if len({scale.casefold() for scale in scales.values()}) > 1:
        told = "; ".join(f"{name} has {scale}" for name, scale in scales.items())
        raise InputError(
            f"The effects are on different scales ({told}). Run each study with the same scale=."
        )
    if scales and (unstated := [name for name in studies if name not in scales]):
        scale = next(iter(scales.values()))
        option = {text: key for key, text in SCALE_NAMES.items()}.get(scale, scale)
        raise InputError(
            f"No scale is stated for the effects of {listing(unstated)}, while those of {listing(scales)} "
            f"are on the scale {scale!r}. If they are on it too, pass scale={option!r} (--scale). "
            "Otherwise run the studies again on one scale."
        )
    return next(iter(scales.values()), None)


def in_one_direction(studies: Studies) -> tuple[Studies, str | None]:
    """All studies in the direction of the first that states its contrast, and that contrast."""
    contrasts = {name: study.contrast for name, study in studies.items() if study.contrast}
    first = next(iter(contrasts.values()), "")
    if turned := [name for name, text in contrasts.items() if _are_opposite(first, text)]:
        warn(
            f"The effects of {listing(turned)} were turned round, to give {first!r} as the first study does."
        )
    same = (plain_contrast(first), _reversed(first))
    if others := {text for text in contrasts.values() if plain_contrast(text) not in same}:
        warn(f"The studies tested {listing([first, *sorted(others)])}. Check that these mean the same.")
    for name in turned:
        sites = studies[name].sites
        studies = studies | {
            name: replace(studies[name], sites=sites.assign(effect=-sites["effect"]), contrast=first)
        }
    return studies, first or None


def plain_contrast(text: str) -> str:
    """METAL's files have underscores for spaces."""
    return " ".join(text.casefold().replace("_", " ").split())


def _reversed(contrast: str) -> str | None:
    sides = _COMPARISON.fullmatch(plain_contrast(contrast))
    return sides and f"{sides['control']} vs {sides['case']}{sides['place'] or ''}"


def _are_opposite(first: str, second: str) -> bool:
    """Also under other names, as `case vs control` and `normal vs tumor` are."""
    if plain_contrast(second) in (plain_contrast(first), _reversed(first)):
        return plain_contrast(second) != plain_contrast(first)
    places = set()
    for sides in filter(None, map(_COMPARISON.fullmatch, map(plain_contrast, (first, second)))):
        places.add(
            {sides["case"]: 0, sides["control"]: 1}.get(reference_level(sides.group("case", "control")) or "")
        )
    return places == {0, 1}


def named_alike(studies: Studies) -> Studies:
    """A sequenced site takes the id of the probe at its position, if there is one."""
    sequenced = [name for name, study in studies.items() if study.is_sequenced]
    if not sequenced:
        return studies
    builds = {studies[name].genome for name in sequenced} - {UNKNOWN}
    arrays = [name for name in studies if name not in sequenced]
    placed = [name for name in arrays if not builds or studies[name].genome in (*builds, UNKNOWN)]
    if len(builds) > 1 or (arrays and not placed):
        told = "; ".join(f"{name} is on {study.genome}" for name, study in studies.items())
        raise InputError(f"Sequenced sites are joined by position, which needs one genome build ({told}).")
    chromosomes = dict[str, int]()
    keys = {name: _position_keys(studies[name].sites, chromosomes) for name in [*placed, *sequenced]}
    ids = pd.concat([pd.Series(studies[name].sites.index, own) for name, own in keys.items()])
    ids = ids[~ids.index.duplicated()]
    for name in sequenced:
        sites = studies[name].sites
        renamed = sites.set_axis(sites.index.where(keys[name] < 0, ids.loc[keys[name]].to_numpy()))
        studies = studies | {name: replace(studies[name], sites=_replicates_joined(renamed))}
    return studies


def _position_keys(sites: pd.DataFrame, chromosomes: dict[str, int]) -> NDArray[np.int64]:
    """Negative for a site without a position. New chromosomes are added to `chromosomes`."""
    names = sites["chrom"].cat.categories.astype(str).str.removeprefix("chr")
    codes = np.array([*(chromosomes.setdefault(name, len(chromosomes)) for name in names), -1])
    codes = np.where(sites["pos"].isna(), -1, codes[sites["chrom"].array.codes])
    return position_keys(codes, sites["pos"].to_numpy(np.int64, na_value=0))


def shared_annotation(aligned: Studies) -> pd.DataFrame:
    """`chrom`, `pos`, `gene` and `flag` from the first study that has them. Positions keep to one build."""
    build = next((study.genome for study in aligned.values() if study.genome != UNKNOWN), UNKNOWN)
    columns = {}
    for column in ("chrom", "pos", "gene", "flag"):
        first, *others = (
            study.sites[column].astype(object)
            for study in aligned.values()
            if column != "pos" or study.genome in (build, UNKNOWN)
        )
        for other in others:
            first = first.where(first.notna(), other)
        columns[column] = first.astype("Int64" if column == "pos" else "category")
    return pd.DataFrame(columns)
