"""Algorithms that minimise, given a summary or an objective."""
