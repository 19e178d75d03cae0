"""Genome builds, under the names that methbridge uses."""

import re

from methbridge._runtime.errors import InputError

UNKNOWN = "unknown"
_BUILDS = {
    "hg18": r"hg18|ncbi[ _]?36|^36(\.\d)?$",
    "hg19": r"hg19|grch37|^37(\.\d)?$",
    "hg38": r"hg38|grch38|^38(\.\d)?$",
    "mm10": r"mm10|grcm38",
    "mm39": r"mm39|grcm39",
    "t2t": r"chm13|t2t",
}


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
