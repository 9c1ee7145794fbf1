"""Generalised linear models: logistic, Poisson, gamma and their kin.

A fit minimises the deviance over 2n, plus any penalty, by Newton's method with step halving. The steps use
the loss's own Hessian. The standard errors use its expectation, the information, as R's glm does.

One estimator is built in three layers, each a subclass of the one before:

1. `objective.py` says what is minimised, and in which coordinates. `routes.py` has the ways in which that is
   computed from the rows.
2. `optimiser.py` says where Newton's method starts and when it stops. The loop itself is in
   `numerics/solvers/newton.py`. `separation.py` explains a fit that runs off to infinity.
3. `glm.py` reports the fit, with the deviance and dispersion from `likelihood.py`. It hands the rows' scores
   to `models/inference.py`, which chooses and computes the standard errors, clustered ones included.

Most methods are that estimator with a family from `numerics/families.py`. Three subclass it:

- `negbin.py` alternates between the coefficients and the negative binomial's θ.
- `softmax.py` has a linear predictor for each class.
- `ordinal.py` has one for each threshold between classes, and they share their slopes.

A formula with absorbed effects goes to `models/panel` instead, by `Generalised.for_design`.

Throughout, `eta` is the linear predictors, as (outputs, rows), and `strength` is the penalty's λ. `w` is
never weights: it is the coefficients in the solver's coordinates, which `_coefficients` turns into the
design's.
"""
