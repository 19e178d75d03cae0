"""The layers of a cohort, and how each is stored."""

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
    """The same matrices with another sheet and other sites."""
    return AnnData(adata.X, obs=obs, var=var, layers=layers_of(adata), obsm=dict(adata.obsm), uns=adata.uns)
