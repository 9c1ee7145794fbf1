"""Lines that outliers cannot drag: Huber's M-estimate, and quantile regression.

Robust standard errors are another matter, and are in `models/sandwich`.

Read `line.py` first. It runs these stages for both losses:

1. It starts from least squares on a target whose wild values are pulled in.
2. `terms.py` restates the columns as terms of unit size, so that one tolerance suits all the coefficients.
3. The loss's own file finds the correction: the coefficients of those terms, fitted to the start's
   residuals. The fit is the start plus the correction, and is no approximation.
4. The loss's slope and curvature at each residual play the parts of a likelihood's score and information,
   from which `models/inference.py` makes the standard errors.

The losses are:

- `huber.py`, which reweights least squares until the steps are negligible.
- `quantile.py`, which solves a linear program exactly, by `numerics/solvers/pinball.py`.

A `width` is in the residuals' units. For Huber it is where the loss turns straight. For a quantile it is the
bandwidth of the kernel that estimates the residuals' density, and only the standard errors depend on it.
"""
