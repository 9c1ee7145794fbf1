"""Where arithmetic stops being exact. A tolerance of only one algorithm stands beside that algorithm."""

TINY = 1e-300
"""The least that a divisor, or the argument of a logarithm, is allowed to be."""
LAST_DIGITS = 1e-15
"""The share of a number that a few operations leave uncertain."""
ROUNDING = 5e-15
"""A column whose SD is at most this share of its size is constant: files often keep only 15 digits."""
SUM_ROUNDING = 1e-14
"""The share of its terms' size that a long sum leaves uncertain."""
EXACT_FIT = 1e-14
"""An SSE from cross-products that is under this share of the target's sum of squares is only rounding."""

DEPENDENT_LENGTH = 1e-7
"""A column that keeps less of its length, once others are taken out of it, follows from them."""
DEPENDENT_LENGTH_IN_A_FACTOR = 1e-11
"""A QR factor that was made from the rows keeps more digits, so there a column may keep this little."""
DEPENDENT_VARIANCE = 1e-10
"""Searches update cross-products many times, so there a column must keep this share of its variance."""
TRACE_OF_RIDGE = 1e-13
"""Added to a unit diagonal, it keeps a direction that has no weight from stopping a solver."""
