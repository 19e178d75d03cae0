"""The layers of a cohort, and how each is stored."""

from copy import copy as shallow_copy
from typing import Any

import pandas as pd
from anndata import AnnData

# The layer that marks values which were filled in.
IMPUTED = "imputed"
# Betas and intensities hardly shrink, and reading them unpacked is faster.
COMPRESSED = ("coverage", "detection_p", "poobah_p", "beads", "meth_oob", "unmeth_oob", IMPUTED)


def layers_of(adata: AnnData) -> dict[str, Any]:
    """Without `X`, which AnnData lists among them from its release 0.13 on."""
    return {name: adata.layers[name] for name in adata.layers if name is not None}


def sharing_values(adata: AnnData, *, obs: pd.DataFrame, var: pd.DataFrame) -> AnnData:
    """The same matrices with another sheet and other sites. Steps may change it, as they replace matrices."""
    parts = {
        "obs": pd.DataFrame(obs, copy=True),
        "var": pd.DataFrame(var, copy=False).copy(deep=False),
        "layers": layers_of(adata),
        "obsm": dict(adata.obsm),
        "uns": {name: dict(part) if isinstance(part, dict) else part for name, part in adata.uns.items()},
    }
    if adata.is_view or adata.isbacked or adata.raw is not None:
        return AnnData(adata.X, **parts)
    # A new AnnData would search the ids for twins once more, which on few samples costs as much as the test.
    twin = shallow_copy(adata)
    # Where `X` is among the layers, AnnData wants it assigned with them.
    parts |= {"varm": {}, "obsp": {}, "varp": {}, "layers": dict(adata.layers), "X": adata.X}
    for name, part in parts.items():
        setattr(twin, name, part)
    return twin
