"""Algorithms that minimise objectives. They know nothing of files or columns."""
