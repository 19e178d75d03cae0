"""The arrays' manifests, downloaded once from a pinned commit of pylluminator-data (MIT licence)."""

import hashlib
import os
from pathlib import Path

from methbridge._runtime.errors import DownloadError, InputError
from methbridge._runtime.settings import settings
from methbridge.cohort.genome import UNKNOWN
from methbridge.io._download import download

_URL = "https://github.com/eliopato/pylluminator-data/raw/ec1ac8366f732b6bf583f7d6731a9e35ed7d930b"
_FOLDERS = {"27k": "HM27", "450k": "HM450", "epic": "EPIC", "epicv2": "EPICv2", "msa": "MSA"}
# Each file's git blob hash, as the commit's tree has it.
_HASHES = {
    ("27k", "hg19"): "37b64aea5aa1e314ad2bb6781b51e5b4ec7270dc",
    ("27k", "hg38"): "d222f966a37adbdbbebec6c55e08f37efe367449",
    ("450k", "hg19"): "0f73381dd901bb231533abb2c6c6cac4d81fbbab",
    ("450k", "hg38"): "0adcfd588c4aafc9fde1f15826058da83e9da956",
    ("epic", "hg19"): "a007608a0907b022ea0a495bece0baf6c395bda4",
    ("epic", "hg38"): "0354604fd4bde902388bcfabec025d070cb99948",
    ("epicv2", "hg19"): "816b9c6678cf7ef4747527b25bb9c4bda419ecc2",
    ("epicv2", "hg38"): "30906d9f75ae53e5196b46d9190fe434600b561a",
    # The commit has a file for MSA on hg19 too, but its generator has no source of such positions.
    ("msa", "hg38"): "3beae78d8bfc92d128a39afa521230b77b3f5ee4",
}


def cached_manifest(platform: str, genome: str) -> tuple[Path, str]:
    """The manifest's file and its build: `genome`, or else the one that Illumina and Bioconductor use."""
    if genome == UNKNOWN:
        genome = "hg38" if platform in ("epicv2", "msa") else "hg19"
    if (platform, genome) not in _HASHES:
        builds = " and ".join(build for array, build in _HASHES if array == platform)
        raise InputError(f"The {platform} manifest is to be had for {builds}, not for {genome}.")
    path = settings.cache / f"{platform}_{genome}.csv.zip"
    if not _is_whole(path, _HASHES[platform, genome]):
        base = os.environ.get("METHBRIDGE_MANIFEST_URL", _URL)
        url = f"{base}/annotations/{genome}/{_FOLDERS[platform]}/probe_infos.csv.zip"
        try:
            download(url, path)
            if not _is_whole(path, _HASHES[platform, genome]):
                path.unlink()
                raise DownloadError(f"What came from {url} is not the expected file.")
        except DownloadError as error:
            raise DownloadError(
                f"{error} Save that file as {path}, or pass a {platform} manifest as annotation= "
                "(--annotation)."
            ) from None
    return path, genome


def _is_whole(path: Path, expected: str) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == expected
