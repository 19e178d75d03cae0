"""The classifiers by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.options import check_options
from methbridge._runtime.registry import Method, Registry

if TYPE_CHECKING:
    from methbridge.classify._base import Classifier

CLASSIFIERS: Registry[Method] = Registry(
    "classifier",
    "methbridge.classify",
    {
        "mlp": "._mlp.estimators:MLPClassifier",
        "mlp_search": "._mlp.estimators:MLPSearch",
        "logistic": "._kernel:LogisticRegression",
        "svm": "._kernel:SVM",
        "random_forest": "._forest:RandomForest",
    },
)


def make_classifier(name: str, *, seed: int = 0, **options: Any) -> Classifier:
    """The estimator behind a classifier's name."""
    classifier = CLASSIFIERS.find(name).estimator()
    known = classifier.get_params()
    if unknown := set(options) - set(known):
        raise InputError(f"{name} has no option {listing(unknown)}; it takes {', '.join(known)}.")
    if hasattr(classifier, "random_state"):
        options.setdefault("random_state", seed)
    check_options(classifier.set_params(**options))
    return classifier
