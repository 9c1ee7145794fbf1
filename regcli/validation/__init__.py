"""Held-out error: tuning, cross-validation, searches and conformal residuals."""
