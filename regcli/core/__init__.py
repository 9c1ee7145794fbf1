"""Errors, limits, text, reports as plain values, and the options. It uses only the standard library."""
