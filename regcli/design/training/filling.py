"""Gaps that each fold fills with its own means, without a pass over the rows for each fold.

A filled column is the column with its gaps at zero, plus the fill times the indicator of its gaps. One
summary of both therefore serves every fill.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from regcli.design.design import Design
from regcli.design.matrix import MatrixMaker
from regcli.design.terms import Factor
from regcli.design.training.folds import Subset
from regcli.numerics.arrays import Array
from regcli.numerics.summary import Summary
from regcli.tables.block import Block

_CANCELLED = 1e-12
"""A column that filling leaves with less than this share of its sum of squares is constant."""


@dataclass(frozen=True, eq=False)
class _WithGaps(Design):
    """Its summaries also have the indicators of some variables' gaps, just before the target."""

    gapped: tuple[str, ...] = ()

    @cached_property
    def keys(self) -> tuple[Hashable, ...]:
        *own, target = super().keys
        return *own, *(("gap", name) for name in self.gapped), target

    def _summarised_columns(self, maker: MatrixMaker, block: Block) -> Array:
        columns = super()._summarised_columns(maker, block)
        return np.vstack([columns[:-1], np.isnan(block.columns(self.gapped)), columns[-1]])


def filled_summary(subset: Subset, design: Design, gapped: Sequence[str], factored: bool) -> Summary:
    """For a design without powers or interactions."""
    at_zero = design.with_variables({name: {"fill": design.variables[name].shift} for name in gapped})
    shared = _WithGaps(
        **{item.name: getattr(at_zero, item.name) for item in fields(Design)}, gapped=tuple(gapped)
    )
    both, width = subset.summary(shared, factored), len(design.products)
    mixing = np.zeros((len(both.keys), width + 1))
    mixing[:width, :width], mixing[-1, -1] = np.eye(width), 1
    for row, variable in enumerate(map(design.variables.__getitem__, gapped), start=width):
        assert variable.fill is not None
        column = design.products.index((Factor(variable.name),))
        mixing[row, column] = (variable.fill - variable.shift) / variable.scale
    filled = replace(both.mixed(mixing), keys=design.keys)
    return filled.levelled(filled.squares < _CANCELLED * (both.squares @ mixing**2))


def with_means_of(subset: Subset, design: Design, gapped: Sequence[str]) -> Design:
    """The design with these rows' means as its fills."""

    def values_and_counts(block: Block) -> Array:
        values, repeats = block.columns(gapped), design.repeats(block)
        both = np.vstack([np.nan_to_num(values), ~np.isnan(values)])
        return both if repeats is None else both * repeats

    totals, counts = subset.sums(("fills", *gapped), values_and_counts).reshape(2, -1)
    means = (totals / np.maximum(counts, 1)).tolist()
    return design.with_variables({name: {"fill": mean} for name, mean in zip(gapped, means, strict=True)})
