"""Stability selection with the cross-validated binomial lasso."""
