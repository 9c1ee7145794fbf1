"""The spline bases against scipy's B-splines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from regcli.numerics.splines import Spline

KNOTS = [(0.0, 1.0), (-1.0, 0.2, 0.3, 4.0), (0.0, 1.0, 1.0, 2.0, 2.0, 2.0, 5.0)]


def spline_and_peer(knots):
    mixing = np.random.default_rng(0).normal(size=(len(knots) + 2, 3))
    return Spline("bs", 3, knots, mixing), BSpline(np.pad(knots, 3, mode="edge"), mixing, 3)


@pytest.mark.parametrize("knots", KNOTS)
def test_columns_follow_the_b_splines_and_then_their_tangents(knots):
    spline, peer = spline_and_peer(knots)
    x = np.r_[knots, np.linspace(-2, 6, 50), np.nan]
    inside = x.clip(knots[0], knots[-1])
    assert_allclose(spline.columns(x).T, peer(inside) + (x - inside)[:, None] * peer(inside, nu=1))


@pytest.mark.parametrize("knots", KNOTS)
def test_pieces_have_the_derivatives_at_their_origins(knots):
    spline, peer = spline_and_peer(knots)
    weights = np.array([1.0, -2.0, 0.5])
    for piece in spline.pieces(weights):
        powers = range(len(piece.coefficients))
        derivatives = np.array([peer(piece.origin, nu=power) @ weights for power in powers])
        assert_allclose(piece.coefficients, derivatives / [1, 1, 2, 6][: len(powers)])
