"""A model's inputs: columns, or expressions of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from regcli.core.fields import optional
from regcli.core.report import Expression
from regcli.numerics.arrays import Array
from regcli.numerics.splines import Spline
from regcli.tables.block import Block, Levels
from regcli.tables.columns import Column, number_label
from regcli.tables.comparisons import resolved
from regcli.tables.expression import COMPARISONS, columns_in, evaluate, spelt

MISSING_LEVEL = "(missing)"
SPLINES = ("ns", "bs", "s")
_SMOOTH_COLUMNS = 19
TRUTHS = ("FALSE", "TRUE")


@dataclass(frozen=True)
class Variable:
    name: str
    expression: Expression | None = None
    """It is None for the column of this name. ["C", x] and ["truth", comparison] make labels of values."""
    levels: tuple[str, ...] | None = None
    """It is None for a number. This and the fields below describe the training rows."""
    low: float = 0.0
    high: float = 0.0
    shift: float = 0.0
    scale: float = 1.0
    """Terms are made from (value − shift) / scale, which keeps their powers well conditioned."""
    fill: float | None = None
    """The value that takes the place of a gap, if gaps are imputed."""
    spline: Spline | None = optional()

    @property
    def is_smooth(self) -> bool:
        return self.spline is not None and self.spline.kind == "s"

    def filled(self, values: Array) -> Array:
        return values if self.fill is None else np.where(np.isnan(values), self.fill, values)

    @property
    def columns(self) -> list[str]:
        return columns_in(self.expression) if self.expression else [self.name]


def variable_for(expression: Expression, columns: Mapping[str, Column], name: str = "") -> Variable:
    """Make a variable whose values are not yet known. Without a `name`, it is named after its expression."""
    if expression[0] in SPLINES:
        return _spline_variable(expression, columns)
    is_labelled = expression[0] in ("C", "truth")
    inner = expression[1] if is_labelled else expression
    if inner[0] == "column" and columns[inner[1]].is_label:
        return Variable(inner[1], levels=())
    if expression[0] == "column":
        return Variable(inner[1])
    name = name or as_term(inner if expression[0] == "truth" else expression)
    while name in columns:
        name += "'"
    return Variable(name, resolved(expression, columns), () if is_labelled else None)


def _spline_variable(expression: Expression, columns: Mapping[str, Column]) -> Variable:
    """The expression is [kind, x], or [kind, x, ["number", df]]."""
    kind, argument, *options = expression
    size = options[0][1] if options else _SMOOTH_COLUMNS
    return Variable(as_term(expression), resolved(argument, columns), spline=Spline(kind, size))


def as_category(expression: Expression) -> Expression:
    """Wrap an expression so that its values are taken as labels."""
    return ["truth" if expression[0] in COMPARISONS else "C", expression]


def as_term(expression: Expression, backquotes: Mapping[str, str] = {}) -> str:
    """Spell an expression as a formula has it, where arithmetic needs I()."""
    text = spelt(expression, backquotes)
    return text if expression[0].isalnum() else f"I({text})"


def derive(block: Block, variables: Iterable[Variable], compared: Block | None = None) -> Block:
    """Add the variables that are not columns. Where one is undefined, as log(0) is, it is NaN."""
    derived = {v.name: v.expression for v in variables if v.expression and v.name not in block.positions}
    if not derived:
        return block
    positions = dict(block.positions)
    levels = dict(block.levels)
    values = np.vstack([block.values, np.empty((len(derived), len(block)))])
    for position, (name, expression) in enumerate(derived.items(), start=len(block.values)):
        positions[name] = position
        if expression[0] == "truth":
            values[position] = evaluate(expression[1], block, compared)
            levels[name] = Levels(TRUTHS)
        elif expression[0] == "C":
            values[position], levels[name] = _as_labels(evaluate(expression[1], block))
        else:
            numbers = evaluate(expression, block, compared)
            values[position] = np.where(np.isfinite(numbers), numbers, np.nan)
    return replace(block, positions=positions, values=values, levels=levels)


def _as_labels(numbers: Array) -> tuple[Array, Levels]:
    """Return each row's code, which is NaN for a gap, and the labels that the codes stand for."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    labels = [number_label(value) for value in distinct[~np.isnan(distinct)].tolist()]
    return np.where(np.isnan(numbers), np.nan, codes), Levels(labels)


def undefined(block: Block, variable: Variable) -> Array:
    """Mark the rows where a variable has no value, though no column of it has a gap."""
    has_gap = np.isnan(block.columns(variable.columns)).any(axis=0)
    return np.asarray(np.isnan(block[variable.name]) & ~has_gap)


def with_missing_level(block: Block, names: Iterable[str]) -> Block:
    """Give the gaps in these categories a level of their own."""
    levels = dict(block.levels)
    values = block.values.copy()
    for name in names:
        labels = list(dict.fromkeys([*levels[name].names, MISSING_LEVEL]))
        np.nan_to_num(values[block.positions[name]], copy=False, nan=labels.index(MISSING_LEVEL))
        levels[name] = Levels(labels)
    return replace(block, values=values, levels=levels)
