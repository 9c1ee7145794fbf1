"""Penalised smooths, as in `y ~ s(x) + z`, and the additive model (GAM) that chooses its own terms.

A smooth is a linear regression on the columns of a spline, with a ridge on each column. `numerics/splines.py`
makes those columns uncorrelated and ever rougher, so the penalty on bending is a weighted sum of squared
coefficients. A column's ridge is its roughness times the stiffness of its term, which mgcv calls the
smoothing parameter. A shrunk coefficient counts as only part of one, and the sum of those parts is a term's
effective degrees of freedom (edf).

These files fit a given set of terms:

- `penalties.py` says how rough each column is, and which columns share a stiffness.
- `stiffness.py` chooses each stiffness by restricted maximum likelihood (REML), for a quadratic loss.
- `line.py` applies that to least squares, whose loss is quadratic already.
- `likelihood.py` applies it to a generalised model, between Newton steps.
- `significance.py` tests each smooth, and reports it in one line in place of its coefficients.

These choose the terms, for `--method gam`:

- `gam.py` starts from a smooth of each number, and adds interactions while the leave-one-out deviance falls.
- `interactions.py` screens all the pairs of variables by score tests, so that only a few need be fitted.
"""
