"""From a sample's betas to the light of each bead."""

import re

import numpy as np
import pandas as pd

from methbridge.cohort.names import casefold
from methbridge.datasets._layout import CONTROL_NAMES, FIRST_FREE_ADDRESS
from methbridge.illumina.platforms import PLATFORMS, platform_of_probes
from methbridge.illumina.signals import Probes

# By a pattern for a control's name: its green and red light with converted DNA, and then with unconverted.
_LIGHT = {
    r"norm(green|[cg])\d*": (4000, 0, 4000, 0),
    r"norm(red|[at])\d*": (0, 4000, 0, 4000),
    r"biotin(high|med)|extension[cg]|hybhigh": (30_000, 0, 30_000, 0),
    r"dnp(high|med)|extension[at]": (0, 30_000, 0, 30_000),
    r"hybmedium|np[cg]|gtmismatch[1-3]pm": (12_000, 0, 12_000, 0),
    r"hyblow": (5000, 0, 5000, 0),
    r"np[at]|gtmismatch[4-6]pm|specificity\d": (0, 12_000, 0, 12_000),
    r"bsconversion(ic[1-3]|c\d)": (10_000, 0, 0, 0),
    r"bsconversion(iu[1-3]|u\d)": (0, 0, 10_000, 0),
    r"bsconversionic[4-6]": (0, 10_000, 0, 0),
    r"bsconversioniu[4-6]": (0, 0, 0, 10_000),
    r"bsconversionii\d": (0, 10_000, 10_000, 0),
}


class Scanner:
    """Type II probes get a narrower range, the red dye is brighter, and every bead has background."""

    def __init__(self, probes: Probes, rng: np.random.Generator) -> None:
        self._probes, self._rng, self._controls = probes, rng, _control_light(probes.controls)
        used = probes.addresses
        # A real chip has further beads, and their number tells the array.
        platform = PLATFORMS.get(platform_of_probes(len(probes.sites)))
        spare = np.arange(platform.beads.start - len(used) if platform else 0)
        self.addresses = np.append(used, 4 * FIRST_FREE_ADDRESS + spare)

    def scan(self, betas: np.ndarray, totals: np.ndarray, conversion: float) -> np.ndarray:
        """The green and the red intensity at each of `addresses`."""
        meth = totals * np.where(self._probes.is_two, 0.06 + 0.84 * betas, betas)
        controls = conversion * self._controls[:2] + (1 - conversion) * self._controls[2:]
        light, places = (
            np.zeros(2 * len(self.addresses) + 1, np.float32),
            self._probes.places(self.addresses),
        )
        for place, values in zip([*places[:2], *places[-2:]], [meth, totals - meth, *controls], strict=True):
            light[place] = values
        means = light[:-1].reshape(2, -1) * np.array([[1], [1.3]], np.float32)
        return (means + 200 + 50 * self._rng.standard_normal(means.shape, np.float32)).clip(1, 65535)


def _control_light(controls: pd.DataFrame) -> np.ndarray:
    """Where a manifest gives only the controls' types, they take the usual names of their type in turn."""
    usual, light = {casefold(kind): names for kind, names in CONTROL_NAMES.items()}, []
    turns = controls.groupby("type").cumcount()
    for kind, name, turn in zip(
        controls["type"].map(casefold), controls["name"].map(casefold), turns, strict=True
    ):
        if name == kind and kind in usual:
            name = casefold(usual[kind][turn % len(usual[kind])])
        light.append(
            next((each for pattern, each in _LIGHT.items() if re.fullmatch(pattern, name)), (0,) * 4)
        )
    return np.array(light, np.float32).T
