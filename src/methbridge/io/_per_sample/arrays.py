"""IDAT files as a cohort, one sample at a time, so that memory holds little but the result."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import DownloadError, InputError, count, listing, warn
from methbridge._runtime.memory import require_memory
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.contract import record_step
from methbridge.cohort.genome import UNKNOWN, agreed
from methbridge.cohort.quality import PREFIX, SampleFinding
from methbridge.cohort.state import State, set_state
from methbridge.illumina.noob import Noob
from methbridge.illumina.platforms import Annotation, platform_of_beads
from methbridge.illumina.signals import (
    MOST_UNDETECTED,
    OUT_OF_BAND,
    POOBAH,
    RAW,
    Probes,
    Scan,
    raw_arrays,
    undetected_shares,
)
from methbridge.io._per_sample.idat import count_beads, read_idat
from methbridge.io._samples.files import SampleFiles
from methbridge.io._sites.annotation import downloaded, read_annotation
from methbridge.io.files import plain_name
from methbridge.matrix.assembly import assemble, stack_samples
from methbridge.matrix.disk import stays_on_disk
from methbridge.r.client import run_r
from methbridge.r.cohorts import cohort_from

_CHANNEL = re.compile(r"(.+?)[_.-]?(grn|red)\.idat", re.IGNORECASE)
# A manifest of the right array finds nearly all of its addresses, and one of another a minority.
_LEAST_FOUND = 0.9
# R holds both channels, with their spreads and bead counts, and then the probes' signals.
_R_COPIES = 12


def pair_channels(files: list[Path]) -> list[SampleFiles]:
    """Each sample's green and red file."""
    channels: dict[tuple[Path, str], dict[str, list[Path]]] = defaultdict(lambda: {"grn": [], "red": []})
    for path in files:
        if not (match := _CHANNEL.fullmatch(plain_name(path))):
            raise InputError(f"{path} ends neither in _Grn.idat nor in _Red.idat, so its colour is unknown.")
        channels[path.parent, match[1]][match[2].lower()].append(path)
    # The GDC gives each colour a folder of its own.
    folders_of = defaultdict(list)
    for folder, name in channels:
        folders_of[name].append(folder)
    for name, folders in folders_of.items():
        parts = [channels[folder, name] for folder in folders]
        if len(parts) == 2 and all(bool(parts[0][colour]) != bool(parts[1][colour]) for colour in parts[0]):
            other = channels.pop((folders[1], name))
            channels[folders[0], name] = {
                colour: paths or other[colour] for colour, paths in parts[0].items()
            }
    samples = []
    for (_, name), paths in channels.items():
        # Of an unpacked file and its archive, the unpacked one comes first.
        samples.append(SampleFiles(name, tuple(min(each) for each in paths.values() if each)))
    return samples


def read_arrays(
    samples: list[SampleFiles],
    annotations: list[Annotation],
    *,
    platform: str,
    genome: str,
    engine: str,
    noob: bool,
    options: dict[str, Any],
    on_disk: bool | None,
) -> dict[str, AnnData]:
    """A cohort for each kind of array. The native engine can apply noob as it reads, which saves memory."""
    by_array = defaultdict(list)
    for sample, n_beads in zip(samples, parallel_map(_count_beads, samples), strict=True):
        found = platform_of_beads(n_beads)
        agreed(
            "platform",
            {"platform=": platform, f"the {n_beads:,} bead types of {sample.paths[0].name}": found},
        )
        by_array[platform if found == UNKNOWN else found].append(sample)
    cohorts = {}
    for array, members in by_array.items():
        use_packages = engine == "r.minfi" and not annotations
        manifest = None if use_packages else _manifest(array, members[0].paths[0], annotations, genome)
        if manifest is not None and engine == "native":
            probes = Probes(manifest)
            stored = stays_on_disk((len(samples), len(probes.sites)), on_disk)
            cohort = _read_natively(members, probes, noob=noob, on_disk=stored)
        else:
            require_memory(engine, (len(members), count_beads(members[0].paths[0])), _R_COPIES)
            cohort = _read_in_r(members, manifest, engine, options)
        if len(poor := cohort.obs_names[undetected_shares(cohort) > MOST_UNDETECTED]):
            warn(SampleFinding(f"Over a tenth of the probes of {listing(poor)} are undetected."))
        cohorts[array] = cohort
    return cohorts


def _count_beads(sample: SampleFiles) -> int:
    n_beads = count_beads(sample.paths[0])
    if len(sample.paths) == 1:
        unknown = f", and has {n_beads:,} bead types, as no methylation array does" * (
            platform_of_beads(n_beads) == UNKNOWN
        )
        raise InputError(f"{sample.paths[0]} lacks the file of the other colour beside it{unknown}.")
    return n_beads


def _manifest(array: str, example: Path, annotations: list[Annotation], genome: str) -> Annotation:
    """The annotation whose addresses the file has, with controls from another if it has none."""
    addresses = np.sort(read_idat(example).addresses)
    if (addresses[1:] == addresses[:-1]).any():
        raise InputError(f"{example} is damaged: it lists a bead address twice.")

    def found(listed: pd.Series) -> float:
        wanted = np.sort(listed.dropna().to_numpy(np.int64))
        nearest = np.append(addresses, -1)[np.searchsorted(addresses, wanted)]
        return np.count_nonzero(nearest == wanted) / max(len(wanted), 1)

    manifests = [each for each in annotations if "address_a" in each.sites]
    if not manifests:
        if array == UNKNOWN:
            raise InputError(
                f"{example} has {len(addresses):,} bead types, as no known methylation array does. If it is "
                "from one, pass its manifest as annotation= (--annotation)."
            )
        manifests = [read_annotation(array, genome=None if genome == UNKNOWN else genome)]
    shares = {each: found(each.sites["address_a"]) for each in manifests}
    manifest = max(manifests, key=lambda each: (each.platform == array, shares[each]))
    said = f"the {len(addresses):,} bead types of {example.name}"
    array = agreed("platform", {manifest.source: manifest.platform, said: array})
    if (share := shares[manifest]) < _LEAST_FOUND:
        raise InputError(
            f"{manifest.source} is for another array than {example.name} ({array}), which has only "
            f"{share:.0%} of its addresses."
        )
    tables = [each.controls for each in (manifest, *annotations) if each.controls is not None]
    controls = max(tables, key=lambda table: round(found(table["address"]), 1) * len(table), default=None)
    if controls is None and manifest.source == downloaded(array) and array in ("450k", "epic"):
        controls = _borrowed_controls(manifest)
    return replace(manifest, controls=controls, platform=array)


def _borrowed_controls(manifest: Annotation) -> pd.DataFrame | None:
    """Where a download does not say what each control is, EPICv2's does, and most are the same."""
    try:
        controls = read_annotation("epicv2").controls
    except DownloadError:
        return None
    probes = pd.concat([manifest.sites[name] for name in ("address_a", "address_b")]).dropna()
    return None if controls is None else controls[~controls["address"].isin(probes)].reset_index(drop=True)


def _read_natively(samples: list[SampleFiles], probes: Probes, *, noob: bool, on_disk: bool) -> AnnData:
    correct = Noob(probes) if noob else None
    samples = [replace(each, paths=tuple(path.absolute() for path in each.paths)) for each in samples]

    def read(sample: SampleFiles) -> dict[str, Any]:
        green, red = map(read_idat, sample.paths)
        if np.array_equal(green.means, red.means) and np.ptp(green.means):
            raise InputError(f"{sample.paths[0]} and {sample.paths[1].name} hold the same intensities.")
        signals = probes.signals(
            green.addresses, green.means, _in_order_of(green.addresses, red.addresses, red.means)
        )
        arrays = {"lost": np.count_nonzero(np.isnan(signals.meth + signals.unmeth))}
        beads = probes.fewest_beads(green.addresses, green.beads)
        if correct is not None:
            scan = Scan(probes, signals)
            return arrays | correct(scan, sample.name) | scan.measures(beads) | {"beads": beads}
        return arrays | raw_arrays(probes, signals, beads)

    arrays = assemble(
        lambda rows: stack_samples(map(read, samples[rows]), len(samples[rows])),
        (len(samples), len(probes.sites)),
        ["X", "meth", "unmeth", "detection_p", POOBAH, "beads", *([] if noob else OUT_OF_BAND)],
        by="samples",
        on_disk=on_disk,
        doing="Reading IDATs",
        costly=True,
    )
    names = pd.Index([sample.name for sample in samples])
    lost = {name: int(number) for name, number in zip(names, arrays.pop("lost"), strict=True) if number}
    if lost:
        losses = listing(f"{name}: {number:,}" for name, number in lost.items())
        warn(
            f"The files of {count(len(lost), 'sample')} lack probes of the manifest, now missing ({losses})."
        )
    adata = probes.cohort(names, arrays, "noob" if noob else RAW)
    if noob:
        set_state(adata, State(normalization={"noob": "noob"}))
        record_step(adata, "normalize", method="noob")
    return adata


def _in_order_of(wanted: NDArray[Any], addresses: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    if np.array_equal(wanted, addresses):
        return values
    return np.append(values, np.nan)[pd.Index(addresses).get_indexer(wanted)]


def _read_in_r(
    samples: list[SampleFiles], manifest: Annotation | None, engine: str, options: dict[str, Any]
) -> AnnData:
    names = pd.Index([sample.name for sample in samples])
    green, red = ([str(sample.paths[colour].absolute()) for sample in samples] for colour in (0, 1))
    if engine == "r.minfi":
        adata = cohort_from(run_r("minfi/read_idats", green, red, options), manifest)
        adata.obs = adata.obs.filter(regex=f"^{PREFIX}").set_axis(names)
        return adata
    assert manifest is not None
    probes = Probes(manifest)
    if not probes.controls_of("NEGATIVE").any():
        raise InputError(f"ChAMP needs the negative controls, and {manifest.source} has none.")
    tables = run_r(
        "champ/import",
        green,
        red,
        probes.sites[["design", "channel", "address_a", "address_b"]],
        probes.controls,
        options,
    )
    arrays = {
        name: table.reindex(probes.sites.index).to_numpy(np.float32, copy=True).T
        for name, table in tables.items()
    }
    return probes.cohort(names, arrays, "champ.import")
