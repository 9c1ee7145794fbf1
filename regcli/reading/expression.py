"""Arithmetic on columns, held as plain data: ["log", ["column", "price"]]. It is walked, never executed."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.text import match_name
from regcli.reading.block import Block

Expression = list[Any]

FUNCTIONS: dict[str, Callable[..., Any]] = {"log": np.log, "sqrt": np.sqrt, "exp": np.exp}
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
_OPERATOR_OF = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_LARGEST = 1e300
NAME = re.compile(r"`([^`]*)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*\()")
"""A column's name, in backquotes or bare. A name before a bracket is a function's."""


def alias_of(name: re.Match[str], names: Sequence[str]) -> str:
    """A plain stand-in for a column's name, so that the parsers never see users' text."""
    return f"c{names.index(match_name(name[1] or name[2] or '', names))}"


def aliases(names: Sequence[str]) -> dict[str, str]:
    return {f"c{position}": name for position, name in enumerate(names)}


def from_tree(node: ast.expr, names: Mapping[str, str]) -> Expression:
    """`names` has each alias's column. Anything that is not on the closed list raises SyntaxError."""
    match node:
        case ast.Name(alias):
            return ["column", names[alias]]
        case ast.Constant(int(value) | float(value)) if abs(value) < _LARGEST:
            return ["number", value]
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))) if abs(value) < _LARGEST:
            return ["number", -value]
        case ast.UnaryOp(ast.USub(), operand):
            return ["*", ["number", -1], from_tree(operand, names)]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATOR_OF:
            return [_OPERATOR_OF[type(operator)], from_tree(left, names), from_tree(right, names)]
        case ast.Call(ast.Name("I"), [argument], []):
            return from_tree(argument, names)
        case ast.Call(ast.Name(function), [argument], []) if function in FUNCTIONS:
            return [function, from_tree(argument, names)]
        case ast.Call(ast.Name(function)):
            usable = ", ".join(f"{name}()" for name in FUNCTIONS)
            raise UsageError(
                f"{function}() cannot be used in this way. The functions of a number are {usable}."
            )
    raise SyntaxError


def evaluate(expression: Expression, block: Block) -> Any:
    head, *rest = expression
    if head == "column":
        return block[rest[0]]
    if head == "number":
        return float(rest[0])
    return (FUNCTIONS | OPERATORS)[head](*(evaluate(part, block) for part in rest))


def columns_in(expression: Expression) -> list[str]:
    head, *rest = expression
    if head in ("column", "number"):
        return [rest[0]] if head == "column" else []
    return list(dict.fromkeys(name for part in rest for name in columns_in(part)))


def spelt(expression: Expression, nested: bool = False) -> str:
    head, *rest = expression
    if head in ("column", "number"):
        return str(rest[0])
    if head not in OPERATORS:
        return f"{head}({spelt(rest[0])})"
    text = (head if head in "^*/" else f" {head} ").join(spelt(part, nested=True) for part in rest)
    return f"({text})" if nested else text
