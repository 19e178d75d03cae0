"""Whole matrices, read and made a block at a time."""
