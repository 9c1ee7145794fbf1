"""What every method implements, and what it returns."""
