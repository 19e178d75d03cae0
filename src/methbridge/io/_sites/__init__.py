"""What is known of sites: manifests, annotation tables and gene models."""
