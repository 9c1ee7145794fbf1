"""--where: comparisons of formula arithmetic, labels and dates, joined by and, or and not."""

import ast
import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from regcli.compute.arrays import Array
from regcli.core.errors import UsageError
from regcli.core.text import find_name, is_plain_number, quoted
from regcli.reading.block import Block
from regcli.reading.columns import Column
from regcli.reading.dates import ISO, parse_dates
from regcli.reading.expression import NAME, alias_of, aliases, columns_in, evaluate, from_tree

_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_MATCHING = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
_KEYWORDS = ("and", "or", "not", "in")
_TOKEN = re.compile(rf"""{NAME.pattern}|("(?:[^"\\]|\\.)*"|'[^']*')|\^""")
_EXAMPLE = """Write one such as: year == 1995 and region != "north", x in (1, 2), or day < "2024-03-01"."""


def excluding(name: str, labels: Sequence[str]) -> str:
    """The condition that leaves out the rows with these labels, and keeps those with a gap."""
    column = name if name.isidentifier() and name.lower() not in _KEYWORDS else f"`{name}`"
    texts = ", ".join(json.dumps(label, ensure_ascii=False) for label in labels)
    return f"not {column} == {texts}" if len(labels) == 1 else f"not {column} in ({texts})"


def _holds_text(tree: ast.AST) -> bool:
    return any(isinstance(node, ast.Constant) and isinstance(node.value, str) for node in ast.walk(tree))


class Where:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text, self._names = text, aliases(names)

        def plain(token: re.Match[str]) -> str:
            word = (token[2] or "").lower()
            if token[3]:
                return repr(re.sub(r'\\(["\\])', r"\1", token[3][1:-1]))
            if word in ("true", "false") and not find_name(word, names):
                return repr(word)
            return word if word in _KEYWORDS else "**" if token[0] == "^" else alias_of(token, names)

        try:
            self._tree = ast.parse(_TOKEN.sub(plain, text).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._malformed() from None
        used = (self._names.get(node.id) for node in ast.walk(self._tree) if isinstance(node, ast.Name))
        self.names = list(dict.fromkeys(filter(None, used)))
        self.quoted = {
            self._names[side.id]
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], _MATCHING) and _holds_text(node)
            for side in (node.left, *node.comparators)
            if isinstance(side, ast.Name) and side.id in self._names
        }
        """The columns that are matched against text in quotes, so that "3.10" is not 3.1."""

    def _malformed(self) -> UsageError:
        return UsageError(f"--where {quoted(self._text)} is not a condition. {_EXAMPLE}")

    def holds(self, block: Block, columns: Mapping[str, Column]) -> Array:
        try:
            return np.broadcast_to(self._holds(self._tree, block, columns), len(block))
        except (SyntaxError, RecursionError):
            raise self._malformed() from None

    def _holds(self, node: ast.expr, block: Block, columns: Mapping[str, Column]) -> Any:
        match node:
            case ast.BoolOp(ast.And() | ast.Or() as joint, parts):
                join = np.logical_and if isinstance(joint, ast.And) else np.logical_or
                return reduce(join, (self._holds(part, block, columns) for part in parts))
            case ast.UnaryOp(ast.Not(), part):
                return np.logical_not(self._holds(part, block, columns))
            case ast.Compare(left, [ast.In() | ast.NotIn() as test], [right]):
                items = right.elts if isinstance(right, ast.Tuple | ast.List) and right.elts else [right]
                each, joined = (ast.Eq(), ast.Or()) if isinstance(test, ast.In) else (ast.NotEq(), ast.And())
                return self._holds(
                    ast.BoolOp(joined, [ast.Compare(left, [each], [i]) for i in items]), block, columns
                )
            case ast.Compare(left, tests, rights) if all(type(test) in _COMPARISONS for test in tests):
                sides = zip([left, *rights], tests, rights, strict=False)
                return reduce(np.logical_and, (self._compare(*side, block, columns) for side in sides))
        raise SyntaxError

    def _compare(
        self, left: ast.expr, test: ast.cmpop, right: ast.expr, block: Block, columns: Mapping[str, Column]
    ) -> Any:
        """A comparison with a gap is false."""
        a, b = (
            columns[self._names[side.id]] if isinstance(side, ast.Name) else None for side in (left, right)
        )
        if any(column and column.is_label for column in (a, b)):
            if not isinstance(test, ast.Eq | ast.NotEq):
                raise UsageError("In --where, labels are compared by ==, != and in.")
            x, y = self._labels(left, b, block), self._labels(right, a, block)
            return _COMPARISONS[type(test)](x, y) & (x != "") & (y != "")
        x, y = self._numbers(left, b, block), self._numbers(right, a, block)
        return _COMPARISONS[type(test)](x, y) & ~np.isnan(x) & ~np.isnan(y)

    def _labels(self, node: ast.expr, other: Column | None, block: Block) -> Any:
        """As text, in which a gap is empty."""
        match node:
            case ast.Name(alias) if (name := self._names[alias]) in block.levels:
                names = np.array([*block.levels[name].names, ""], dtype=object)
                return names[np.fmax(block[name], -1).astype(np.intp)]
            case ast.Constant(str() | int() | float() as value) if other is not None:
                label = other.label_of(str(value))
                if other.kind == "code" and not is_plain_number(label):
                    raise UsageError(f"In --where, {quoted(label)} is not a number, as the other side is.")
                return label
        raise UsageError(f"In --where, a column of labels is compared with a label in quotes. {_EXAMPLE}")

    def _numbers(self, node: ast.expr, other: Column | None, block: Block) -> Any:
        dated = other is not None and other.kind == "date"
        if isinstance(node, ast.Constant) and (dated or isinstance(node.value, str)):
            text = str(node.value)
            value = parse_dates([text], ISO)[0] if dated else float(text) if is_plain_number(text) else np.nan
            if np.isnan(value):
                wanted = 'a date in quotes, such as "2024-03-01"' if dated else "a number"
                raise UsageError(f"In --where, {quoted(text)} is not {wanted}, as the other side is.")
            return value
        expression = from_tree(node, self._names)
        if labelled := [name for name in columns_in(expression) if name in block.levels]:
            raise UsageError(f"{quoted(labelled[0])} holds labels, so --where cannot compute with it.")
        return evaluate(expression, block)
