"""A model's inputs: columns, or expressions of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from regcli.compute.arrays import Array
from regcli.reading.block import Block, Levels
from regcli.reading.columns import number_label
from regcli.reading.expression import Expression, columns_in, evaluate

MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class Variable:
    name: str
    expression: Expression | None = None
    """None for the column of this name."""
    levels: tuple[str, ...] | None = None
    """None for a number. The rest describes the training rows."""
    low: float = 0.0
    high: float = 0.0
    shift: float = 0.0
    scale: float = 1.0
    """Terms are made from (value − shift) / scale, which keeps their powers well conditioned."""
    fill: float | None = None

    @property
    def columns(self) -> list[str]:
        return columns_in(self.expression) if self.expression else [self.name]


def derive(block: Block, variables: Iterable[Variable]) -> Block:
    """Add the variables that are not columns. Where one is undefined, as log(0) is, it is NaN."""
    derived = [variable for variable in variables if variable.expression]
    if not derived:
        return block
    positions, levels = dict(block.positions), dict(block.levels)
    values = np.vstack([block.values, np.empty((len(derived), len(block)))])
    for position, variable in enumerate(derived, start=len(block.values)):
        assert variable.expression is not None
        positions[variable.name] = position
        if variable.levels is None:
            result = evaluate(variable.expression, block)
            values[position] = np.where(np.isfinite(result), result, np.nan)
        else:
            numbers = block[variable.columns[0]]
            distinct, codes = np.unique(numbers, return_inverse=True)
            values[position] = np.where(np.isnan(numbers), np.nan, codes)
            levels[variable.name] = Levels([number_label(v) for v in distinct[~np.isnan(distinct)].tolist()])
    return replace(block, positions=positions, values=values, levels=levels)


def undefined(block: Block, variable: Variable) -> Array:
    """The rows where a variable has no value, though no column of it has a gap."""
    return np.asarray(np.isnan(block[variable.name]) & ~np.isnan(block.columns(variable.columns)).any(axis=0))


def with_missing_level(block: Block, names: Iterable[str]) -> Block:
    """Give the gaps in these categories a level of their own."""
    levels, values = dict(block.levels), block.values.copy()
    for name in names:
        labels = list(dict.fromkeys([*levels[name].names, MISSING_LEVEL]))
        np.nan_to_num(values[block.positions[name]], copy=False, nan=labels.index(MISSING_LEVEL))
        levels[name] = Levels(labels)
    return replace(block, values=values, levels=levels)
