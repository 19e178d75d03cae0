"""Illumina's arrays: platforms, raw signals and noob."""
