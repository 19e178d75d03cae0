"""Sample sheets, and which files and columns go with their rows."""
