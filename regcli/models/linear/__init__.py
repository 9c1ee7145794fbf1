"""What all models with a linear predictor share. There is no estimator here.

Those of `least_squares`, `generalised`, `robust`, `smooth` and `panel` take what they need, in this order:

- `coordinates.py` standardises the terms that penalties and gradient steps act on, and restates the result
  as coefficients of the design's matrix. It also turns λ into the weights of the L1 and L2 penalties.
- `descent.py` runs the iterative solver that `--solver` names, and warns if it stops short of the optimum.
- `dependence.py` names the terms that were dropped, and finds which new rows that leaves unpredicted.
- `coefficients.py` has the result, which predicts, is saved and makes the table of estimates.

A `basis` is a matrix that turns a solver's coordinates into the intercept and slopes of the design's matrix.
"""
