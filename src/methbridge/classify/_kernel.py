"""Logistic regression and the support vector machine. scikit-learn fits them, and plain arrays predict."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import linear_model
from sklearn.svm import SVC

from methbridge.classify._base import StandardisedClassifier
from methbridge.core.arrays import Array
from methbridge.core.names import choice

KERNELS = ("linear", "gaussian", "polynomial")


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

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        model = linear_model.LogisticRegression(C=self.C, max_iter=5000).fit(*self._training(X, y))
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
    """

    kernel: str = "gaussian"
    C: float = 1.0

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, labels = self._training(X, y)
        kernel, classes = kernel_matrix(self.kernel, values, values), range(len(self.classes_))
        machines = [
            SVC(C=self.C, kernel="precomputed").fit(kernel, labels == label)
            for label in classes[len(classes) == 2 :]
        ]
        weights: NDArray[Any] = np.zeros((len(machines), len(values)))
        for row, machine in zip(weights, machines, strict=True):
            row[machine.support_] = machine.dual_coef_[0]
        self.offsets_, used = (
            np.concatenate([machine.intercept_ for machine in machines]),
            weights.any(axis=0),
        )
        self.support_, self.weights_ = values[used], weights[:, used]
        if self.kernel.lower() == "linear":
            self.support_, self.weights_ = weights @ values, np.eye(len(machines))
        return self

    def _outputs(self, values: Array) -> Array:
        return kernel_matrix(self.kernel, values, self.support_) @ self.weights_.T + self.offsets_
