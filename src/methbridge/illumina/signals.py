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
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.quality import measures_quality
from methbridge.cohort.site_ids import snp_probes
from methbridge.cohort.sites import marked, on_chromosomes
from methbridge.illumina.controls import ControlMetrics
from methbridge.illumina.intensities import Distribution, as_levels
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
FEWEST_BEADS, _FEWEST_OUT_OF_BAND = 3, 100
# This many standard deviations above the background, float32 holds a p-value as zero.
_SURELY_DETECTED = 14.2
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
        return (meth / (meth + unmeth + offset if offset else meth + unmeth)).astype(np.float32, copy=False)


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
        is_whole = sites["address_a"].notna() & ((sites["design"] == "II") | one_is_whole)
        self.annotation = annotation
        self.sites = sites if is_whole.all() else sites[is_whole]
        self.controls = _NO_CONTROLS if annotation.controls is None else annotation.controls
        self.is_two = (self.sites["design"] == "II").to_numpy()
        self.is_red = (self.sites["channel"] == "Red").to_numpy() & ~self.is_two
        self.is_green = ~self.is_two & ~self.is_red
        self.is_snp = np.zeros(len(self.sites), bool)
        self.is_snp[snp_probes(self.sites.index)] = True
        self.type_one = np.flatnonzero(~self.is_two)
        # Like minfi, noob leaves SNP probes out of the background, and pOOBAH also the cross-reactive ones.
        is_snp = self.is_snp[self.type_one]
        flags = with_published_flags(self.sites.iloc[self.type_one]) if len(self.type_one) else sites[:0]
        self.out_of_band_snps = np.flatnonzero(np.tile(is_snp, 2))
        self.may_cross_react = np.flatnonzero(np.tile(marked(flags, "cross_reactive") & ~is_snp, 2))
        self.is_negative = self.controls_of("NEGATIVE")
        self.control_metrics = ControlMetrics(self.controls)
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
        """Where each field of `Signals` lies in green followed by red, or just past them.

        Most files share the answer.
        """
        last = self._last
        if last is not None and np.array_equal(last[0], addresses):
            return last[1]
        lookup = pd.Index(addresses.astype(np.int64)).get_indexer
        a, controls = lookup(self._a), lookup(self.controls["address"])
        b = a.copy()
        b[~self.is_two] = lookup(self._b[~self.is_two])
        absent = (a < 0) | (b < 0)

        def at(rows: NDArray[np.intp], red: Any, skip: NDArray[np.bool_]) -> NDArray[np.intp]:
            return np.where(skip, 2 * len(addresses), rows + red * len(addresses))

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
        # As bytes, the counts stay in the cache while they are gathered.
        both, (meth, unmeth, *_) = np.concatenate([counts, counts, counts[:1]]), self.places(addresses)
        fewest = np.minimum(both.take(meth), both.take(unmeth)).astype(np.float32)
        fewest[meth == 2 * len(addresses)] = np.nan
        return fewest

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


class Scan:
    """One sample's signals as `levels` of intensity.

    A table has a row for each level and a column for each colour, green and then red. `cells` has the place
    in such a table of each methylated and then each unmethylated signal.
    """

    def __init__(self, probes: Probes, signals: Signals) -> None:
        self.probes, self.signals = probes, signals
        ones, negative = probes.type_one, probes.is_negative
        parts = [
            (signals.meth, probes.is_red),
            (signals.unmeth, ~probes.is_green),
            (signals.meth_oob[ones], out_is_red := probes.is_green[ones]),
            (signals.unmeth_oob[ones], out_is_red),
            (signals.controls_green[negative], np.zeros(negative.sum(), bool)),
            (signals.controls_red[negative], np.ones(negative.sum(), bool)),
        ]
        values, is_red = map(np.concatenate, zip(*parts, strict=True))
        self.levels, cells = as_levels(values)
        cells <<= 1
        cells += is_red
        n_signals = 2 * len(signals.meth)
        self.cells, self._outside, self._negative = np.split(cells, [n_signals, n_signals + 2 * len(ones)])
        self._meth, self._unmeth = map(self._counts, np.split(self.cells, 2))
        self._background = self._counts(self._outside) - self._counts(self._outside[probes.out_of_band_snps])

    def _counts(self, cells: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.bincount(cells, minlength=2 * len(self.levels)).reshape(-1, 2)

    def _by_colour(self, counts: NDArray[np.intp]) -> list[Distribution]:
        return [Distribution.of_levels(self.levels, each) for each in counts.T]

    def look_up(self, table: NDArray[Any]) -> list[Values]:
        """What a table has for the methylated signals, and for the unmethylated ones."""
        return np.split(table.astype(np.float32).take(self.cells), 2)

    def in_band(self) -> list[Distribution]:
        """Each colour's signals, without those of the SNP probes."""
        snps = self.cells.reshape(2, -1)[:, np.flatnonzero(self.probes.is_snp)]
        return self._by_colour(self._meth + self._unmeth - self._counts(snps.ravel()))

    def out_of_band(self) -> list[Distribution]:
        """What each colour reads at the type I probes of the other."""
        return self._by_colour(self._background)

    def detection_p(self) -> Values:
        """minfi's `detectionP`. Without negative controls the out-of-band signals are the background."""
        backgrounds = self._by_colour(self._counts(self._negative))
        if not len(backgrounds[0].values):
            backgrounds = self.out_of_band()
        green, red = np.array([each.median_and_mad() for each in backgrounds])
        centre, spread = np.array([2 * green, 2 * red, green + red]).T
        highest = np.float32(np.nan_to_num(centre + _SURELY_DETECTED * spread, nan=np.inf).max() + 1)
        totals, cells = as_levels(np.minimum(self.signals.meth + self.signals.unmeth, np.ceil(highest)))
        with np.errstate(invalid="ignore", divide="ignore"):
            z = (centre[:, None] - totals) / spread[:, None]
        table, near = np.zeros(z.shape, np.float32), ~(z < -_SURELY_DETECTED)
        table[near] = ndtr(z[near])
        cells += (self.probes.is_red + np.int32(2) * self.probes.is_two) * np.int32(len(totals))
        return table.take(cells)

    def poobah_p(self) -> Values:
        """pOOBAH (Zhou et al. 2018): the share of out-of-band signals above a probe's best signal.

        As in sesame, a type I probe counts with both channels, since a variant can switch its colour.
        """
        counts = (self._background - self._counts(self._outside[self.probes.may_cross_react]))[:-1].T
        if min(map(np.sum, counts)) < _FEWEST_OUT_OF_BAND:
            return np.full(len(self.signals.meth), np.nan, np.float32)
        table = np.full((len(self.levels), 2), np.nan, np.float32)
        for colour, negative in enumerate(self._counts(self._negative)[:-1].T):
            below = np.cumsum(counts[colour] + negative)
            table[:-1, colour] = 1 - below / below[-1]
        p_values, ones = np.minimum(*self.look_up(table)), self.probes.type_one
        p_values[ones] = np.minimum(p_values[ones], table.take(self._outside).reshape(2, -1).min(axis=0))
        return p_values

    def measures(self, beads: Values | None = None) -> dict[str, Any]:
        """The two layers of detection p-values, and the sample's figures for `obs`."""
        medians = [
            Distribution.of_levels(self.levels, np.add(*each.T)).median()
            for each in (self._meth, self._unmeth)
        ]
        return {
            "detection_p": self.detection_p(),
            POOBAH: self.poobah_p(),
            "qc_median_meth": medians[0],
            "qc_median_unmeth": medians[1],
            "qc_intensity": np.log2(np.maximum(medians, 1)).mean(),
            "qc_few_beads": np.nan if beads is None else np.count_nonzero(beads < FEWEST_BEADS) / len(beads),
            **self.probes.control_metrics(self.signals.controls_green, self.signals.controls_red),
        }


def measure_table(arrays: dict[str, Any], samples: pd.Index) -> pd.DataFrame:
    """Of `measures` for several samples, the figures that the array has the controls for."""
    figures = {name: values for name, values in arrays.items() if measures_quality(name)}
    return pd.DataFrame(figures, samples).dropna(axis=1, how="all")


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
        **Scan(probes, signals).measures(beads),
    }
