"""The choice of a route to least squares."""

from types import SimpleNamespace

import pytest

from regcli.core import limits
from regcli.models.least_squares.routes import Route, choose_route
from regcli.models.linear.coordinates import PenaltyWeights

TALL = SimpleNamespace(is_wide=False, width=5, summary=SimpleNamespace(factored=False))
WIDE = SimpleNamespace(is_wide=True, width=500, summary=SimpleNamespace(factored=True))
VERY_WIDE = SimpleNamespace(is_wide=True, width=limits.TERMS + 1, summary=SimpleNamespace(factored=True))
RIDGE = PenaltyWeights(l1=0.0, l2=1.0)
LASSO = PenaltyWeights(l1=1.0, l2=0.0)
ZERO_PENALTY = PenaltyWeights(l1=0.0, l2=0.0)


@pytest.mark.parametrize(("solver", "route"), [("normal", Route.GRAM), ("qr", Route.QR), ("svd", Route.SVD)])
@pytest.mark.parametrize("penalty", [None, RIDGE])
def test_a_named_solver_is_obeyed(solver, route, penalty):
    assert choose_route(TALL, solver, penalty) is route


@pytest.mark.parametrize(
    ("data", "penalty", "route"),
    [
        (TALL, None, Route.GRAM_THEN_QR),
        (TALL, RIDGE, Route.GRAM_THEN_QR),
        (TALL, LASSO, Route.ACTIVE_SET),
        (WIDE, None, Route.QR),
        (WIDE, RIDGE, Route.DUAL),
        (WIDE, LASSO, Route.ACTIVE_SET),
        (WIDE, ZERO_PENALTY, Route.GRAM_THEN_QR),
        (VERY_WIDE, ZERO_PENALTY, Route.DUAL),
    ],
)
def test_the_shape_and_the_penalty_decide_otherwise(data, penalty, route):
    assert choose_route(data, "auto", penalty) is route


def test_a_small_fit_takes_the_most_exact_route():
    assert choose_route(TALL, "auto", is_small=True) is Route.QR
