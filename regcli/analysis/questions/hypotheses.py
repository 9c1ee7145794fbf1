"""Linear hypotheses, such as 'a = 0, b = 2*c', read as combinations of named coefficients."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.text import find_name, is_plain_number, listed, quoted, suggestion
from regcli.numerics.arrays import Array

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SIGNS = ("+", "-")
_EXAMPLE = "Write equations that are linear in the terms, such as 'a = 0, b = 2*c'."


@dataclass(frozen=True)
class Hypothesis:
    """The claim that `weights @ coefficients + constant` is 0."""

    text: str
    """That combination as it was typed: the equation's left side less its right."""
    weights: Array
    constant: float


@dataclass(frozen=True)
class _Token:
    typed: str
    code: str
    """What Python's parser gets: a number, an operator, or c3 for the coefficient at position 3."""


def parse_hypotheses(text: str, positions: Mapping[str, int | None], count: int) -> list[Hypothesis]:
    """Read equations that are separated by commas. An expression with no equals sign is said to be 0.

    `positions` has each name's place among the `count` coefficients, or None for one that is 0.
    """
    hypotheses = []
    for equation in _split(_tokens(text, positions), ","):
        sides = _split(equation, "=")
        if len(sides) == 1:
            sides.append([_Token("0", "0")])
        for left, right in pairwise(sides):
            difference = _read_side(left, count, text) - _read_side(right, count, text)
            if _is_constant(difference) or not np.isfinite(difference).all():
                raise UsageError(f"{quoted(text)} has an equation that tests no term. {_EXAMPLE}")
            hypotheses.append(Hypothesis(_difference_text(left, right), difference[:-1], difference[-1]))
    return hypotheses


def _tokens(text: str, positions: Mapping[str, int | None]) -> list[_Token]:
    """Cut the text into names, numbers and operators.

    Names hold brackets and signs, so the longest that fits is taken, and Python's parser never sees them.
    """
    longest_first = sorted((name for name in positions if not is_plain_number(name)), key=len, reverse=True)
    known_names = "|".join(map(re.escape, longest_first)) or "(?!)"
    alternatives = [
        r"`(?P<quoted>[^`]*)`",
        rf"(?P<name>(?i:{known_names}))(?![\w\[:^.])",
        rf"(?P<symbol>{_NUMBER}|==|[-+*/()=,])",
        r"(?P<other>[^\s=,+*/-]+)",
    ]
    tokens = []
    for match in re.finditer("|".join(alternatives), text):
        typed = match[0]
        if match["symbol"]:
            tokens.append(_Token(typed, "=" if typed == "==" else typed))
        else:
            name = match["name"] or match["other"] or match["quoted"]
            position = positions[_known_name(name, list(positions))]
            tokens.append(_Token(typed, "0" if position is None else f"c{position}"))
    return tokens


def _known_name(typed: str, names: Sequence[str]) -> str:
    if name := find_name(typed, names):
        return name
    if parts := [name for name in names if name.startswith(f"{typed}[") or name.endswith(f":{typed}")]:
        raise UsageError(
            f"{quoted(typed)} has the coefficients {listed(parts, 4)}. Name one, or test them all with "
            "regcli anova."
        )
    raise UsageError(
        f"The model has no term {quoted(typed)}.{suggestion(typed, names)} It has: {listed(names, 20)}."
    )


def _split(tokens: list[_Token], separator: str) -> list[list[_Token]]:
    parts: list[list[_Token]] = [[]]
    for token in tokens:
        if token.code == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _difference_text(left: list[_Token], right: list[_Token]) -> str:
    if _side_text(right) == "0":
        return _side_text(left)
    if any(token.code in _SIGNS for token in right):
        return f"{_side_text(left)} - ({_side_text(right)})"
    return f"{_side_text(left)} - {_side_text(right)}"


def _side_text(tokens: list[_Token]) -> str:
    """Join the tokens, with spaces around any plus or minus that does not lead."""
    return "".join(
        f" {token.typed} " if position > 0 and token.code in _SIGNS else token.typed
        for position, token in enumerate(tokens)
    )


def _read_side(tokens: list[_Token], count: int, text: str) -> Array:
    """Read one side of an equation as a linear form: a weight for each coefficient, and then a constant."""
    try:
        tree = ast.parse(" ".join(token.code for token in tokens), mode="eval")
        return _linear_form(tree.body, count)
    except SyntaxError, RecursionError, MemoryError:
        raise UsageError(f"Cannot read the hypothesis {quoted(text)}. {_EXAMPLE}") from None


def _linear_form(node: ast.expr, count: int) -> Array:
    form = np.zeros(count + 1)
    match node:
        case ast.Name(code):
            form[int(code[1:])] = 1
            return form
        case ast.Constant(number):
            form[-1] = float(str(number))
            return form
        case ast.UnaryOp(ast.USub(), operand):
            return -_linear_form(operand, count)
        case ast.UnaryOp(_, operand):
            return _linear_form(operand, count)
        case ast.BinOp(left, operator, right):
            return _combined(_linear_form(left, count), operator, _linear_form(right, count))
    raise SyntaxError


def _combined(left: Array, operator: ast.operator, right: Array) -> Array:
    """Apply an operator to two linear forms, if the result is linear too."""
    match operator:
        case ast.Add():
            return np.asarray(left + right)
        case ast.Sub():
            return np.asarray(left - right)
        case ast.Mult() if _is_constant(left):
            return np.asarray(left[-1] * right)
        case ast.Mult() if _is_constant(right):
            return np.asarray(left * right[-1])
        case ast.Div() if _is_constant(right):
            return np.asarray(left / right[-1])
    raise SyntaxError


def _is_constant(form: Array) -> bool:
    return not form[:-1].any()
