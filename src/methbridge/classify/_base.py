"""What the classifiers share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from methbridge.core.errors import InputError


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass implements `fit` and `predict_proba`, and keeps what it learns in plain arrays."""

    def _training(self, X: Any, y: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The values, and each sample's place in `classes_`."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("A classifier needs two classes or more, and y has one class.")
        return X, labels

    def _values(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        raise NotImplementedError

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
