"""Logistic regression and the support vector machine. scikit-learn fits them, and plain arrays predict."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.compat import interval, logistic_regression
from methbridge._runtime.options import choice
from methbridge._runtime.registry import Method
from methbridge.classify._base import StandardisedClassifier
from methbridge.matrix.blocks import BLOCK_CELLS, spans
from methbridge.stats.kernels import KERNELS, kernel_matrix

# The exact machine's time is the samples times the support vectors, and a trial tells how many those will be.
_MOST_SUPPORT_VECTORS, _TRIAL_SAMPLES = 2000, 500
_LANDMARKS, _NEWTON_STEPS = 150, 30


@dataclass(eq=False, repr=False)
class LogisticRegression(StandardisedClassifier):
    """Logistic regression with a ridge penalty, on standardised sites.

    Parameters
    ----------
    C
        The inverse of the penalty's weight, as in scikit-learn.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> X, y = adata[:, adata.var["truth"]].to_df(), adata.obs["condition"]
    >>> classifier = mb.classify.LogisticRegression(C=0.1).fit(X[2:], y[2:])
    >>> classifier.predict(X[:2]).tolist()
    ['case', 'control']
    """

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
        model = logistic_regression(self.C, solver="lbfgs", max_iter=5000).fit(*self._training(X, y), weights)
        self.weights_, self.offsets_ = model.coef_, model.intercept_
        return self

    def _outputs(self, values: Array) -> Array:
        return values @ self.weights_.T + self.offsets_


@dataclass(eq=False, repr=False)
class SVM(StandardisedClassifier):
    """A support vector machine, or one for each class against the rest. Its probabilities are not calibrated.

    Where the classes overlap so much that over 2,000 samples would be support vectors, the time would grow
    with the square of the samples. A machine is then built on a few hundred random samples, and fitted to all
    with the squared hinge loss (the reduced SVM of Lee and Mangasarian 2001).

    Parameters
    ----------
    kernel
        `"gaussian"`, `"linear"` or `"polynomial"`. All but the linear one store training samples' values.
    balanced
        Weigh the classes equally. Otherwise it may call every sample a case where controls are few.
    C
        The cost of a sample on the wrong side of the margin, as in scikit-learn.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> X, y = adata[:, adata.var["truth"]].to_df(), adata.obs["condition"]
    >>> classifier = mb.classify.SVM(kernel="linear").fit(X[2:], y[2:])
    >>> classifier.predict(X[:2]).tolist()
    ['case', 'control']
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
        kernel, classes = choice(self.kernel, KERNELS, "kernel"), range(len(self.classes_))
        weights = np.ones(len(values)) if weights is None else weights
        machines = [self._machine(values, labels == label, weights) for label in classes[len(classes) == 2 :]]
        duals, self.offsets_ = map(np.array, zip(*machines, strict=True))
        used = duals.any(axis=0)
        self.support_, self.weights_ = values[used], duals[:, used]
        if kernel == "linear":
            self.support_, self.weights_ = duals @ values, np.eye(len(machines))
        return self

    def _machine(self, values: Array, inside: NDArray[np.bool_], weights: Array) -> tuple[Array, float]:
        """Each sample's coefficient, and the offset."""
        if len(values) > _MOST_SUPPORT_VECTORS:
            drawn = np.random.default_rng(0).permutation(np.flatnonzero(weights))
            trial = drawn[:_TRIAL_SAMPLES]
            if inside[trial].any() and not inside[trial].all():
                duals, _ = self._exact(values[trial], inside[trial], weights[trial])
                if np.mean(duals != 0) * len(drawn) > _MOST_SUPPORT_VECTORS:
                    # Support vectors come first, since they lie where the boundary is.
                    drawn[: len(trial)] = trial[np.argsort(duals == 0, kind="stable")]
                    return self._reduced(values, inside, weights, drawn[: _LANDMARKS + 2 * values.shape[1]])
        return self._exact(values, inside, weights)

    def _exact(self, values: Array, inside: NDArray[np.bool_], weights: Array) -> tuple[Array, float]:
        kernel, balance = (
            KERNELS[choice(self.kernel, KERNELS, "kernel")],
            "balanced" if self.balanced else None,
        )
        machine = SVC(C=self.C, kernel=kernel, gamma="auto", class_weight=balance).fit(
            values, inside, weights
        )
        duals = np.zeros(len(values))
        duals[machine.support_] = machine.dual_coef_[0]
        return duals, machine.intercept_[0]

    def _reduced(
        self, values: Array, inside: NDArray[np.bool_], weights: Array, landmarks: Index
    ) -> tuple[Array, float]:
        """Newton's method, whose every step is a ridge regression on the samples within the margin."""
        costs = self.C * weights * (compute_sample_weight("balanced", inside) if self.balanced else 1)
        features = kernel_matrix(self.kernel, values, values[landmarks])
        strengths, directions = np.linalg.eigh(features[landmarks])
        kept = strengths > 1e-6 * strengths[-1]
        whitening, signs = directions[:, kept] / np.sqrt(strengths[kept]), np.where(inside, 1.0, -1.0)
        rows = (
            np.column_stack([features @ whitening, np.ones(len(values))]) * (signs * np.sqrt(costs))[:, None]
        )
        products, totals = np.diag([*np.ones(kept.sum()), 1e-8]), np.zeros(rows.shape[1])
        earlier, within = np.zeros(len(rows), bool), costs > 0
        for _ in range(_NEWTON_STEPS):
            for sign, changed in ((1, within & ~earlier), (-1, earlier & ~within)):
                part = rows[changed]
                products += sign * (part.T @ part)
                totals += sign * (np.sqrt(costs[changed]) @ part)
            slopes = np.linalg.solve(products, totals)
            earlier, within = within, rows @ slopes < np.sqrt(costs)
            if (earlier == within).all():
                break
        duals = np.zeros(len(values))
        duals[landmarks] = whitening @ slopes[:-1]
        return duals, slopes[-1]

    def _outputs(self, values: Array) -> Array:
        parts = (values[rows] for rows in spans(len(values), BLOCK_CELLS // len(self.support_)))
        return (
            np.vstack([kernel_matrix(self.kernel, part, self.support_) @ self.weights_.T for part in parts])
            + self.offsets_
        )
