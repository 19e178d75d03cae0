"""What every layer runs on: errors, settings, progress, the parallel map and safe output."""
