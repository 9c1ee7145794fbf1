"""Each family's derivatives are those of its deviance, and stay finite far out in the tails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regcli.models.generalised.negbin import NegativeBinomial
from regcli.numerics import categorical
from regcli.numerics.families import GAUSSIAN, Gamma, Poisson
from regcli.numerics.links import Identity, Log, Logit, Probit

COUNTS, SHARES = np.array([0.0, 1, 7, 30]), np.array([0, 0.25, 0.5, 1])
CASES = [
    (GAUSSIAN, COUNTS),
    *((kind(link), COUNTS + (kind is Gamma)) for kind in (Poisson, Gamma) for link in (Log(), Identity())),
    (NegativeBinomial(Log(), 1.5), COUNTS),
    *((categorical.Binomial(link), SHARES.round()) for link in (Logit(), Probit())),
    *((categorical.GroupedBinomial(link), SHARES) for link in (Logit(), Probit())),
]


@pytest.mark.parametrize(("family", "y"), CASES, ids=lambda value: getattr(value, "distribution", ""))
def test_derivatives(family, y):
    eta, step = np.array([[0.3, 2.5, 1.2, 0.8]]), 1e-5
    slope = (family.deviance(y, eta - step) - family.deviance(y, eta + step)) / (4 * step)
    bend = (family.score(y, eta - step) - family.score(y, eta + step)) / (2 * step)
    assert_allclose(family.score(y, eta)[0], slope, 1e-7)
    assert_allclose(family.curvature(y, eta)[0], bend, 1e-7, 1e-9)


@pytest.mark.parametrize("link", [Logit(), Probit()])
def test_a_row_far_on_the_wrong_side_still_pulls(link):
    family, y, eta = categorical.Binomial(link), np.array([1.0, 0, 1]), np.array([[-300.0, 300, 300]])
    assert np.isfinite(family.deviance(y, eta)).all() and np.isfinite(family.information(y, eta)).all()
    assert list(np.sign(family.score(y, eta)[0].round())) == [1, -1, 0]
