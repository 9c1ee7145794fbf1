"""Plots of fits, as plain values for the terminal or an image to draw."""
