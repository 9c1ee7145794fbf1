"""Predictions for new rows or typed values, and inverse prediction."""
