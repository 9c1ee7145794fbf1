"""Linear hypotheses, such as 'a = 0, b = 2*c', read as combinations of named coefficients."""

import ast
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.text import find_name, is_plain_number, listed, quoted, suggestion
from regcli.numerics.arrays import Array

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_EXAMPLE = "Write equations that are linear in the terms, such as 'a = 0, b = 2*c'."


class Hypothesis(NamedTuple):
    text: str
    """What it says is 0."""
    weights: Array
    """Of each coefficient, and then a constant."""


class _Token(NamedTuple):
    typed: str
    code: str


def parse_hypotheses(text: str, positions: Mapping[str, int | None], count: int) -> list[Hypothesis]:
    """`positions` has each name's place among the `count` coefficients, or None for one that is 0."""
    found = []
    for equation in _split(_tokens(text, positions), ","):
        sides = _split(equation, "=")
        sides += [[_Token("0", "0")]] if len(sides) == 1 else []
        for left, right in pairwise(sides):
            weights = _linear(left, count, text) - _linear(right, count, text)
            if not weights[:-1].any() or not np.isfinite(weights).all():
                raise UsageError(f"{quoted(text)} has an equation that tests no term. {_EXAMPLE}")
            found.append(Hypothesis(_difference(left, right), weights))
    return found


def _tokens(text: str, positions: Mapping[str, int | None]) -> list[_Token]:
    """Names hold brackets and signs, so the longest that fits is taken. Python's parser never sees them."""
    bare = sorted((name for name in positions if not is_plain_number(name)), key=len, reverse=True)
    known = "|".join(map(re.escape, bare)) or "(?!)"
    pattern = rf"`(?P<quoted>[^`]*)`|(?P<name>(?i:{known}))(?![\w\[:^.])|(?P<sign>{_NUMBER}|==|[-+*/()=,])"
    tokens = []
    for found in re.finditer(rf"{pattern}|(?P<other>[^\s=,+*/-]+)", text):
        if found["sign"]:
            tokens.append(_Token(found[0], "=" if found[0] == "==" else found[0]))
        else:
            typed = found["name"] or found["other"] or found["quoted"]
            position = positions[_name(typed, list(positions))]
            tokens.append(_Token(found[0], "0" if position is None else f"c{position}"))
    return tokens


def _name(typed: str, names: Sequence[str]) -> str:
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


def _split(tokens: list[_Token], mark: str) -> list[list[_Token]]:
    cuts = [-1, *(place for place, token in enumerate(tokens) if token.code == mark), len(tokens)]
    return [tokens[start + 1 : stop] for start, stop in pairwise(cuts)]


def _difference(left: list[_Token], right: list[_Token]) -> str:
    first, second = (
        "".join(f" {t.typed} " if place and t.code in ("+", "-") else t.typed for place, t in enumerate(side))
        for side in (left, right)
    )
    if second == "0":
        return first
    return f"{first} - ({second})" if any(t.code in ("+", "-") for t in right) else f"{first} - {second}"


def _linear(tokens: list[_Token], count: int, text: str) -> Array:
    def value(node: ast.expr) -> Array:
        match node:
            case ast.Name(alias):
                return np.asarray(np.arange(count + 1) == int(alias[1:]), dtype=float)
            case ast.Constant(number):
                return np.asarray(np.r_[np.zeros(count), float(str(number))])
            case ast.UnaryOp(sign, operand):
                return -value(operand) if isinstance(sign, ast.USub) else value(operand)
            case ast.BinOp(left, operator, right):
                a, b = value(left), value(right)
                if isinstance(operator, ast.Add | ast.Sub):
                    return np.asarray(a + b if isinstance(operator, ast.Add) else a - b)
                if isinstance(operator, ast.Mult) and not a[:-1].any():
                    return np.asarray(a[-1] * b)
                if isinstance(operator, ast.Mult | ast.Div) and not b[:-1].any():
                    return np.asarray(a * b[-1] if isinstance(operator, ast.Mult) else a / b[-1])
        raise SyntaxError

    try:
        return value(ast.parse(" ".join(token.code for token in tokens), mode="eval").body)
    except SyntaxError, RecursionError, MemoryError:
        raise UsageError(f"Cannot read the hypothesis {quoted(text)}. {_EXAMPLE}") from None
