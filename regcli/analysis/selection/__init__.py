"""Searches for the features to keep."""
