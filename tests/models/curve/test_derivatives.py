"""Every rule of differentiation, against central differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regcli.design.curve_formula import parse_curve
from regcli.models.curve.function import CurveFunction
from regcli.tables.expression import COMPARISONS, FUNCTIONS, OPERATORS

CURVES = [
    *(f"{function}(a*x + b)" for function in FUNCTIONS),
    *(f"(a + x) {operator} (b*x)" for operator in OPERATORS),
    *(f"(a*b + x) {operator} (a*x)" for operator in OPERATORS),
    *(f"a*(x {comparison} b)" for comparison in COMPARISONS),
    "abs(a*x - b)",
    "-a*(x - b)^2*pi",
]


@pytest.mark.parametrize("text", CURVES)
def test_derivatives_match_differences(text):
    formula = parse_curve(f"y ~ {text}", ["x", "y"], ())[1]
    function = CurveFunction(formula.expression, formula.parameters)
    columns = {"x": np.array([0.1, 0.3, 0.8, 1.2])}
    values = np.array([0.7, 0.4])
    nudges = 1e-6 * np.eye(2)
    above = function.tangent(columns, values + nudges).curve
    below = function.tangent(columns, values - nudges).curve
    assert_allclose(function.jacobian(columns, values).T, (above - below) / 2e-6, rtol=1e-6, atol=1e-9)
