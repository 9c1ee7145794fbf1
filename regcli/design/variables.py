"""A model's inputs: columns, or expressions of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.core.fields import optional
from regcli.core.report import Expression
from regcli.design.bands import as_bands
from regcli.design.term_functions import is_scaled, keywords_of
from regcli.numerics.arrays import Array
from regcli.numerics.splines import Spline
from regcli.tables.block import Block, Levels
from regcli.tables.columns import Column, number_label
from regcli.tables.comparisons import resolved
from regcli.tables.expression import CONDITIONS, columns_in, evaluate, is_operation, spelt

MISSING_LEVEL = "(missing)"
SPLINES = ("ns", "bs", "s")
_SMOOTH_COLUMNS = 19
TRUTHS = ("FALSE", "TRUE")
CATEGORIES = ("C", "factor", "cut", "truth")
"""A formula's expression with one of these heads gives labels."""
_FACTOR_DIGITS = 15
"""As in R, computed values that agree to so many digits are one level, so that 0.1 + 0.2 is 0.3."""


@dataclass(frozen=True)
class Variable:
    name: str
    expression: Expression | None = None
    """It is None for the column of this name. The heads "C", "factor", "bands" and "truth" make labels."""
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

    @cached_property
    def is_scaled(self) -> bool:
        return self.expression is not None and is_scaled(self.expression)

    @property
    def is_computed_category(self) -> bool:
        """Whether its levels are worked out from its columns, and are not simply a column's values."""
        return self.expression is not None and self.expression[0] in ("truth", "factor", "bands")

    @property
    def bands(self) -> dict[str, Expression]:
        """The condition of each of its bands, from the lowest up, if it is made by cut()."""
        if self.expression is None or self.expression[0] != "bands":
            return {}
        return {label: condition for _, label, condition in self.expression[1:]}

    def filled(self, values: Array) -> Array:
        return values if self.fill is None else np.where(np.isnan(values), self.fill, values)

    @property
    def columns(self) -> list[str]:
        return columns_in(self.expression) if self.expression else [self.name]


def variable_for(expression: Expression, columns: Mapping[str, Column], name: str = "") -> Variable:
    """Make a variable whose values are not yet known. Without a `name`, it is named after its expression."""
    if expression[0] in SPLINES:
        return _spline_variable(expression, columns)
    is_labelled = expression[0] in CATEGORIES
    inner = expression[1] if is_labelled else expression
    if expression[0] != "cut" and inner[0] == "column" and columns[inner[1]].is_label:
        return Variable(inner[1], levels=())
    if expression[0] == "column":
        return Variable(inner[1])
    name = name or as_term(inner if expression[0] == "truth" else expression)
    while name in columns:
        name += "'"
    return Variable(name, _computable(expression, columns), () if is_labelled else None)


def _computable(expression: Expression, columns: Mapping[str, Column]) -> Expression:
    """Restate an expression as it was typed in the nodes that are computed and saved."""
    return resolved(
        _with_unit_scales(as_bands(expression) if expression[0] == "cut" else expression), columns
    )


def _with_unit_scales(expression: Expression) -> Expression:
    """Give each scale() a centre of 0 and a spread of 1, until the training rows give theirs."""
    if expression[0] != "scale":
        return [_with_unit_scales(part) if isinstance(part, list) else part for part in expression]
    switched_off = keywords_of(expression)
    centre = None if "center" in switched_off else 0.0
    spread = None if "scale" in switched_off else 1.0
    return ["scale", expression[1], centre, spread]


def _spline_variable(expression: Expression, columns: Mapping[str, Column]) -> Variable:
    """The expression is [kind, x], with its df or its knots as any further item."""
    kind, argument, *options = expression
    match options:
        case [["=", "knots", ["c", *knots]]]:
            spline = Spline.with_inner_knots(kind, [knot for _, knot in knots])
        case [["number", size]]:
            spline = Spline(kind, size)
        case _:
            spline = Spline(kind, _SMOOTH_COLUMNS)
    return Variable(as_term(expression), _computable(argument, columns), spline=spline)


def as_category(expression: Expression) -> Expression:
    """Wrap an expression so that its values are taken as labels."""
    return ["truth" if expression[0] in CONDITIONS else "C", expression]


def as_term(expression: Expression, backquotes: Mapping[str, str] = {}) -> str:
    """Spell an expression as a formula has it, where arithmetic needs I()."""
    text = spelt(expression, backquotes)
    return f"I({text})" if is_operation(expression) else text


def derive(block: Block, variables: Iterable[Variable], compared: Block | None = None) -> Block:
    """Add the variables that are not columns. Where one is undefined, as log(0) is, it is NaN."""
    derived = {v.name: v.expression for v in variables if v.expression and _needs_deriving(v, block)}
    if not derived:
        return block
    added = [name for name in derived if name not in block.positions]
    positions = {**block.positions, **{name: place for place, name in enumerate(added, len(block.values))}}
    levels = dict(block.levels)
    values = np.vstack([block.values, np.empty((len(added), len(block)))])
    steady = block if compared is None else compared  # a nudge moves no row to another level
    for name, expression in derived.items():
        position = positions[name]
        match expression:
            case ["truth", condition]:
                values[position] = evaluate(condition, block, compared)
                levels[name] = Levels(TRUTHS)
            case ["C", argument]:
                values[position], levels[name] = _as_labels(evaluate(argument, block))
            case ["factor", argument]:
                values[position], levels[name] = _as_rounded_labels(evaluate(argument, steady))
            case ["bands", *bands]:
                is_within = [evaluate(condition, steady) == 1 for _, _, condition in bands]
                values[position] = np.select(is_within, np.arange(len(bands), dtype=float), np.nan)
                levels[name] = Levels([label for _, label, _ in bands])
            case _:
                numbers = evaluate(expression, block, compared)
                values[position] = np.where(np.isfinite(numbers), numbers, np.nan)
    return replace(block, positions=positions, values=values, levels=levels)


def _needs_deriving(variable: Variable, block: Block) -> bool:
    """A block that has a scaled variable may have it by the centre and the spread of other rows."""
    if variable.name not in block.positions:
        return True
    return variable.is_scaled and block.positions.keys() >= set(variable.columns)


def _as_labels(numbers: Array) -> tuple[Array, Levels]:
    """Return each row's code, which is NaN for a gap, and the labels that the codes stand for."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    labels = [number_label(value) for value in distinct[~np.isnan(distinct)].tolist()]
    return np.where(np.isnan(numbers), np.nan, codes), Levels(labels)


def _as_rounded_labels(numbers: Array) -> tuple[Array, Levels]:
    distinct, codes = np.unique(np.where(np.isfinite(numbers), numbers, np.nan), return_inverse=True)
    rounded = [
        value if value.is_integer() else float(f"{value:.{_FACTOR_DIGITS}g}") for value in distinct.tolist()
    ]
    return _as_labels(np.array(rounded)[codes])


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
