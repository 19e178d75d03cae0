"""Simulated cohorts whose true markers are known."""

from methbridge.datasets._plant import plant_runs
from methbridge.datasets._simulate import cdreg_simulation, confounded_cohort

__all__ = ["cdreg_simulation", "confounded_cohort", "plant_runs"]
