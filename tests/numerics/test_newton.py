"""The one Newton driver, on functions of a single number."""

import numpy as np
import pytest

from regcli.numerics.solvers import newton
from regcli.numerics.solvers.objective import Point


class Hyperbola(newton.Problem):
    """The loss √(1 + w²). Beyond |w| = 1, every full Newton step overshoots further."""

    def step_from(self, point):
        return newton.Step(point, -point.w * (1 + point.w**2))

    def trial(self, w, is_full_step):
        return Point(w, float(np.hypot(1, w[0])))


class Undefined(Hyperbola):
    def trial(self, w, is_full_step):
        return Point(w, np.nan)


START = Hyperbola().trial(np.array([5.0]), is_full_step=True)


def is_tiny(step):
    return abs(step.change[0]) < 1e-12


def test_halving_tames_steps_that_overshoot():
    outcome = newton.minimise(Hyperbola(), START, is_tiny, most_steps=30)
    assert outcome.last_step is not None
    assert outcome.point.w[0] == pytest.approx(0, abs=1e-12)


def test_running_out_of_steps_is_told_from_stopping():
    outcome = newton.minimise(Hyperbola(), START, is_tiny, most_steps=1)
    assert outcome.last_step is None
    assert outcome.point.value < START.value


def test_a_step_that_no_halving_mends_is_not_taken():
    assert newton.minimise(Undefined(), START, is_tiny, most_steps=2).point is START
