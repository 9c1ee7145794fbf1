"""Gaps that each fold fills with its own means, without a pass over the rows for each fold.

A filled column is the column with its gaps at zero, plus the fill times the indicator of its gaps. One
summary of both therefore serves every fill.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regcli.design.design import Design
from regcli.design.terms import Factor
from regcli.design.training.folds import Subset
from regcli.design.training.summaries import Summariser
from regcli.numerics.arrays import Array
from regcli.numerics.summary import Summary
from regcli.tables.block import Block

_CANCELLED = 1e-12
"""A column that filling leaves with less than this share of its sum of squares is constant."""


def filled_summary(subset: Subset, design: Design, gapped: Sequence[str], factored: bool) -> Summary:
    """Summarise the rows with the design's fills. The design must have no powers or interactions."""
    gaps_at_zero = design.with_variables({name: {"fill": design.variables[name].shift} for name in gapped})
    with_indicators = subset.summary(Summariser(gaps_at_zero, gapped), factored)
    mixing = _mixing_matrix(design, gapped)
    filled = replace(with_indicators.mixed(mixing), keys=design.keys)
    uncancelled_squares = with_indicators.squares @ mixing**2
    return filled.levelled(filled.squares < _CANCELLED * uncancelled_squares)


def _mixing_matrix(design: Design, gapped: Sequence[str]) -> Array:
    """Make the matrix that turns [columns, indicators of gaps, target] into [filled columns, target]."""
    width = len(design.products)
    mixing = np.zeros((width + len(gapped) + 1, width + 1))
    mixing[:width, :width] = np.eye(width)
    mixing[-1, -1] = 1
    for indicator, name in enumerate(gapped, start=width):
        variable = design.variables[name]
        assert variable.fill is not None
        column = design.products.index((Factor(name),))
        mixing[indicator, column] = (variable.fill - variable.shift) / variable.scale
    return mixing


def with_means_of(subset: Subset, design: Design, gapped: Sequence[str]) -> Design:
    """Give the design these rows' means as its fills."""

    def values_and_counts(block: Block) -> Array:
        values = block.columns(gapped)
        stacked = np.vstack([np.nan_to_num(values), ~np.isnan(values)])
        repeats = design.repeats(block)
        return stacked if repeats is None else stacked * repeats

    totals, counts = subset.sums(("fills", *gapped), values_and_counts).reshape(2, -1)
    means = (totals / np.maximum(counts, 1)).tolist()
    return design.with_variables({name: {"fill": mean} for name, mean in zip(gapped, means, strict=True)})
