"""Robust covariances, F · meat · Fᵀ, from the rows' scores.

A method describes its rows in `scores`. `meat` sums their products for independent rows or a series, and
`clusters` for clusters. `models/inference.py` chooses among those.

The "bread" is F, a root of the textbook's: F Fᵀ inverts the information. The scores are multiplied by F
before they are summed, which is called whitening, so the meat is near the identity if the model's variance
is right and its dispersion is 1. A direction is "blind" if one row or cluster fits it alone: the residuals
then say nothing of its variance, and the errors that rest on it are withheld.
"""
