"""Penalised smooths, and additive models."""
