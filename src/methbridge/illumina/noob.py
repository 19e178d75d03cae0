"""Noob (Triche et al. 2013) with the single-sample dye correction of Fortin et al. 2017, as in minfi."""

from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from methbridge._runtime.errors import InputError, warn
from methbridge.illumina.signals import Probes, Signals, Values, beta, median_and_mad

_GREEN_CONTROLS = ("NORM_C", "NORM_G", "NORMALIZATION-GREEN")
_RED_CONTROLS = ("NORM_A", "NORM_T", "NORMALIZATION-RED")


class _Channel(NamedTuple):
    """An intensity is normal background plus an exponential signal."""

    background: float
    spread: float
    signal: float

    def expected_signal(self, intensities: Values) -> Values:
        z = (intensities - np.float32(self.background + self.spread**2 / self.signal)) / np.float32(
            self.spread
        )
        # Far above the background the correction is a plain subtraction.
        near = np.flatnonzero(z < 6)
        low = z[near].astype(np.float64)
        z[near] = low + np.sqrt(2 / np.pi) / erfcx(-low / np.sqrt(2))
        return z * np.float32(self.spread)


class Noob:
    """Corrects one sample at a time, for the probes of one array."""

    def __init__(self, probes: Probes, offset: float = 15) -> None:
        self._probes, self._offset = probes, np.float32(offset)
        # Places in the methylated signals followed by the unmethylated ones.
        is_red = np.concatenate([probes.is_red, ~probes.is_green])
        self._channels = np.flatnonzero(~is_red), np.flatnonzero(is_red)
        is_snp = np.tile(probes.is_snp, 2)
        self._fitted = [~is_snp[places] for places in self._channels]
        self._controls = probes.controls_of(*_GREEN_CONTROLS), probes.controls_of(*_RED_CONTROLS)
        self._has_controls = all(chosen.any() for chosen in self._controls)
        # Only type II probes are read in both colours, so only their betas feel the dyes.
        if not self._has_controls and probes.is_two.any():
            warn(
                "The annotation names no normalisation controls, so noob balances the dyes on the type I "
                "probes and can differ from minfi by 0.05. Illumina's manifest has the controls."
            )

    def __call__(self, signals: Signals, sample: str) -> dict[str, Values]:
        both = np.concatenate([signals.meth, signals.unmeth])
        both[both <= 0] = 1
        levels = []
        for red, controls in enumerate((signals.controls_green, signals.controls_red)):
            in_band = both[self._channels[red]]
            background, spread = _huber(self._probes.out_of_band(signals, red=bool(red)))
            if not spread > 0:
                # One blank array must not cost the others. Without betas it fails the quality checks.
                return {
                    "X": np.full_like(signals.meth, np.nan),
                    "meth": signals.meth,
                    "unmeth": signals.unmeth,
                }
            signal = max(_huber(in_band[self._fitted[red]])[0] - background, 10)
            channel = _Channel(background, spread, signal)
            both[self._channels[red]] = channel.expected_signal(in_band) + self._offset
            if self._has_controls:
                reference = channel.expected_signal(controls[self._controls[red]]) + self._offset
            else:
                reference = np.add(*np.split(both, 2))[self._probes.is_red if red else self._probes.is_green]
            if np.isnan(reference).all():
                raise InputError(f"{sample!r} has none of the annotation's normalisation controls.")
            levels.append(np.nanmean(reference))
        both[self._channels[1]] *= levels[0] / levels[1]
        meth, unmeth = np.split(both, 2)
        return {"X": beta(meth, unmeth), "meth": meth, "unmeth": unmeth}


def _huber(values: Values) -> tuple[float, float]:
    """Huber's estimate of location, and the MAD that it is scaled by."""
    values = values[~np.isnan(values)]
    centre, spread = map(float, median_and_mad(values))
    while spread > 0:
        moved = float(np.clip(values, centre - 1.5 * spread, centre + 1.5 * spread).mean(dtype=np.float64))
        if abs(moved - centre) < 1e-6 * spread + 1e-7 * abs(centre):
            break
        centre = moved
    return centre, spread
