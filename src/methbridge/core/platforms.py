"""Illumina's methylation arrays and the genome builds, under the names that methbridge uses."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from methbridge.core.errors import InputError
from methbridge.core.names import fold

UNKNOWN = "unknown"


class Platform(NamedTuple):
    beads: range
    probes: range
    aliases: tuple[str, ...]


PLATFORMS = {
    "27k": Platform(range(55_200, 55_401), range(27_000, 28_000), ("hm27", "gpl8490")),
    "450k": Platform(range(622_000, 623_001), range(480_000, 490_000), ("hm450", "gpl13534", "gpl16304")),
    "epic": Platform(
        range(1_032_000, 1_053_001), range(860_000, 870_000), ("epicv1", "850k", "gpl21145", "gpl23976")
    ),
    "epicv2": Platform(range(1_100_000, 1_108_001), range(930_000, 940_000), ("935k", "gpl33022")),
    "msa": Platform(range(384_400, 384_601), range(280_000, 290_000), ()),
}
_BUILDS = {
    "hg18": r"hg18|ncbi[ _]?36|^36(\.\d)?$",
    "hg19": r"hg19|grch37|^37(\.\d)?$",
    "hg38": r"hg38|grch38|^38(\.\d)?$",
    "mm10": r"mm10|grcm38",
    "mm39": r"mm39|grcm39",
    "t2t": r"chm13|t2t",
}


def platform_named(name: object) -> str:
    """Also knows GEO's accessions and Bioconductor's array names."""
    key = fold(name).removeprefix("illuminahumanmethylation")
    return next(
        (known for known, platform in PLATFORMS.items() if key in (known, *platform.aliases)), UNKNOWN
    )


def platform_of_beads(n_beads: int) -> str:
    return next((name for name, platform in PLATFORMS.items() if n_beads in platform.beads), UNKNOWN)


def platform_of_probes(n_probes: int) -> str:
    return next((name for name, platform in PLATFORMS.items() if n_probes in platform.probes), UNKNOWN)


def genome_named(text: object) -> str:
    """The one build that a text mentions."""
    found = [build for build, pattern in _BUILDS.items() if re.search(pattern, str(text), re.IGNORECASE)]
    return found[0] if len(found) == 1 else UNKNOWN


def known_genome(name: str | None) -> str:
    """A build that the user names. An unknown one, such as a zebrafish's, stays as typed."""
    return UNKNOWN if name is None else name if (build := genome_named(name)) == UNKNOWN else build


def agreed(kind: str, claims: dict[str, str]) -> str:
    """The platform or build that all sources who know one agree on. `claims` is by source."""
    known = {source: claim for source, claim in claims.items() if claim != UNKNOWN}
    if len(set(known.values())) > 1:
        said = "; ".join(f"{claim} by {source}" for source, claim in known.items())
        raise InputError(f"The {kind} is in dispute: {said}.")
    return next(iter(known.values()), UNKNOWN)


@dataclass(frozen=True, eq=False)
class Annotation:
    """What is known of sites, by id, and of an array's control probes (`address`, `type`, `name`)."""

    sites: pd.DataFrame
    controls: pd.DataFrame | None = None
    platform: str = UNKNOWN
    genome: str = UNKNOWN
    source: str = "the annotation"
