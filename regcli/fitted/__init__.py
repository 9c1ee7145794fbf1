"""A fitted model: its result, its predictions and its file."""
