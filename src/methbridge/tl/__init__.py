"""Workflows on a cohort."""

from methbridge.tl._regions import regions
from methbridge.tl._select import select

__all__ = ["regions", "select"]
