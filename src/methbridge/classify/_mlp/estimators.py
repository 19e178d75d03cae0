"""The perceptron and its search as estimators. torch is needed to fit them, and not to predict."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from methbridge.classify._base import StandardisedClassifier
from methbridge.core.arrays import Array
from methbridge.core.errors import check_ranges
from methbridge.core.splits import fewest_subjects, subsample

_SHAPE = ("hidden_layers", "hidden_units", "batch_size")
_SCHEDULE = ("learning_rate", "decay", "weight_decay")


@dataclass(kw_only=True, eq=False, repr=False)
class _Perceptron(StandardisedClassifier):
    max_epochs: int = 200
    patience: int = 10
    validation_fraction: float = 0.15
    device: str = "auto"
    random_state: Any = 0

    def _candidates(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        validation: tuple[Any, ArrayLike] | None = None,
    ) -> Self:
        """Early stopping watches `validation`, or else a share of the subjects that `groups` names."""
        import torch

        from methbridge.classify._mlp.networks import Data, Schedule, Shape
        from methbridge.classify._mlp.race import race
        from methbridge.core.device import torch_device

        check_ranges(self, max_epochs=(1, 10**5), patience=(1, 10**5), validation_fraction=(0.01, 0.5))
        values, labels = self._training(X, y)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        subjects, watched = np.arange(len(labels)) if groups is None else np.asarray(groups), (values, labels)
        if validation is not None:
            watched = self._values(validation[0]), np.searchsorted(self.classes_, np.asarray(validation[1]))
        elif fewest_subjects(labels, subjects) >= 3:
            held = np.isin(np.arange(len(labels)), subsample(labels, subjects, self.validation_fraction, rng))
            watched, values, labels = (values[held], labels[held]), values[~held], labels[~held]
        device = torch_device(self.device)
        tensors: list[Any] = [
            torch.tensor(np.ascontiguousarray(part), device=device)
            for x, classes in ((values, labels), watched)
            for part in (x.T.astype(np.float32), classes)
        ]
        candidates = self._candidates(rng)
        settings = [
            (Shape(*map(each.__getitem__, _SHAPE)), Schedule(*map(each.__getitem__, _SCHEDULE)))
            for each in candidates
        ]
        data = Data._make([*tensors, len(self.classes_)])
        winner = race(
            data, settings, max_epochs=self.max_epochs, patience=self.patience, seed=int(rng.integers(2**31))
        )
        self.layers_, self.best_params_, self.results_ = (
            winner.layers,
            candidates[winner.number],
            winner.table,
        )
        self.n_iter_ = int(winner.table["epochs"][winner.number])
        return self

    def _outputs(self, values: Array) -> Array:
        for layer in self.layers_[:-1]:
            values = np.maximum(values @ layer[:, :-1].T + layer[:, -1], 0)
        return values @ self.layers_[-1][:, :-1].T + self.layers_[-1][:, -1]


@dataclass(kw_only=True, eq=False, repr=False)
class MLPClassifier(_Perceptron):
    """The pan-cancer paper's network: ReLU and batch normalisation, Adam, and early stopping.

    Parameters
    ----------
    hidden_layers, hidden_units
        The paper's CpG network has two layers of 100.
    decay
        What the learning rate is multiplied by after each epoch.
    patience
        Training stops after so many epochs without a lower validation loss, and the best epoch is kept.
    device
        A torch device. `"auto"` takes a CUDA GPU if there is one.
    """

    hidden_layers: int = 2
    hidden_units: int = 100
    batch_size: int = 128
    learning_rate: float = 3e-3
    decay: float = 0.97
    weight_decay: float = 0.01

    def _candidates(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        check_ranges(self, hidden_layers=(1, 20), hidden_units=(1, 10**4), batch_size=(4, 10**6))
        check_ranges(self, learning_rate=(0, 10), decay=(0, 1), weight_decay=(0, 100))
        return [{name: getattr(self, name) for name in (*_SHAPE, *_SCHEDULE)}]


@dataclass(kw_only=True, eq=False, repr=False)
class MLPSearch(_Perceptron):
    """The best of `n_networks` perceptrons with random settings. Poor ones are given up early.

    Attributes
    ----------
    best_params_, results_
        The winner's settings, and every network's with its validation loss and the epochs that it got. That
        loss has chosen the winner, so it is no estimate for new samples.
    """

    n_networks: int = 100

    def _candidates(self, rng: np.random.Generator) -> list[dict[str, Any]]:
        check_ranges(self, n_networks=(1, 1000))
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
