"""What the plots share."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray

# Told apart with any kind of colour vision (Okabe and Ito).
CASE, CONTROL, MUTED, INK = "#D55E00", "#0072B2", "#B8BEC6", "#22272E"


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: object) -> str:
    """Users' text, kept from being read as a formula."""
    return str(text).replace("$", r"\$")


def minus_log10(p_values: pd.Series) -> NDArray[np.float64]:
    return -np.log10(np.maximum(p_values.to_numpy(dtype=np.float64), 1e-300))
