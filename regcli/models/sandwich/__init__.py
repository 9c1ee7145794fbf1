"""Robust covariances, from the rows' scores."""
