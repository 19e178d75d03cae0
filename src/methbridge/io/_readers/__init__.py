"""The kinds of input, each with the function that knows and reads it."""
