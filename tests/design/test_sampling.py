"""The sample that is drawn in one pass, for the profile and for explain."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from regcli.design.sampling import Sample
from regcli.numerics.parallel import total
from regcli.tables.block import Block

ROWS = 20_000
SIZE = 400
POSITIONS = np.arange(ROWS)
WEIGHTS = np.random.default_rng(0).lognormal(sigma=2, size=ROWS)


def drawn(block_count, weights):
    """Sample rows whose one column holds their positions."""
    samples = []
    for rows in np.array_split(POSITIONS, block_count):
        block = Block("rows", {"position": 0}, rows[None].astype(float), {}, lines=rows + 2, index=rows)
        samples.append(Sample.of(block, None if weights is None else weights[rows], SIZE, seed=0))
    return total(samples)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_sample_does_not_depend_on_the_blocks(weights):
    whole, whole_weights = drawn(1, weights).first(SIZE)
    merged, merged_weights = drawn(70, weights).first(SIZE)
    assert_array_equal(merged["position"], whole["position"])
    assert_array_equal(merged_weights, whole_weights)


def test_rows_in_order_are_indexed_by_their_positions():
    sample = drawn(70, None).in_order()
    assert len(sample) == SIZE
    assert_array_equal(sample.index, sample["position"])
    assert (np.diff(sample.index) > 0).all()


def test_a_weighted_sample_stands_for_all_the_rows():
    sample, weights = drawn(70, WEIGHTS).first(SIZE)
    assert WEIGHTS.argmax() in sample["position"]
    assert weights.sum() == pytest.approx(WEIGHTS.sum(), rel=0.15)
