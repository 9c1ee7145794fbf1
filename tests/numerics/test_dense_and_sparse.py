"""Each operation on a matrix gives the same numbers whether the matrix is dense or sparse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from regcli.numerics import matrix

ROWS = np.array([[1.0, 0, 2], [0, 0, 0], [0, -3, 1], [4, 0, 0], [1, 5, -2]])
ROWS_WITH_ONES = np.column_stack([np.ones(5), ROWS])
WEIGHTS = np.array([1.0, 2, 0.5, 0, 3])


@pytest.fixture(params=[np.array, csr_array], ids=["dense", "sparse"])
def x(request):
    return request.param(ROWS)


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (matrix.with_ones, ROWS_WITH_ONES),
        (lambda x: matrix.stacked([x, x]), np.vstack([ROWS, ROWS])),
        (lambda x: matrix.take_rows(x, np.array([4, 0])), ROWS[[4, 0]]),
        (lambda x: matrix.scaled_rows(x, WEIGHTS), np.diag(WEIGHTS) @ ROWS),
        (lambda x: matrix.scaled_columns(x, WEIGHTS[:3]), ROWS @ np.diag(WEIGHTS[:3])),
        (lambda x: matrix.weighted_cross(x, WEIGHTS), ROWS.T @ np.diag(WEIGHTS) @ ROWS),
    ],
)
def test_a_matrix_keeps_its_kind(x, operation, expected):
    result = operation(x)
    assert isinstance(result, np.ndarray) == isinstance(x, np.ndarray)
    assert_allclose(matrix.dense(result), expected)


def test_lengths(x):
    assert_allclose(matrix.row_lengths(x), np.linalg.norm(ROWS, axis=1))
    assert_allclose(matrix.column_lengths(x), np.linalg.norm(ROWS, axis=0))


def test_sums_by_group(x):
    sums = np.zeros((2, 3))
    matrix.add_by_group(sums, np.array([0, 1, 1, 0, 1]), x)
    assert_allclose(sums, [[5, 0, 2], [1, 2, -1]])


def test_cross_products_with_an_intercept(x):
    expected = ROWS_WITH_ONES.T @ np.diag(WEIGHTS) @ ROWS_WITH_ONES
    assert_allclose(matrix.weighted_cross_with_ones(x, WEIGHTS), expected)


def test_normal_equations(x):
    coefficients = np.array([1.0, -2, 3])
    cross = matrix.weighted_cross(x, WEIGHTS)
    assert_allclose(matrix.solve_cross(cross, cross @ coefficients), coefficients)


def test_row_forms(x):
    roots = np.random.default_rng(0).normal(size=(2, 3, 4))
    expected = np.einsum("ni,kir,ljr,nj->kln", ROWS, roots, roots, ROWS)
    assert_allclose(matrix.RowForms(roots).of(x), expected)
