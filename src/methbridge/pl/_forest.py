"""One site's effect in each study of a meta-analysis."""

import numpy as np
import pandas as pd

from methbridge._runtime.errors import InputError
from methbridge.cohort.marker_lists import named_effects
from methbridge.pl._draw import plot
from methbridge.pl._labels import spanning
from methbridge.pl._style import CASE, CONTROL
from methbridge.pl.chart import Chart, Layer, categories, rule, segments
from methbridge.tl.result_tables import Found, as_markers

_NORMAL_QUANTILE = 1.96


@plot
def forest(pooled: Found, *, site: str | None = None) -> Chart:
    """Plot one site's effect in each study of a meta-analysis, and both pooled effects, with 95% intervals.

    A square's area shows the study's weight in the fixed-effect model.

    Parameters
    ----------
    pooled
        What `mb.tl.meta_analyze` returned, or its CSV file.
    site
        The site's id. By default it is the best selected site, if there is one.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(60)
    >>> halves = {"first": adata[::2], "second": adata[1::2]}
    >>> tables = {name: mb.tl.ewas(half, "~ age", test="age") for name, half in halves.items()}
    >>> ax = mb.pl.forest(mb.tl.meta_analyze(tables))
    """
    if "effect_fixed" not in (pooled := as_markers(pooled)):
        raise InputError("A forest plot takes the table of mb.tl.meta_analyze.")
    site = pooled["selected"].idxmax() if site is None else site
    if site not in pooled.index:
        raise InputError(f"The meta-analysis has no site {site!r}.")
    row, studies = pooled.loc[site], named_effects(pooled)
    suffixes, n = [*(f"[{name}]" for name in studies), "_fixed", "_random"], len(studies)
    effects, errors = (np.array([row[kind + each] for each in suffixes], float) for kind in ("effect", "se"))
    y, low, high = np.arange(n + 2), *(effects + side * _NORMAL_QUANTILE * errors for side in (-1, 1))
    sizes = np.sqrt(12 + 150 * (errors[n] / errors) ** 2)
    layers = [rule(x=0, dashed=False), segments(low[:n], y[:n], high[:n], y[:n], CONTROL, width=1.3)]
    layers += [
        Layer("points", effects[[at]], y[[at]], CONTROL, size=sizes[at], marker="s")
        for at in np.flatnonzero(~np.isnan(sizes[:n]))
    ]
    for at in (n, n + 1):
        x, half = np.array([low[at], effects[at], high[at]]), np.array([0, 0.25, 0])
        layers.append(Layer("band", x, at - half, CASE, y_high=at + half, opacity=1))
    names = [
        f"{name[:30]}\n"
        + ("not measured" if np.isnan(effect) else f"{effect:.3g} ({start:.3g} to {end:.3g})")
        for name, effect, start, end in zip(
            [*studies, "Fixed effect", "Random effects"], effects, low, high, strict=True
        )
    ]
    told = ", ".join(str(row[name]) for name in ("contrast", "effect_scale") if pd.notna(row.get(name)))
    title = [site, row["gene"], f"I² = {row['i2']:.0f}%" if pd.notna(row.get("i2")) else None]
    return Chart(
        spanning(np.r_[low, high, 0], f"Effect ({told})" if told else "Effect"),
        categories(names, downwards=True, has_line=False),
        layers,
        title=" · ".join(str(part) for part in title if pd.notna(part)),
        size=(7, 1.2 + 0.45 * len(names)),
    )
