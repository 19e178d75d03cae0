"""The share of tumour DNA in a sample, and how little of it a test would find."""
