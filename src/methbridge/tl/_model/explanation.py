"""What each marker adds to a prediction."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.options import choice
from methbridge._runtime.parallel import parallel_map
from methbridge.cohort.contract import check_cohort
from methbridge.pp.cleaning import for_prediction
from methbridge.tl._model.model import Model, load_model

# Of a model with more inputs, so many markers are explained singly. A sample's paths hold so many values.
_MOST_INPUTS, _SINGLE_MARKERS, _PATH_CELLS = 500, 50, 2**25


def explain(
    adata: AnnData, *, model: Model | str | Path, label: str | None = None, n_orders: int = 100, seed: int = 0
) -> pd.DataFrame:
    """SHAP values (Lundberg and Lee 2017): each input's share in a sample's prediction.

    A sample's values add up to its probability or number less `attrs["base"]`, the mean over the
    background, which is drawn from `adata`.

    Parameters
    ----------
    adata
        The samples to explain.
    model
        What `mb.tl.train` returned, or the path of a saved model. With over 500 inputs, all but
        its best 50 markers count as one, and it may get fewer orders.
    label
        The class whose probability is explained. By default the case, or of several the sample's likeliest.
    n_orders
        So many random orders of the inputs are averaged, each with its reverse.
    seed
        Seeds the orders and the background.

    Returns
    -------
    One row a sample and one column an input, which `mb.pl.shap` plots.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> mb.tl.explain(adata, model=model, n_orders=10).shape
    (40, 25)
    """
    check_cohort(adata)
    model = model if isinstance(model, Model) else load_model(model)
    adata = for_prediction(adata, clean=model.run.get("cleaning") is not None)
    names, adata = model.panel.input_names, model.panel.prepared(adata)
    groups, n_markers = np.arange(len(names)), len(model.panel.markers)
    if len(names) > _MOST_INPUTS and n_markers > _SINGLE_MARKERS:
        names[_SINGLE_MARKERS:n_markers] = ["all other markers"] * (n_markers - _SINGLE_MARKERS)
        groups, names = pd.factorize(pd.Index(names))
        n_orders = int(np.clip(_PATH_CELLS // (len(names) * len(groups)), 1, n_orders))
    model.panel.require(betas := model.panel.betas(adata), 0.5)
    inputs, rng = model.panel.inputs(betas, adata.obs), np.random.default_rng(seed)
    # The outputs of a number or a risk score begin with the prediction.
    classes = np.full(len(inputs), int(bool(model.labels)))
    if len(model.labels) > 2:
        classes = model.probabilities(inputs).argmax(axis=1)
    if label is not None:
        lowered = [name.lower() for name in model.labels]
        classes[:] = lowered.index(choice(str(label), lowered, "label"))
    background = inputs[np.resize(rng.permutation(len(inputs)), n_orders)]
    orders = rng.permuted(np.tile(np.arange(len(names)), (n_orders, 1)), axis=1)

    def of_sample(row: int) -> Array:
        return shapley_values(
            lambda x: model.probabilities(x)[:, classes[row]], inputs[row], background, orders, groups
        )

    table = pd.DataFrame(
        parallel_map(of_sample, range(len(inputs)), "SHAP values"), adata.obs_names.rename("sample"), names
    )
    base = model.probabilities(background).mean(axis=0).tolist()
    table.attrs["base"] = dict(zip(model.labels or ["prediction"], base, strict=False))
    return table


def shapley_values(
    function: Callable[[Array], Array], sample: Array, background: Array, orders: Index, groups: Index
) -> Array:
    """Turn each background row into `sample` a group of inputs at a time. `orders` says when each turns."""
    gains = np.zeros(n_groups := orders.shape[1])
    for steps in (orders, n_groups - 1 - orders):
        turned = steps[:, None, groups] < np.arange(n_groups + 1)[:, None]
        path = function(np.where(turned, sample, background[:, None, :]).reshape(-1, len(sample)))
        gains += np.take_along_axis(np.diff(path.reshape(len(steps), -1)), steps, axis=1).mean(axis=0) / 2
    return gains
