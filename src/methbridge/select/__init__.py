"""Marker selectors, as scikit-learn estimators."""

from methbridge.select.registry import METHODS

__getattr__, __dir__, __all__ = METHODS.attach(__file__)
