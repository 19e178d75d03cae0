"""Plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from methbridge.pl._locus import locus
from methbridge.pl._volcano import volcano

__all__ = ["locus", "volcano"]
