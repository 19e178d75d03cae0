"""What an array's control probes say of the lab work.

The ratios and their limits are those of Illumina's BeadArray Controls Reporter, as Heiss and Just (2018) use
them. The conversion rate is like wateRmelon's `bscon`.
"""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge.cohort.names import casefold

GREEN, RED = 0, 1
CONVERSION = "qc_conversion"
# Illumina adds this to the background wherever a control only has to stay dark.
_BACKGROUND_OFFSET = 3000
# Controls under this multiple of the negative ones have not worked, and tell no rate.
_LEAST_BRIGHTNESS = 3


class Ratio(NamedTuple):
    """The dimmest of the `bright` controls over the brightest of the `dark` ones, which should pass `limit`.

    `kind`, `bright` and `dark` are patterns for types and names, without case, spaces and punctuation. A
    `bright` of None stands for the background. Where a manifest has no names, the `n_bright` brightest
    controls of the kind are set against the two darkest, or against fewer if the scan lacks some.
    """

    label: str
    kind: str
    channel: int
    bright: str | None
    dark: str
    limit: float
    dark_channel: int | None = None
    n_bright: int = 0


# The 27k array has only one design, and does not number it.
_ONE, _TWO = "bisulfiteconversioni?", "bisulfiteconversionii"
RATIOS = {
    "qc_staining_green": Ratio("staining, green", "staining", GREEN, "biotinhigh", "biotinb.*", 5, None, 1),
    "qc_staining_red": Ratio("staining, red", "staining", RED, "dnphigh", "dnpb.*", 5, None, 1),
    "qc_extension_green": Ratio("extension, green", "extension", GREEN, ".*n[cg]", ".*n[at]", 5, None, 2),
    "qc_extension_red": Ratio("extension, red", "extension", RED, ".*n[at]", ".*n[cg]", 5, None, 2),
    "qc_hybridization_high": Ratio("hybridisation, high", "hybridization", GREEN, "hybhigh", "hybmedium", 1),
    "qc_hybridization_low": Ratio("hybridisation, low", "hybridization", GREEN, "hybmedium", "hyblow", 1),
    "qc_target_removal": Ratio("target removal", "targetremoval", GREEN, None, ".*", 1),
    "qc_bisulfite_1_green": Ratio("bisulfite I, green", _ONE, GREEN, ".*c[12]", ".*u[12]", 1),
    "qc_bisulfite_1_green_bkg": Ratio("bisulfite I, green background", _ONE, GREEN, None, ".*u[12]", 1),
    "qc_bisulfite_1_red": Ratio("bisulfite I, red", _ONE, RED, ".*nic[45]", ".*niu[45]", 1),
    "qc_bisulfite_1_red_bkg": Ratio("bisulfite I, red background", _ONE, RED, None, ".*niu[45]", 1),
    "qc_bisulfite_2": Ratio("bisulfite II", _TWO, RED, ".*", ".*", 1, GREEN),
    "qc_bisulfite_2_bkg": Ratio("bisulfite II, background", _TWO, GREEN, None, ".*", 1),
    "qc_specificity_1_green": Ratio(
        "specificity I, green", "specificityi", GREEN, ".*[1-3]pm", ".*[1-3]mm", 1
    ),
    "qc_specificity_1_red": Ratio("specificity I, red", "specificityi", RED, ".*[4-6]pm", ".*[4-6]mm", 1),
    "qc_specificity_2": Ratio("specificity II", "specificityii", RED, ".*", ".*", 1, GREEN),
    "qc_specificity_2_bkg": Ratio("specificity II, background", "specificityii", GREEN, None, ".*", 1),
    "qc_nonpolymorphic_green": Ratio(
        "non-polymorphic, green", "nonpoly.*", GREEN, "np[cg]", "np[at]", 5, None, 2
    ),
    "qc_nonpolymorphic_red": Ratio("non-polymorphic, red", "nonpoly.*", RED, "np[at]", "np[cg]", 5, None, 2),
    # Only restored FFPE DNA lights this control, so it has no limit.
    "qc_restoration": Ratio("restoration", "restoration", GREEN, ".*", "", 0),
}


class ControlMetrics:
    """Measures one sample at a time, for the controls of one array. What the array lacks is NaN."""

    def __init__(self, controls: pd.DataFrame) -> None:
        names_of = defaultdict(list)
        for place, (kind, name) in enumerate(zip(controls["type"], controls["name"], strict=True)):
            names_of[casefold(kind)].append((place, casefold(name)))

        def chosen(kind: str, name: str | None = ".*") -> NDArray[np.intp]:
            named = (pair for each in filter(re.compile(kind).fullmatch, names_of) for pair in names_of[each])
            return np.array(sorted(place for place, text in named if re.fullmatch(name or "", text)), np.intp)

        self._ratios = {
            column: (chosen(each.kind), chosen(each.kind, each.bright), chosen(each.kind, each.dark))
            for column, each in RATIOS.items()
        }
        self._extension, self._negative, self._two = chosen("extension"), chosen("negative"), chosen(_TWO)
        pairs = [[chosen(_ONE, f".*{allele}{number}") for allele in "cu"] for number in range(1, 7)]
        self._pairs = np.array([[c[0], u[0]] for c, u in pairs if len(c) and len(u)], np.intp).reshape(-1, 2)

    def __call__(self, green: NDArray[Any], red: NDArray[Any]) -> dict[str, float]:
        light = np.maximum([green, red], 1, dtype=np.float64)
        ratios = {
            column: self._ratio(light, RATIOS[column], *places) for column, places in self._ratios.items()
        }
        return {CONVERSION: self._conversion(light), **ratios}

    def _ratio(self, light: NDArray[Any], ratio: Ratio, kind: Any, bright: Any, dark: Any) -> float:
        own = light[ratio.channel]
        other = own if ratio.dark_channel is None else light[ratio.dark_channel]
        background = _bright_and_dark(light[:, self._extension], ratio.channel)[1] + _BACKGROUND_OFFSET
        if ratio.n_bright and not len(bright):
            return float(np.divide(*_bright_and_dark(light[:, kind], ratio.channel, ratio.n_bright)))
        above = background if ratio.bright is None else _nth(own[bright], 0)
        return above / (_nth(other[dark], -1) if ratio.dark else background)

    def _conversion(self, light: NDArray[Any]) -> float:
        """The converted share of the controls' light, by whichever of the two designs shows less."""
        background = np.nan_to_num([[median(channel[self._negative])] for channel in light], nan=1)
        signal = np.maximum(light - background, 1)
        # A pair of type I controls is read in the channel in which it shines.
        channel = signal[:, self._pairs].sum(axis=2).argmax(axis=0)
        rates = [
            median(converted / (converted + unconverted))
            for converted, unconverted in (signal[channel, self._pairs.T], signal[::-1, self._two])
            if median(converted + unconverted) > _LEAST_BRIGHTNESS * background.mean()
        ]
        return min(rates, default=np.nan)


def _bright_and_dark(light: NDArray[Any], channel: int, n_bright: int = 2) -> tuple[float, float]:
    """In a channel, the dimmest control that should shine and the brightest that should not, without names.

    Controls of one kind are green or red, so the widest gap in the ratio of the channels parts them. They are
    counted since a scan may lack some: the 450k array has only two of EPIC's four extension controls.
    """
    light = light[:, ~np.isnan(light).any(axis=0)]
    if light.shape[1] < 2:
        return np.nan, np.nan
    n_dark = int(np.diff(np.sort(np.log(light[channel] / light[1 - channel]))).argmax()) + 1
    own = np.sort(light[channel])
    return own[-min(n_bright, len(own) - n_dark)], own[min(2, n_dark) - 1]


def _nth(values: NDArray[Any], place: int) -> float:
    """In rising order, among the controls that the scan has."""
    values = np.sort(values[~np.isnan(values)])
    return float(values[place]) if -len(values) <= place < len(values) else np.nan


def median(values: NDArray[Any]) -> float:
    values = values[~np.isnan(values)]
    return float(np.median(values)) if len(values) else np.nan
