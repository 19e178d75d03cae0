"""Readers and writers for cohorts, sample sheets, annotations and gene models."""

from typing import Any

import lazy_loader

import methbridge

_from_stub, _, _listed = lazy_loader.attach_stub(__name__, __file__)
__all__ = [*_listed, "read"]
__dir__ = __all__.copy


def __getattr__(name: str) -> Any:
    # `mb.read` also normalises, and so lies above this layer. Users find it here as well, beside `write`.
    return methbridge.read if name == "read" else _from_stub(name)
