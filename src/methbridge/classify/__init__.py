"""Classifiers on plain arrays, as scikit-learn estimators."""

from methbridge.classify._registry import CLASSIFIERS

__getattr__, __dir__, __all__ = CLASSIFIERS.attach(__file__)
