"""What every other layer shares: the AnnData contract, the study design, blocks and parallel work."""
