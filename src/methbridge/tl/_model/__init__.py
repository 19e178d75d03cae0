"""Diagnostic models: training, judging, saving and applying them."""
