"""Least squares, with and without a penalty.

Most fits need only the rows' `Summary`: their means, and their cross-products or a QR factor. The algebra on
it is in `numerics/solvers/direct.py`, and for an L1 penalty in `active_set.py` and `working_set.py` there.

Read `ordinary.py` first. It is `--method ols`, and runs these stages:

1. `routes.py` chooses the fastest way to solve that keeps the digits.
2. `exact.py` solves in closed form, and drops dependent terms. The generalised and robust models call it
   too, to learn which terms can be determined.
3. `refinement.py` wins back the last digits, where that is cheap or many may have been lost.
4. `models/inference.py` gives the standard errors.

Beside it are:

- `penalised.py`, which is ridge, lasso and elastic net.
- `squared_error.py`, which has what both estimators share: their figures, and a run of an iterative solver.
- `grouped.py`, a shortcut for `--by` that fits many small groups at once.

`Ordinary.for_design` sends a formula with bars to `models/panel`, and one with `s()` to `models/smooth`.

Throughout, `values` are the intercept and then the slopes. `inverse` is a root of an inverse: an F for which
F Fᵀ inverts the cross-products.
"""
