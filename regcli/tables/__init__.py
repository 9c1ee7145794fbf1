"""Files, pipes and frames, as blocks of numbers and codes."""
