"""The one engine behind every held-out figure."""
