"""Which samples take part, who they come from, what is tested and what is adjusted for."""
