"""Robust covariances, F · meat · Fᵀ, from the rows' scores.

A method describes its rows in `scores`. `meat` sums their products for independent rows or a series, and
`clusters` for clusters. `models/inference.py` chooses among those.
"""
