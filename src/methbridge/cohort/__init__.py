"""The AnnData contract: what a cohort holds, its sites, and the state of its values."""
