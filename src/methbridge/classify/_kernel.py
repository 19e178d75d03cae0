"""Logistic regression and the support vector machine. scikit-learn fits them, and plain arrays predict."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import linear_model
from sklearn.svm import SVC

from methbridge._runtime.arrays import Array
from methbridge._runtime.compat import interval
from methbridge._runtime.options import choice
from methbridge._runtime.registry import Method
from methbridge.classify._base import StandardisedClassifier
from methbridge.matrix.blocks import BLOCK_CELLS, spans

# With their names in scikit-learn.
KERNELS = {"linear": "linear", "gaussian": "rbf", "polynomial": "poly"}


def kernel_matrix(kernel: str, first: Array, second: Array) -> Array:
    """As scikit-learn's `SVC` has them on standardised values, with γ = 1 / sites and degree 3."""
    kernel, products = choice(kernel, KERNELS, "kernel"), first @ second.T
    if kernel == "linear":
        return products
    if kernel == "polynomial":
        products /= first.shape[1]
        return products * products * products
    lengths = [np.einsum("is,is->i", each, each) for each in (first, second)]
    return np.exp((2 * products - lengths[0][:, None] - lengths[1]) / first.shape[1])


@dataclass(eq=False, repr=False)
class LogisticRegression(StandardisedClassifier):
    """With a ridge penalty of 1 / `C` on the standardised sites."""

    C: float = 1.0

    record = Method(
        description="logistic regression with a ridge penalty",
    )
    _parameter_constraints: ClassVar = {
        "C": [interval(0, None, open_below=True)],
    }

    def fit(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None = None, *, weights: Array | None = None
    ) -> Self:
        model = linear_model.LogisticRegression(C=self.C, max_iter=5000).fit(*self._training(X, y), weights)
        self.weights_, self.offsets_ = model.coef_, model.intercept_
        return self

    def _outputs(self, values: Array) -> Array:
        return values @ self.weights_.T + self.offsets_


@dataclass(eq=False, repr=False)
class SVM(StandardisedClassifier):
    """One machine a class against the rest, or one for two classes. Its probabilities are not calibrated.

    Parameters
    ----------
    kernel
        `"gaussian"`, `"linear"` or `"polynomial"`. All but the linear one store training samples' values.
    balanced
        Weigh the classes equally. Otherwise it may call every sample a case where controls are few.
    """

    kernel: str = "gaussian"
    C: float = 1.0
    balanced: bool = False

    record = Method(
        description="a support vector machine with a Gaussian, linear or polynomial kernel",
    )
    _parameter_constraints: ClassVar = {
        "C": [interval(0, None, open_below=True)],
    }

    def fit(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None = None, *, weights: Array | None = None
    ) -> Self:
        values, labels = self._training(X, y)
        kernel, classes = KERNELS[choice(self.kernel, KERNELS, "kernel")], range(len(self.classes_))
        machines = [
            SVC(
                C=self.C, kernel=kernel, gamma="auto", class_weight="balanced" if self.balanced else None
            ).fit(values, labels == label, weights)
            for label in classes[len(classes) == 2 :]
        ]
        duals: NDArray[Any] = np.zeros((len(machines), len(values)))
        for row, machine in zip(duals, machines, strict=True):
            row[machine.support_] = machine.dual_coef_[0]
        self.offsets_, used = (
            np.concatenate([machine.intercept_ for machine in machines]),
            duals.any(axis=0),
        )
        self.support_, self.weights_ = values[used], duals[:, used]
        if kernel == "linear":
            self.support_, self.weights_ = duals @ values, np.eye(len(machines))
        return self

    def _outputs(self, values: Array) -> Array:
        parts = (values[rows] for rows in spans(len(values), BLOCK_CELLS // len(self.support_)))
        return (
            np.vstack([kernel_matrix(self.kernel, part, self.support_) @ self.weights_.T for part in parts])
            + self.offsets_
        )
