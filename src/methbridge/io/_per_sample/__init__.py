"""Cohorts that come as files for each sample: IDATs, calls and tables."""
