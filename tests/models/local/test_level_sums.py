"""Local lines that are summed level by level, against least squares on every column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regcli.models.local.level_sums import LevelSums, largest_category


def indicators(codes, levels):
    return np.eye(levels)[codes]


def shortest_line(points, y, query, sharpness):
    weights = np.exp(-sharpness * np.square(points - query).sum(axis=1) / 2)
    mean_x = np.average(points, axis=0, weights=weights)
    mean_y = np.average(y, weights=weights)
    roots = np.sqrt(weights)
    slopes = np.linalg.lstsq((points - mean_x) * roots[:, None], (y - mean_y) * roots, rcond=1e-9)[0]
    return mean_y + (query - mean_x) @ slopes


def test_the_largest_of_neighbouring_categories_is_found():
    rows = np.arange(30)
    points = np.column_stack([rows / 7, indicators(rows % 2, 2), indicators(rows % 5, 5), rows % 3 == 0])
    assert largest_category(points) == slice(3, 8)


def test_columns_that_leave_a_row_unmarked_are_no_category():
    assert largest_category(indicators(np.arange(30) % 5, 5)[:, 1:]) == slice(0, 0)


@pytest.mark.parametrize("extra", ["crossed", "nested", "constant within levels", "nothing"])
def test_lines_are_the_shortest_that_fit_even_for_a_level_with_no_rows(extra):
    random = np.random.default_rng(0)
    codes = np.r_[random.integers(11, size=200), np.arange(12)]
    columns = {
        "crossed": np.column_stack([random.normal(size=212), indicators(random.integers(3, size=212), 3)]),
        "nested": np.column_stack([random.normal(size=212), indicators(codes % 3, 3)]),
        "constant within levels": np.column_stack([random.normal(size=212), np.sin(codes)]),
        "nothing": np.empty((212, 0)),
    }
    points, queries = np.split(np.column_stack([columns[extra], indicators(codes, 12)]), [200])
    y = np.cos(codes[:200]) + random.normal(size=200)
    sharpnesses = np.array([0.1, 2.0])
    expected = [[shortest_line(points, y, query, each) for query in queries] for each in sharpnesses]
    assert_allclose(LevelSums(points, y, None).predict(queries, sharpnesses), expected, atol=1e-9)
