"""One file for each method, or for a few that differ only by their registry entries."""
