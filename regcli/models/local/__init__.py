"""Models that work by distances."""
