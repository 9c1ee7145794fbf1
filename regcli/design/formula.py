"""Wilkinson notation. formulaic expands the terms; each factor is then matched against a closed list."""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from regcli.core import limits
from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import listed, quoted
from regcli.design.curve_formula import CurveFormula
from regcli.tables.expression import TOKEN, Aliases, spelt, split_at

_ALLOWED = (
    "A formula may use columns, + - * / : ^, C(), I(), poly(x, degree), ns(x, df), bs(x, df), s(x), offset() "
    "and functions like log()."
)
_PIECE = re.compile(
    r"\w+\s*\(|\*\*\s*(?:-?[\d.]+|\(\s*-?[\d./]+\s*\))|[\d.]+[eE][-+]?\d+|\*\*|[<>=!]=|[\w.]+|\S"
)
DOT = re.compile(r"(?<![\w`])\.(?![\w`])")
"""It stands for the default features."""
_FEWEST_SPLINE_COLUMNS = {"ns": 1, "bs": 3, "s": 2}
_MOST_PRODUCTS = 10 * limits.TERMS
"""A third power makes each of its terms up to six times."""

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


def parse_formula(text: str, names: Sequence[str], default_features: Sequence[str]) -> Formula:
    """`default_features` is what a dot stands for."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    aliases = Aliases(names)
    safe = _read_as_meant(_checked(text, aliases))
    context = {"__formulaic_variables_available__": list(map(aliases.of_column, default_features))}
    try:
        parser = DefaultFormulaParser()
        _check_expansion(parser.get_ast(safe, context=context), len(default_features))
        parsed = parser.get_terms(safe, context=context)
        left, right = (
            [[factor.expr for factor in term.factors] for term in side] for side in (parsed.lhs, parsed.rhs)
        )
        if len(left) != 1 or len(left[0]) != 1:
            raise UsageError("A formula has one target on its left. Wrap arithmetic in I().")
        formula = Formula(_target(left[0][0], aliases), [], intercept=["1"] in right)
        for term in (term for term in right if term != ["1"]):
            _add_term(formula, [ast.parse(code, mode="eval").body for code in term], aliases)
    except FormulaicError as error:
        cause = aliases.reveal(str(error).split("\n")[0])
    except SyntaxError, RecursionError, ValueError, TypeError, LookupError, OverflowError:
        cause = "It is not well formed."
    else:
        return formula
    raise UsageError(f"Cannot read the formula {quoted(text)}. {cause} {_ALLOWED}")


def _check_expansion(tree: Any, dot: int) -> None:
    """Count the products that expanding would make, repeats included, and refuse before making too many."""
    nodes, counts = [tree], dict[int, int]()
    for node in nodes:
        nodes += getattr(node, "args", ())
    for node in reversed(nodes):
        symbol = node.operator.symbol if hasattr(node, "args") else None
        parts = [counts[id(part)] for part in getattr(node, "args", ())]
        if symbol in ("**", "^") and str(node.args[1]).isdigit():
            count = max(parts[0], 2) ** min(int(str(node.args[1])), 64)
        elif symbol in (":", "*"):
            count = math.prod(parts) + (sum(parts) if symbol == "*" else 0)
        else:
            count = dot if symbol == "." else sum(parts) or 1
        if count > _MOST_PRODUCTS + dot:
            raise UsageError(
                f"The formula expands to too many terms; the limit is {limits.TERMS:,}. "
                "Use fewer interactions, or name the columns that take part in them."
            )
        counts[id(node)] = count


def left_side(text: str) -> str:
    """Of a formula, whose names may hold a ~ too."""
    return split_at(text, "~")[0].strip()


def _checked(text: str, aliases: Aliases) -> str:
    text = re.sub(r",\s*(df|k)\s*=\s*(?=\d+\s*\))", ", ", text)  # as R's users write it
    sides = TOKEN.sub("x", text).split("~")
    if len(sides) != 2 or not all(map(str.strip, sides)):
        raise UsageError(f"{quoted(text)} is not a formula. Write one as 'y ~ a + b'.")
    if "&" in sides[0] + sides[1] or any(token[2] in ("and", "or") for token in TOKEN.finditer(text)):
        raise UsageError("In a formula, conditions combine by arithmetic, as in I((a > 0) * (b < 3)).")
    if found := re.search(r"[^\w\s.,+\-*/:^()<>=!]", "".join(sides)):
        raise UsageError(f"The formula holds {quoted(found[0])}. {_ALLOWED} Put odd names in `backquotes`.")
    try:
        return aliases.hide(text)
    except UsageError as error:
        unknown = [token[2] for token in TOKEN.finditer(text) if token[2] and not aliases.knows(token[2])]
        is_arithmetic = re.search(r"[*/^]", sides[1])
        if is_arithmetic and (len(set(unknown)) > 1 or (unknown and len(unknown[0]) <= 2)):
            names = listed(dict.fromkeys(unknown))
            raise UsageError(
                f"{error} To fit {names} as parameters, use --curve in place of --formula."
            ) from None
        raise


def _read_as_meant(text: str) -> str:
    """Mend or refuse what formulaic would quietly ignore: x^2, and a 0 or 1 within parentheses."""
    pieces: list[str] = []
    depth, tokens = 0, iter(_PIECE.findall(text))
    for token in tokens:
        if token.endswith("(") and token != "(":  # a call is one variable
            opened = 1
            while opened and (inner := next(tokens, "")):
                token, opened = f"{token} {inner}", opened + inner.count("(") - inner.count(")")
        elif token == ")" and len(pieces) > 1 and pieces[-2] == "(" and pieces[-1][0].isalpha():
            token, depth = pieces.pop(), depth - 1  # (x) is x
            pieces.pop()
        elif token in "()":
            depth += 1 if token == "(" else -1
        elif token.startswith("**") and pieces and pieces[-1][0].isalpha():
            token = f"I({pieces.pop()}{token})"
        elif token in ("0", "1") and depth:
            raise UsageError("Write the 0, 1 or -1 that sets the intercept outside any parentheses.")
        elif token[0] in "<>=!":
            raise UsageError("In a formula, a comparison goes inside I(), as in I(age > 40).")
        pieces.append(token)
    return " ".join(pieces)


def _target(code: str, aliases: Aliases) -> Expression:
    match ast.parse(code, mode="eval").body:
        case ast.Call(ast.Name("cbind"), [successes, failures], []):
            return ["cbind", aliases.expression(successes), aliases.expression(failures)]
        case node:
            return _variable(node, aliases)


def _variable(node: ast.expr, aliases: Aliases) -> Expression:
    match node:
        case ast.Call(ast.Name("C" | "factor"), [ast.Name() as column], []):
            return ["C", aliases.expression(column)]
    return aliases.expression(node)


def _add_term(formula: Formula, factors: list[ast.expr], aliases: Aliases) -> None:
    match factors:
        case [ast.Call(ast.Name("offset"), [argument], [])]:
            formula.offsets.append(aliases.expression(argument))
        case [ast.Call(ast.Name("s"), [first, second], [])] if not isinstance(second, ast.Constant):
            pair = ["s", aliases.expression(first)], ["s", aliases.expression(second)]
            if pair[0] == pair[1]:
                raise UsageError("s(x, z) takes two different columns. Drop one.")
            formula.terms += [[(margin, (1,)) for margin in own] for own in (pair[:1], pair[1:], pair)]
            formula.surfaces.append(pair)
        case _:
            formula.terms.append([_factor(node, aliases) for node in factors])


def _factor(node: ast.expr, aliases: Aliases) -> WrittenFactor:
    match node:
        case ast.Call(ast.Name("poly"), [base, ast.Constant(int(degree))], []) if 0 < degree <= limits.DEGREE:
            return aliases.expression(base), tuple(range(1, degree + 1))
        case ast.Call(ast.Name("s"), [base], []):
            return ["s", aliases.expression(base)], (1,)
        case ast.Call(ast.Name("ns" | "bs" | "s" as kind), arguments, []):
            least = _FEWEST_SPLINE_COLUMNS[kind]
            match arguments:
                case [base, ast.Constant(int(size))] if least <= size <= limits.SPLINE_COLUMNS:
                    return [kind, aliases.expression(base), ["number", size]], (1,)
            surface = " s(x, z) takes no interaction." if kind == "s" else ""
            raise UsageError(
                f"Write {kind}(x, df), with df from {least} to {limits.SPLINE_COLUMNS}.{surface}"
            )
        case ast.Call(ast.Name("offset"), [_], []):
            raise UsageError("An offset has no coefficient, so it takes no interaction. Add it with a +.")
    match expression := _variable(node, aliases):
        case ["^", base, ["number", int(power)]] if 0 < power <= limits.DEGREE:
            return base, (power,)
        case ["number", _]:
            raise UsageError(
                f"The formula has the number {spelt(expression)} as a term. Wrap arithmetic in I()."
            )
    return expression, (1,)
