"""A model's expression, printed as an equation, SQL or Python."""
