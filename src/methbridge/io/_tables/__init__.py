"""Tables of values, as people really save them."""
