"""What the classifiers share."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError
from methbridge._runtime.options import check_options
from methbridge._runtime.registry import Method
from methbridge.classify.learner import Learner
from methbridge.classify.target import Target


class Classifier(ClassifierMixin, Learner):
    """The base class of all classifiers, which follow scikit-learn's interface.

    Every classifier has the attributes and methods that are described here. A subclass implements `fit` and
    `_outputs`, and keeps what it learns in arrays. `mb.tl.train` adds the choice of sites, the calibration
    and the held-out figures.

    Attributes
    ----------
    classes_
        The classes, in sorted order.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> X, y = adata[:, adata.var["truth"]].to_df(), adata.obs["condition"]
    >>> classifier = mb.classify.LogisticRegression().fit(X[2:], y[2:])
    >>> classifier.predict(X[:2]).tolist()
    ['case', 'control']
    >>> classifier.predict_proba(X[:2]).shape, classifier.logits(X[:2]).shape
    ((2, 2), (2, 2))
    """

    record: ClassVar[Method]

    def fit(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None = None, *, weights: Array | None = None
    ) -> Self:
        """Learn the classes from the values.

        Parameters
        ----------
        X
            An array or a DataFrame of samples by sites, without missing values.
        y
            Each sample's class. There may be two classes or more.
        groups
            Each sample's subject. A classifier that draws samples keeps a subject's samples together.
        weights
            An array that says how much each sample counts. By default all count equally.

        Returns
        -------
        The classifier itself.
        """
        raise NotImplementedError

    def _training(self, X: Any, y: ArrayLike) -> tuple[Array, NDArray[np.intp]]:
        """The values, and each sample's place in `classes_`."""
        check_options(self)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("A classifier needs two classes or more, and y has one class.")
        return X, labels

    def _values(self, X: Any) -> Array:
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _outputs(self, values: Array) -> Array:
        """A column of logits a class, or for two classes only the log-odds of the second."""
        raise NotImplementedError

    def learn(self, inputs: Array, target: Target) -> Self:
        """:meta private:"""
        return self.fit(inputs, target.strata, target.subjects, weights=target.weights)

    def scores(self, inputs: Array) -> Array:
        """:meta private:"""
        return self.logits(inputs)

    def logits(self, X: Any) -> Array:
        """Score each sample for each class.

        Parameters
        ----------
        X
            Samples by the sites that `fit` saw, without missing values.

        Returns
        -------
        An array of samples by `classes_`, whose softmax is `predict_proba`.
        """
        check_is_fitted(self)
        outputs = self._outputs(self._values(X))
        return outputs if outputs.shape[1] > 1 else np.column_stack([np.zeros(len(outputs)), outputs])

    def predict_proba(self, X: Any) -> Array:
        """Give each sample's probability of each class. These probabilities are not calibrated.

        Parameters
        ----------
        X
            Samples by the sites that `fit` saw, without missing values.

        Returns
        -------
        An array of samples by `classes_`, in which each row sums to one.
        """
        return softmax(self.logits(X), axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        """Call each sample as its most probable class.

        Parameters
        ----------
        X
            Samples by the sites that `fit` saw, without missing values.

        Returns
        -------
        An array with one of `classes_` for each sample.
        """
        likeliest = self.logits(X).argmax(axis=1)
        return self.classes_[likeliest]


class StandardisedClassifier(Classifier):
    """Stores each site's training mean and spread, and works on values scaled by those."""

    def _training(self, X: Any, y: ArrayLike) -> tuple[Array, NDArray[np.intp]]:
        values, labels = super()._training(X, y)
        self.mean_, self.scale_ = (
            values.mean(axis=0),
            np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1),
        )
        return (values - self.mean_) / self.scale_, labels

    def _values(self, X: Any) -> Array:
        return (super()._values(X) - self.mean_) / self.scale_
