"""Workflows on a cohort."""

from methbridge.tl._select import select

__all__ = ["select"]
