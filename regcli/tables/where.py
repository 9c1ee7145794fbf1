"""--where: comparisons of formula arithmetic, labels and dates, joined by and, or and not."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import find_name, quoted
from regcli.numerics.arrays import Array
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.comparisons import matched_with_text, resolved
from regcli.tables.expression import COMPARISON_OF, TOKEN, Aliases, columns_in, evaluate, typed_name

_KEYWORDS = ("and", "or", "not", "in")
_EXAMPLE = """Write one such as: year == 1995 and region != "north", x in (1, 2), or day < "2024-03-01"."""


def excluding(name: str, labels: Sequence[str]) -> str:
    """Write the condition that leaves out the rows with these labels, and keeps those with a gap."""
    column = typed_name(name)
    texts = ", ".join(json.dumps(label, ensure_ascii=False) for label in labels)
    return f"not {column} == {texts}" if len(labels) == 1 else f"not {column} in ({texts})"


class Where:
    def __init__(self, conditions: Sequence[str], names: Sequence[str]) -> None:
        """A row is kept if all the conditions hold."""
        self._condition = ["and", *(_parsed(text, names) for text in conditions)]
        self.names = columns_in(self._condition)
        self.quoted = matched_with_text(self._condition)
        """The columns that are matched against text in quotes, so that "3.10" is not 3.1."""

    def holds(self, block: Block, columns: Mapping[str, Column]) -> Array:
        """Return a mask of the rows to keep."""
        return np.broadcast_to(_holds(self._condition, block, columns), len(block))


def _parsed(text: str, names: Sequence[str]) -> Expression:
    aliases = Aliases(names)

    def plain(token: re.Match[str]) -> str:
        word = (token[2] or "").lower()
        if word in ("true", "false") and not find_name(word, names):
            return aliases.hide(f'"{word}"')
        return word if word in _KEYWORDS else aliases.of_token(token)

    try:
        tree = ast.parse(TOKEN.sub(plain, text).replace("^", "**").strip(), mode="eval").body
        return _condition(tree, aliases)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise UsageError(f"--where {quoted(text)} is not a condition. {_EXAMPLE}") from None


def _condition(node: ast.expr, aliases: Aliases) -> Expression:
    """Convert a parsed tree. Anything that is not a condition raises SyntaxError."""
    match node:
        case ast.BoolOp(ast.And(), parts):
            return ["and", *(_condition(part, aliases) for part in parts)]
        case ast.BoolOp(ast.Or(), parts):
            return ["or", *(_condition(part, aliases) for part in parts)]
        case ast.UnaryOp(ast.Not(), part):
            return ["not", _condition(part, aliases)]
        case ast.Compare(left, [ast.In()], [right]):
            return aliases.checked(["or", *_compared_with_each("==", left, right, aliases)])
        case ast.Compare(left, [ast.NotIn()], [right]):
            return aliases.checked(["and", *_compared_with_each("!=", left, right, aliases)])
        case ast.Compare(left, tests, rights) if all(type(test) in COMPARISON_OF for test in tests):
            sides = [aliases.expression(side) for side in (left, *rights)]
            comparisons = [
                [COMPARISON_OF[type(test)], *pair] for test, pair in zip(tests, pairwise(sides), strict=True)
            ]
            return aliases.checked(["and", *comparisons])
    raise SyntaxError


def _compared_with_each(
    comparison: str, left: ast.expr, right: ast.expr, aliases: Aliases
) -> list[Expression]:
    """Return a comparison of the left side with each item on the right, which may be a single one."""
    items = right.elts if isinstance(right, ast.Tuple | ast.List) and right.elts else [right]
    subject = aliases.expression(left)
    return [[comparison, subject, aliases.expression(item)] for item in items]


def _holds(condition: Expression, block: Block, columns: Mapping[str, Column]) -> Any:
    """Tell for each row whether a condition holds. A comparison with a gap is false."""
    head, *parts = condition
    if head == "not":
        return np.logical_not(_holds(parts[0], block, columns))
    if head in ("and", "or"):
        join = np.logical_and if head == "and" else np.logical_or
        return reduce(join, (_holds(part, block, columns) for part in parts))
    if head in ("==", "!=") and all(part[0] == "column" and part[1] in block.levels for part in parts):
        first, second = (name for _, name in parts)
        is_same = block.codes(first, block.levels[second].names) == block[second]
        has_both = ~np.isnan(block[first]) & ~np.isnan(block[second])
        return has_both & (is_same if head == "==" else ~is_same)
    return evaluate(resolved(condition, columns), block) == 1
