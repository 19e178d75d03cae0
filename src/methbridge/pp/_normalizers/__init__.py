"""The normalisations, one file a family."""
