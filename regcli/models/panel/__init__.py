"""Absorbed effects and instruments, as in 'y ~ x | firm + year | d ~ z'.

An effect is a category with a value for each level, such as `firm`. Its 0/1 columns are never built. By the
Frisch–Waugh–Lovell theorem, the slopes are those of a regression in which the target and every column have
had their own fit on the effects taken out. What is left of them is said to be "within" the effects.

With instruments, the first stage fits each endogenous column (`d`) from the instruments (`z`) and the
exogenous columns (`x`). The second regresses the target on those fits, and its residuals use the true
columns.

No method names these estimators: `for_design` of `Ordinary` and `Generalised` picks them for such a formula.
Least squares has a closed form, so all that iterates is taking out two effects or more. The kind of errors is
chosen in `models/inference.py`, which unasked clusters by the first effect if that has enough levels.

A fit goes through the files in this order:

    estimators.py   drives the rest: once for least squares, and at each of Newton's steps for Poisson
    rows.py         numbers each row's levels, and drops the rows that the effects would fit exactly
    structure.py    counts the parameters that the effects amount to, for the degrees of freedom
    within.py       takes the effects out of every column, and reduces the rows to a small triangle
    projection.py   does the sparse algebra for that: each level's value, from sums by level
    stages.py       sorts the columns into endogenous, exogenous and instruments, and drops dependent ones
    regression.py   solves one or two stages of least squares from the triangle
    scores.py       gives `models/inference.py` the rows' scores, leverages and jackknife
    instruments.py  tests whether the instruments are strong, and whether they agree

A "mix" is a vector with a coefficient for each column of a `Within`. Fitted values and residuals are passed
around as mixes, so that they become rows only where rows are needed.
"""
