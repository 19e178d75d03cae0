"""An array's raw intensities: by bead address as IDATs hold them, and by probe as a cohort does.

A type I probe has an unmethylated bead A and a methylated bead B, both read in its own channel. The other
channel is its out-of-band signal. A type II probe has one bead, green if methylated and red if not.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.special import ndtr

from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import KEY, metadata, new_cohort
from methbridge.cohort.genotypes import snp_probes
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.quality import measures_quality
from methbridge.cohort.sites import marked, on_chromosomes
from methbridge.illumina.controls import ControlMetrics, median
from methbridge.illumina.platforms import Annotation
from methbridge.matrix.blocks import MatrixView

Values = NDArray[np.float32]
OUT_OF_BAND = ("meth_oob", "unmeth_oob")
CONTROLS = ("controls_green", "controls_red")
RAW = "raw"
# ChAMP's limits: the largest p-value of a detected probe, and the share of others that fails a sample.
DETECTED, MOST_UNDETECTED = 0.01, 0.1
# The layer of pOOBAH's p-values, and sesame's limit for them.
POOBAH, POOBAH_DETECTED = "poobah_p", 0.05
FEWEST_BEADS, _FEWEST_OUT_OF_BAND, _BRIGHTEST = 3, 100, 65535
_NO_CONTROLS = pd.DataFrame(
    {"address": np.empty(0, np.int64), "type": np.empty(0, str), "name": np.empty(0, str)}
)


class Signals(NamedTuple):
    """One sample. The fields are named as the cohort's layers, and its `obsm` for the controls."""

    meth: Values
    unmeth: Values
    meth_oob: Values
    unmeth_oob: Values
    controls_green: Values
    controls_red: Values


def beta(meth: NDArray[Any], unmeth: NDArray[Any], offset: float = 0) -> Values:
    with np.errstate(invalid="ignore", divide="ignore"):
        return (meth / (meth + unmeth + offset)).astype(np.float32, copy=False)


class Probes:
    """The probes of a manifest that have their addresses, and its controls."""

    def __init__(self, annotation: Annotation) -> None:
        sites = annotation.sites
        if not {"design", "address_a"} <= set(sites):
            raise InputError(
                f"Raw intensities need a manifest with bead addresses, and {annotation.source} has none."
            )
        sites = sites.reindex(columns=sites.columns.union(["address_b", "channel"], sort=False))
        one_is_whole = sites["address_b"].notna() & sites["channel"].isin(["Grn", "Red"])
        self.annotation = annotation
        self.sites = sites[sites["address_a"].notna() & ((sites["design"] == "II") | one_is_whole)]
        self.controls = _NO_CONTROLS if annotation.controls is None else annotation.controls
        self.is_two = (self.sites["design"] == "II").to_numpy()
        self.is_red = (self.sites["channel"] == "Red").to_numpy() & ~self.is_two
        self.is_green = ~self.is_two & ~self.is_red
        self.is_snp = np.zeros(len(self.sites), bool)
        self.is_snp[snp_probes(self.sites.index)] = True
        # What cross-reactive probes read out of band may be a signal.
        self._shows_background = ~self.is_snp & ~marked(with_published_flags(self.sites), "cross_reactive")
        self._control_metrics = ControlMetrics(self.controls)
        self._a = self.sites["address_a"].to_numpy(dtype=np.int64)
        self._b = np.where(
            self.is_two, self._a, self.sites["address_b"].to_numpy(dtype=np.int64, na_value=-1)
        )
        self._last: tuple[NDArray[Any], list[NDArray[np.intp]]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A task needs only the arrays, and the table of sites is most of what would be sent to it."""
        return {**vars(self), "annotation": None, "sites": None}

    @property
    def addresses(self) -> NDArray[np.int64]:
        return np.unique(np.concatenate([self._a, self._b, self.controls["address"]]))

    def controls_of(self, *types: str) -> NDArray[np.bool_]:
        return self.controls["type"].astype(str).str.upper().isin(types).to_numpy()

    def places(self, addresses: NDArray[Any]) -> list[NDArray[np.intp]]:
        """Where each field of `Signals` lies in green followed by red, or -1. Most files share the answer."""
        last = self._last
        if last is not None and np.array_equal(last[0], addresses):
            return last[1]
        lookup = pd.Index(addresses.astype(np.int64)).get_indexer
        a, b, controls = lookup(self._a), lookup(self._b), lookup(self.controls["address"])
        absent = (a < 0) | (b < 0)

        def at(rows: NDArray[np.intp], red: Any, skip: NDArray[np.bool_]) -> NDArray[np.intp]:
            return np.where(skip, -1, rows + red * len(addresses))

        places = [
            at(b, self.is_red, absent),
            at(a, ~self.is_green, absent),
            at(b, self.is_green, absent | self.is_two),
            at(a, self.is_green, absent | self.is_two),
            at(controls, False, controls < 0),
            at(controls, True, controls < 0),
        ]
        self._last = addresses, places
        return places

    def signals(self, addresses: NDArray[Any], green: NDArray[Any], red: NDArray[Any]) -> Signals:
        both = np.concatenate([green, red, [np.nan]], dtype=np.float32)
        return Signals(*(both.take(place) for place in self.places(addresses)))

    def fewest_beads(self, addresses: NDArray[Any], counts: NDArray[Any]) -> Values:
        both = np.concatenate([counts, counts, [np.nan]], dtype=np.float32)
        return np.minimum(*map(both.take, self.places(addresses)[:2]))

    def out_of_band(self, signals: Signals, *, red: bool) -> Values:
        """What one channel reads at the type I probes of the other. Like minfi, it leaves SNP probes out."""
        others = (self.is_green if red else self.is_red) & ~self.is_snp
        return np.concatenate([signals.meth_oob[others], signals.unmeth_oob[others]])

    def detection_p(self, signals: Signals) -> Values:
        """minfi's `detectionP`. Without negative controls the out-of-band signals are the background."""
        negative = self.controls_of("NEGATIVE")
        backgrounds = signals.controls_green[negative], signals.controls_red[negative]
        if np.isnan(backgrounds[0]).all():
            backgrounds = self.out_of_band(signals, red=False), self.out_of_band(signals, red=True)
        green, red = (median_and_mad(values) for values in backgrounds)
        centre, spread = np.array([2 * green, 2 * red, green + red]).T[:, self.is_red + 2 * self.is_two]
        with np.errstate(invalid="ignore", divide="ignore"):
            z = (centre - signals.meth - signals.unmeth) / spread
        # Most probes lie so far out that float32 holds their p-value as zero.
        p_values, near = np.zeros(len(z), dtype=np.float32), ~(z < -14.2)
        p_values[near] = ndtr(z[near])
        return p_values

    def poobah_p(self, signals: Signals) -> Values:
        """pOOBAH (Zhou et al. 2018): the share of out-of-band signals above a probe's better allele."""
        negative, tails = self.controls_of("NEGATIVE"), []
        for others, controls in (
            (self.is_red, signals.controls_green),
            (self.is_green, signals.controls_red),
        ):
            at = np.flatnonzero(others & self._shows_background)
            background = np.concatenate([signals.meth_oob[at], signals.unmeth_oob[at]])
            if np.count_nonzero(~np.isnan(background)) < _FEWEST_OUT_OF_BAND:
                return np.full(len(signals.meth), np.nan, np.float32)
            # Scanners report whole numbers, so a table of counts is the exact distribution.
            counts = np.bincount(_levels(np.append(background, controls[negative])), minlength=_BRIGHTEST + 2)
            tails += [1 - np.cumsum(counts[:-1]) / counts[:-1].sum(), [np.nan]]
        table = np.concatenate(tails, dtype=np.float32)
        return np.minimum(
            table.take(_levels(signals.meth) + self.is_red * np.int32(_BRIGHTEST + 2)),
            table.take(_levels(signals.unmeth) + ~self.is_green * np.int32(_BRIGHTEST + 2)),
        )

    def measures(self, signals: Signals, beads: Values | None = None) -> dict[str, Any]:
        """One sample's two layers of detection p-values, and its figures for `obs`."""
        medians = median(signals.meth), median(signals.unmeth)
        return {
            "detection_p": self.detection_p(signals),
            POOBAH: self.poobah_p(signals),
            "qc_median_meth": medians[0],
            "qc_median_unmeth": medians[1],
            "qc_intensity": np.log2(np.maximum(medians, 1)).mean(),
            "qc_few_beads": np.nan if beads is None else np.mean(beads < FEWEST_BEADS),
            **self._control_metrics(signals.controls_green, signals.controls_red),
        }

    def cohort(self, samples: pd.Index, arrays: dict[str, Values], signals: str) -> AnnData:
        """`arrays` has `X`, layers, controls and `measures`. `signals` says how they were normalised."""
        adata = new_cohort(arrays["X"], measure_table(arrays, samples), self.sites.copy())
        for name, values in arrays.items():
            if name != "X" and not measures_quality(name):
                (adata.obsm if name in CONTROLS else adata.layers)[name] = values
        metadata(adata).update(
            platform=self.annotation.platform,
            genome=self.annotation.genome,
            signals=signals,
            array_sites=adata.n_vars,
            controls=self.controls.set_axis(self.controls.index.astype(str)),
        )
        return adata


def measure_table(arrays: dict[str, Any], samples: pd.Index) -> pd.DataFrame:
    """Of `measures` for several samples, the figures that the array has the controls for."""
    figures = {name: values for name, values in arrays.items() if measures_quality(name)}
    return pd.DataFrame(figures, samples).dropna(axis=1, how="all")


def _levels(intensities: Values) -> NDArray[np.int32]:
    """Whole numbers, with one past the brightest for NaN."""
    return np.fmin(intensities.clip(0, _BRIGHTEST), _BRIGHTEST + 1).astype(np.int32)


def median_and_mad(values: Values) -> NDArray[np.float64]:
    values = values[~np.isnan(values)]
    if not len(values):
        return np.full(2, np.nan)
    centre = np.median(values)
    return np.array([centre, 1.4826 * float(np.median(np.abs(values - centre)))], dtype=np.float64)


def undetected_shares(adata: AnnData) -> NDArray[np.float64]:
    """Each sample's share of probes that do not rise above the background. Y does not count."""
    p_values, counted = MatrixView.of(adata, "detection_p"), ~on_chromosomes(adata.var, "chrY", "Y")
    counts = p_values.map_blocks(
        lambda sites: ((p_values.read_sites(sites) > DETECTED) & counted[sites]).sum(axis=1, dtype=np.int32)
    )
    return np.sum(list(counts), axis=0) / max(counted.sum(), 1)


def raw_probes(adata: AnnData, method: str) -> Probes:
    """The probes of a cohort that still has its whole raw array, which `method` needs."""
    info = adata.uns.get(KEY, {})
    again = "Read the IDATs with normalize='raw', and normalise before filtering."
    if "array_sites" not in info:
        raise InputError(f"{method} needs raw intensities with their controls, which only IDATs have.")
    if info["signals"] != RAW or not {"meth", "unmeth", *OUT_OF_BAND} <= set(adata.layers):
        raise InputError(f"{method} needs raw intensities, and {info['signals']} has replaced them. {again}")
    if adata.n_vars != info["array_sites"]:
        raise InputError(
            f"{method} needs the whole array, and only {adata.n_vars:,} of its sites are left. {again}"
        )
    return Probes(Annotation(adata.var, info["controls"], info["platform"], info["genome"]))


def signal_reader(adata: AnnData) -> Callable[[slice], list[Signals]]:
    """The function that reads some samples of a raw cohort."""
    layers = [MatrixView.of(adata, name) for name in Signals._fields if name not in CONTROLS]
    controls = [np.asarray(adata.obsm[name]) for name in CONTROLS]

    def read(rows: slice) -> list[Signals]:
        arrays = [*(layer.read_samples(rows) for layer in layers), *(each[rows] for each in controls)]
        return [Signals(*sample) for sample in zip(*arrays, strict=True)]

    return read


def channels(adata: AnnData, probes: Probes) -> tuple[NDArray[np.int64], Values, Values]:
    """The addresses of a raw cohort, and its green and red intensities, samples by addresses."""
    addresses = probes.addresses
    both = np.full((adata.n_obs, 2 * len(addresses) + 1), np.nan, dtype=np.float32)
    for row, signals in zip(both, signal_reader(adata)(slice(None)), strict=True):
        for place, values in zip(probes.places(addresses), signals, strict=True):
            row[place] = values
    green, red = np.hsplit(both[:, :-1], 2)
    read = ~np.isnan(green).all(axis=0)
    return addresses[read], green[:, read], red[:, read]


def raw_arrays(probes: Probes, signals: Signals, beads: Values | None = None) -> dict[str, Any]:
    return {
        "X": beta(signals.meth, signals.unmeth),
        **signals._asdict(),
        **({} if beads is None else {"beads": beads}),
        **probes.measures(signals, beads),
    }
