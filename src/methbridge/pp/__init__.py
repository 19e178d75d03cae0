"""Preprocessing. A step changes the cohort in place, or returns a changed copy with `copy=True`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
