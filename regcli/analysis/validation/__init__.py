"""Held-out errors, and tuning by them."""
