"""Readers for cohorts, sample sheets and annotations."""

from methbridge.io._annotation import read_annotation
from methbridge.io._read import read

__all__ = ["read", "read_annotation"]
