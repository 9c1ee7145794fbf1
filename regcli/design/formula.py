"""A formula's target and terms, from its parsed sides."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from regcli.core import limits
from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.design.curve_formula import CurveFormula
from regcli.design.term_functions import VariableReader
from regcli.design.variables import SPLINES
from regcli.design.wilkinson import expand
from regcli.tables.expression import columns_in, spelt
from regcli.tables.syntax import Node

WrittenFactor = tuple[Expression, tuple[int, ...]]
"""A variable with its powers: one, or several for poly(). ["C", column] is a column taken as labels."""


@dataclass
class Formula:
    target: Expression
    """["cbind", successes, failures] stands for grouped binomial data."""
    terms: list[list[WrittenFactor]]
    intercept: bool = True
    offsets: list[Expression] = field(default_factory=list)
    surfaces: list[tuple[Expression, Expression]] = field(default_factory=list)
    """Each s(x, z), whose terms are s(x), s(z) and their interaction."""
    curve: CurveFormula | None = None
    """Its terms are then just the columns that it uses."""
    effects: list[list[str]] = field(default_factory=list)
    """The columns of each that is absorbed."""
    endogenous: list[list[WrittenFactor]] = field(default_factory=list)
    instruments: list[list[WrittenFactor]] = field(default_factory=list)

    @property
    def has_bars(self) -> bool:
        return bool(self.effects or self.instruments)


def read_target(tree: Node, reader: VariableReader) -> Expression:
    match expand(tree, reader).terms:
        case [[[function, *_]]] if function in ("poly", "offset", "surface", *SPLINES):
            name = "s" if function == "surface" else function
            raise UsageError(f"{name}() makes a term, and cannot be the target. Move it after the ~.")
        case [[target]]:
            return target
    raise UsageError("A formula has one target on its left. Wrap arithmetic in I().")


def read_terms(
    target: Expression, tree: Node, reader: VariableReader, dot: Sequence[str] = (), are_effects: bool = False
) -> Formula:
    """Read one part of the right side. A dot stands for the columns in `dot` that the target does not use."""
    in_target = columns_in(target)
    expansion = expand(tree, reader, [name for name in dot if name not in in_target], are_effects)
    formula = Formula(target, [], expansion.intercept)
    for variables in expansion.terms:
        _add_term(formula, variables)
    return formula


def _add_term(formula: Formula, variables: list[Expression]) -> None:
    match variables:
        case [["offset", argument]]:
            formula.offsets.append(argument)
        case [["surface", x, z]]:
            if x == z:
                raise UsageError("s(x, z) takes two different columns. Drop one.")
            first: WrittenFactor = (["s", x], (1,))
            second: WrittenFactor = (["s", z], (1,))
            formula.terms += [[first], [second], [first, second]]
            formula.surfaces.append((["s", x], ["s", z]))
        case _:
            formula.terms.append(list(map(_with_powers, variables)))


def _with_powers(variable: Expression) -> WrittenFactor:
    match variable:
        case ["poly", base, ["number", degree]]:
            return base, tuple(range(1, degree + 1))
        case ["^", base, ["number", int(power)]] if 0 < power <= limits.DEGREE:
            return base, (power,)
        case ["surface", *_]:
            raise UsageError("s(x, z) takes no interaction. Add it with a +.")
        case ["offset", _]:
            raise UsageError("An offset has no coefficient, so it takes no interaction. Add it with a +.")
        case ["cbind", *_]:
            raise UsageError("cbind() gives the target's successes and failures. Move it before the ~.")
        case ["number", _]:
            raise UsageError(
                f"The formula has the number {spelt(variable)} as a term. Wrap arithmetic in I()."
            )
    return variable, (1,)
