"""A model as an equation, SQL or Python."""
