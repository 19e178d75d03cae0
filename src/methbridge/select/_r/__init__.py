"""Selectors that run in R, one file a package."""
