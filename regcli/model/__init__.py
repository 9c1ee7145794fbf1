"""A fitted model: how it predicts, and its file."""
