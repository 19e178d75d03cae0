"""The multi-layer perceptron, and the search for its settings."""
