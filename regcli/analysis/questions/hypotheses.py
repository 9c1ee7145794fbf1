"""Linear hypotheses, such as 'a = 0, b = 2*c', read as combinations of named coefficients."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.text import find_name, is_plain_number, listed, quoted, suggestion
from regcli.numerics.arrays import Array
from regcli.tables.syntax import (
    NUMBER,
    Chain,
    Group,
    Level,
    MalformedError,
    Name,
    Node,
    Number,
    Prefix,
    Token,
    parse_tokens,
    tokenise,
)

_SIGNS = ("+", "-")
_EXAMPLE = "Write equations that are linear in the terms, such as 'a = 0, b = 2*c'."


@dataclass(frozen=True)
class Hypothesis:
    """The claim that `weights @ coefficients + constant` is 0."""

    text: str
    """That combination as it was typed: the equation's left side less its right."""
    weights: Array
    constant: float


def parse_hypotheses(text: str, positions: Mapping[str, int | None], count: int) -> list[Hypothesis]:
    """Read equations that are separated by commas. An expression with no equals sign is said to be 0.

    `positions` has each name's place among the `count` coefficients, or None for one that is 0.
    """
    hypotheses = []
    for equation in _split(_tokens(text, list(positions)), [","]):
        sides = _split(equation, ["=", "=="])
        if len(sides) == 1:
            sides.append(tokenise("0"))
        try:
            forms = [_linear_form(parse_tokens(side), positions, count) for side in sides]
        except MalformedError:
            raise UsageError(f"Cannot read the hypothesis {quoted(text)}. {_EXAMPLE}") from None
        for (left, right), (left_form, right_form) in zip(pairwise(sides), pairwise(forms), strict=True):
            difference = left_form - right_form
            if _is_constant(difference) or not np.isfinite(difference).all():
                raise UsageError(f"{quoted(text)} has an equation that tests no term. {_EXAMPLE}")
            hypotheses.append(Hypothesis(_difference_text(left, right), difference[:-1], difference[-1]))
    return hypotheses


def _tokens(text: str, names: Sequence[str]) -> list[Token]:
    """Cut the text into coefficients' names, numbers and operators.

    Names hold brackets and signs, so the longest that fits is taken, as if it were in backquotes. Any other
    run of characters is taken for a name too, and is refused as one.
    """
    longest_first = sorted((name for name in names if not is_plain_number(name)), key=len, reverse=True)
    known = "|".join(map(re.escape, longest_first)) or "(?!)"
    tokens = tokenise(text, name=rf"(?i:{known})(?![\w\[:^.])|(?!{NUMBER}|[()])[^\s=,+*/-]+")
    for token in tokens:
        if token.kind in ("name", "backquoted"):
            _known_name(token.name, names)
    return [replace(token, kind="coefficient") if token.kind == "name" else token for token in tokens]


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


def _split(tokens: list[Token], separators: Sequence[str]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.kind == "symbol" and token.typed in separators:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _difference_text(left: list[Token], right: list[Token]) -> str:
    if _side_text(right) == "0":
        return _side_text(left)
    if any(token.typed in _SIGNS for token in right):
        return f"{_side_text(left)} - ({_side_text(right)})"
    return f"{_side_text(left)} - {_side_text(right)}"


def _side_text(tokens: list[Token]) -> str:
    """Join the tokens, with spaces around any plus or minus that does not lead."""
    return "".join(
        f" {token.typed} " if position > 0 and token.typed in _SIGNS else token.typed
        for position, token in enumerate(tokens)
    )


def _linear_form(node: Node, positions: Mapping[str, int | None], count: int) -> Array:
    """Read a tree as a weight for each coefficient, and then a constant."""
    form = np.zeros(count + 1)
    match node:
        case Name(typed):
            position = positions[typed if typed in positions else _known_name(typed, list(positions))]
            if position is not None:
                form[position] = 1
            return form
        case Number(value):
            form[-1] = value
            return form
        case Prefix("-", operand):
            return -_linear_form(operand, positions, count)
        case Prefix("+", inner) | Group(inner):
            return _linear_form(inner, positions, count)
        case Chain(Level.SUM | Level.PRODUCT, operands):
            form = _linear_form(operands[0], positions, count)
            for operator, operand in node.steps:
                form = _combined(form, operator, _linear_form(operand, positions, count))
            return form
    raise MalformedError


def _combined(left: Array, operator: str, right: Array) -> Array:
    """Apply an operator to two linear forms, if the result is linear too."""
    match operator:
        case "+":
            return np.asarray(left + right)
        case "-":
            return np.asarray(left - right)
        case "*" if _is_constant(left):
            return np.asarray(left[-1] * right)
        case "*" if _is_constant(right):
            return np.asarray(left * right[-1])
        case "/" if _is_constant(right):
            return np.asarray(left / right[-1])
    raise MalformedError


def _is_constant(form: Array) -> bool:
    return not form[:-1].any()
