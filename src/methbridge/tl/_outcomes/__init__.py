"""The kinds of outcome that a model can predict. Each is one file, and one line of `kinds.py`."""
