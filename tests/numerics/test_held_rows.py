"""The Hessian that is known by its products."""

import numpy as np
from numpy.testing import assert_allclose

from regcli.numerics.arrays import Batch
from regcli.numerics.solvers.held_rows import HeldRows, RowCurvature


def test_the_rough_inverse_is_exact_for_correlated_columns_under_even_weights():
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 4)) + random.normal(size=(50, 1))
    held = HeldRows(Batch(x, np.zeros(50), None, np.arange(50)))
    hessian = RowCurvature(held, np.outer([1.0, 3.0], np.ones(50)), None, ridge=0.5)
    w = random.normal(size=8)
    assert_allclose(hessian.rough_inverse()(hessian @ w), w)
