"""Arithmetic on columns, held as plain data: ["log", ["column", "price"]]. It is walked, never executed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regcli.files.block import Block

Expression = list[Any]

FUNCTIONS: dict[str, Callable[..., Any]] = {"log": np.log, "sqrt": np.sqrt, "exp": np.exp}
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}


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
