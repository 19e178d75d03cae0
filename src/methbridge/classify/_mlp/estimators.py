"""The perceptron and its search as estimators. torch is needed to fit them, and not to predict."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from methbridge._runtime.arrays import Array
from methbridge._runtime.compat import interval
from methbridge._runtime.registry import Method
from methbridge.classify._base import StandardisedClassifier
from methbridge.study.splits import fewest_subjects, subsample

_SHAPE = ("hidden_layers", "hidden_units", "batch_size")
_SCHEDULE = ("learning_rate", "decay", "weight_decay")


@dataclass(kw_only=True, eq=False, repr=False)
class _Perceptron(StandardisedClassifier):
    max_epochs: int = 200
    patience: int = 10
    validation_fraction: float = 0.15
    masking: float = 0.5
    noise: float = 0.5
    device: str = "auto"
    random_state: Any = 0

    _parameter_constraints: ClassVar = {
        "max_epochs": [interval(1, 10**5, whole=True)],
        "patience": [interval(1, 10**5, whole=True)],
        "validation_fraction": [interval(0.01, 0.5)],
        "masking": [interval(0, 0.999)],
        "noise": [interval(0, 100)],
    }

    def _candidates(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        validation: tuple[Any, ArrayLike] | None = None,
        *,
        weights: Array | None = None,
    ) -> Self:
        """Train until the loss on the validation samples stops falling.

        Parameters
        ----------
        X, y, weights
            As for every `Classifier`.
        groups
            Each sample's subject. A subject's samples are set aside for validation together.
        validation
            The values and the classes of the validation samples. By default a share of the subjects is set
            aside. If a class has fewer than three subjects, the training samples serve instead.

        Returns
        -------
        The classifier itself.
        """
        from methbridge._runtime.device import torch_device
        from methbridge.classify._mlp.halving import successive_halving
        from methbridge.classify._mlp.networks import Batch, Data, Schedule, Shape

        values, labels = self._training(X, y)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        subjects = np.arange(len(labels)) if groups is None else np.asarray(groups)
        fitted = watched = values, labels, np.ones(len(labels)) if weights is None else weights
        if validation is not None:
            classes = np.searchsorted(self.classes_, np.asarray(validation[1]))
            watched = self._values(validation[0]), classes, np.ones(len(classes))
        elif fewest_subjects(labels, subjects) >= 3:
            held = np.isin(np.arange(len(labels)), subsample(labels, subjects, self.validation_fraction, rng))
            fitted, watched = ((values[part], labels[part], fitted[2][part]) for part in (~held, held))
        device = torch_device(self.device)
        data = Data(
            Batch.of(*fitted, device),
            Batch.of(*watched, device),
            len(self.classes_),
            self.masking,
            self.noise,
        )
        candidates = self._candidates(rng)
        settings = [
            (Shape(*map(each.__getitem__, _SHAPE)), Schedule(*map(each.__getitem__, _SCHEDULE)))
            for each in candidates
        ]
        winner = successive_halving(
            data, settings, max_epochs=self.max_epochs, patience=self.patience, seed=int(rng.integers(2**31))
        )
        self.layers_, self.best_params_, self.results_ = (
            winner.layers,
            candidates[winner.number],
            winner.table,
        )
        self.n_iter_ = int(winner.table["epochs"][winner.number])
        return self

    def settings(self) -> dict[str, Any]:
        return self.best_params_

    def _outputs(self, values: Array) -> Array:
        for layer in self.layers_[:-1]:
            values = np.maximum(values @ layer[:, :-1].T + layer[:, -1], 0)
        return values @ self.layers_[-1][:, :-1].T + self.layers_[-1][:, -1]


@dataclass(kw_only=True, eq=False, repr=False)
class MLPClassifier(_Perceptron):
    """The pan-cancer paper's network (Liu et al. 2019), with ReLU units, batch normalisation and Adam.

    Parameters
    ----------
    hidden_layers, hidden_units
        The number of hidden layers, and of units in each. The paper's CpG network has two layers of 100.
    decay
        What the learning rate is multiplied by after each epoch.
    patience
        Training stops after so many epochs without a lower validation loss, and the best epoch is kept.
    device
        A torch device. `"auto"` takes a CUDA GPU if there is one.
    batch_size
        About how many samples each step of Adam sees.
    learning_rate
        Adam's learning rate in the first epoch.
    weight_decay
        The weight decay, which is decoupled from the gradient as in AdamW.
    max_epochs
        The most passes over the training samples.
    validation_fraction
        The share of the subjects that is set aside to decide when to stop. `fit` takes other samples for this
        as `validation=(X, y)`.
    masking, noise
        In each step of training, a sample loses up to this share of its inputs, and the others get noise of
        up to so many standard deviations. The network then relies less on any one marker.
    random_state
        Seeds the first weights, the batches and the choice of validation subjects.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> X, y = adata[:, adata.var["truth"]].to_df(), adata.obs["condition"]
    >>> network = mb.classify.MLPClassifier(hidden_units=16, max_epochs=20).fit(X[2:], y[2:])
    >>> network.predict(X[:2]).tolist()
    ['case', 'control']
    """

    hidden_layers: int = 2
    hidden_units: int = 100
    batch_size: int = 128
    learning_rate: float = 3e-3
    decay: float = 0.97
    weight_decay: float = 0.01

    record = Method(
        description="a network of two layers of 100 ReLU units, with early stopping",
        citation="liu2019",
    )
    _parameter_constraints: ClassVar = {
        "hidden_layers": [interval(1, 20, whole=True)],
        "hidden_units": [interval(1, 10**4, whole=True)],
        "batch_size": [interval(4, 10**6, whole=True)],
        "learning_rate": [interval(0, 10)],
        "decay": [interval(0, 1)],
        "weight_decay": [interval(0, 100)],
    }

    def _candidates(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        return [{name: getattr(self, name) for name in (*_SHAPE, *_SCHEDULE)}]


@dataclass(kw_only=True, eq=False, repr=False)
class MLPSearch(_Perceptron):
    """The best of many networks like `MLPClassifier` with random settings. Poor ones are given up early.

    Parameters
    ----------
    n_networks
        The number of networks to try, at most 1,000.
    max_epochs, patience, validation_fraction, masking, noise, device
        As for `MLPClassifier`.
    random_state
        Seeds the networks' settings and their training.

    Attributes
    ----------
    best_params_, results_
        The winner's settings, and every network's with its validation loss and the epochs that it got. That
        loss has chosen the winner, so it is no estimate for new samples.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> X, y = adata[:, adata.var["truth"]].to_df(), adata.obs["condition"]
    >>> search = mb.classify.MLPSearch(n_networks=3, max_epochs=5).fit(X, y)
    >>> len(search.results_)
    3
    """

    n_networks: int = 100

    record = Method(
        description="the best of up to 1,000 networks with random settings",
        citation="liu2019",
    )
    _parameter_constraints: ClassVar = {
        "n_networks": [interval(1, 1000, whole=True)],
    }

    def _candidates(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        return [
            {
                "hidden_layers": int(rng.integers(1, 4)),
                "hidden_units": int(rng.choice([16, 32, 64, 100])),
                "batch_size": int(rng.choice([64, 128, 256])),
                "learning_rate": float(10 ** rng.uniform(-3.5, -1.5)),
                "decay": float(rng.uniform(0.85, 1)),
                "weight_decay": float(10 ** rng.uniform(-3, 0)),
            }
            for _ in range(self.n_networks)
        ]
