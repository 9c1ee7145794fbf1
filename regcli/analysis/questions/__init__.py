"""Tests, effects and inverse predictions."""
