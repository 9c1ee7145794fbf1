"""Nonlinear least squares: the parameters of a written curve, such as `a*exp(-k*x) + c`, with no start given.

Read `estimator.py` first. It runs these stages, each of which has a file:

1. `search.py` finds starting values on a sample of the rows. It draws hundreds of random ones from
   `guesses.py`, and descends from the best of them.
2. `waves.py` and `steps.py` use all the rows for what a sample would miss and a descent cannot move: the
   frequency of a wave, by `periodogram.py`, and the place of a step.
3. `marquardt.py` descends from there to the least-squares estimate on all the rows.
4. The standard errors are those of the linear regression on the curve's derivatives, as in R's nls.
   `allowance.py` withholds them from a wave, a peak or a step that the search could have found in noise.

The stages share these:

- `function.py` evaluates the curve, and differentiates it exactly.
- `squares.py` has the sum of squared errors (SSE), over rows in memory or over all the rows. It solves for
  the parameters that the curve is linear in, so that only the others need a search.
- `features.py` finds the waves, peaks, steps and bends in a curve's expression.
- `origins.py` deals with columns that lie far from 0, as dates do.
- `fitted.py` has the result, which predicts and is saved.

Throughout, `values` are values of the parameters, r is the weighted residuals, and J is the weighted
Jacobian: the curve's derivatives by the parameters, with a row for each row of data. Most routines work on
many sets of values at once, which are the first axis of their arrays.
"""
