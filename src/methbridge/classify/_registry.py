"""Classifier names, and fitted classifiers as plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge.classify._base import Classifier
from methbridge.classify._forest import RandomForest
from methbridge.classify._kernel import SVM, LogisticRegression
from methbridge.classify._mlp.estimators import MLPClassifier, MLPSearch
from methbridge.core.errors import InputError, listing
from methbridge.core.names import choice

CLASSIFIERS: dict[str, type[Classifier]] = {
    "mlp": MLPClassifier,
    "mlp_search": MLPSearch,
    "logistic": LogisticRegression,
    "svm": SVM,
    "random_forest": RandomForest,
}


def make_classifier(name: str, *, seed: int = 0, **options: Any) -> Classifier:
    classifier = CLASSIFIERS[choice(name, CLASSIFIERS, "classifier")]()
    known = classifier.get_params()
    if unknown := set(options) - set(known):
        raise InputError(f"{name} has no option {listing(unknown)}; it takes {', '.join(known)}.")
    return classifier.set_params(**({"random_state": seed} if "random_state" in known else {}) | options)


def to_arrays(classifier: Classifier) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Its name and options, and what it needs to predict. A list's arrays are numbered, as `layers_.0`."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in vars(classifier).items():
        if name.endswith("_") and isinstance(value, list):
            arrays |= {f"{name}.{number}": item for number, item in enumerate(value)}
        elif name.endswith("_") and isinstance(value, np.ndarray | int):
            arrays[name] = np.asarray(value)
    kind = next(name for name, known in CLASSIFIERS.items() if type(classifier) is known)
    return {"name": kind, "options": classifier.get_params()}, arrays


def from_arrays(description: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Classifier:
    classifier = make_classifier(description["name"], **description["options"])
    for key in sorted(arrays, key=lambda key: (len(key), key)):
        name, numbered, _ = key.partition(".")
        if name.endswith("_") and not name.startswith("_"):
            value = arrays[key] if arrays[key].ndim else arrays[key].item()
            setattr(classifier, name, [*getattr(classifier, name, []), value] if numbered else value)
    if isinstance(classifier, RandomForest):
        classifier.check_trees()
    return classifier
