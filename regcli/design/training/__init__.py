"""The training rows, and their folds."""
