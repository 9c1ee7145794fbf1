"""The closed language of formulas, --weights and --where: how it is parsed, computed and spelt."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import find_name, match_name, quoted
from regcli.tables.block import Block


def _periodic(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Make sin(pi * k) and the like exactly 0, or their rounding would be fitted as a feature."""

    def exact_at_zeros(angle: Any) -> Any:
        values = function(angle)
        return np.where(np.abs(values) < 4 * np.finfo(float).eps * np.abs(angle), 0.0, values)

    return exact_at_zeros


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": _periodic(np.sin),
    "cos": _periodic(np.cos),
    "tan": np.tan,
    "atan": np.arctan,
}
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
COMPARISON_OF = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_OPERATOR_OF = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_PRECEDENCE = {"^": 3, "*": 2, "/": 2, "+": 1, "-": 1, **dict.fromkeys(COMPARISONS, 0)}
_TIGHTEST = 4
"""The precedence of a name, a number or a call, none of which ever needs parentheses."""
_LEAVES = ("column", "number", "text", "pi", "parameter")
_LARGEST = 1e300

TOKEN = re.compile(r"""`([^`]*)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*\()|("(?:[^"\\]|\\.)*"|'[^']*')""")
"""A column's name in backquotes; a bare one, unless a bracket makes it a function's; or text in quotes."""


class Aliases:
    """Plain stand-ins for names and text, so that the parsers never see what users typed."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.meanings: dict[str, Expression] = {}
        self._column_typed_as_pi: str | None = None

    def knows(self, name: str) -> bool:
        return name == "pi" or find_name(name, self._names) is not None

    def of_column(self, name: str) -> str:
        return self._alias(f"c{self._names.index(name)}", ["column", name])

    def of_token(self, token: re.Match[str]) -> str:
        """Return the alias of a match of `TOKEN`."""
        backquoted_name, bare_name, quoted_text = token.groups()
        if quoted_text:
            text = re.sub(r'\\(["\\])', r"\1", quoted_text[1:-1])
            return self._alias(f"t{len(self.meanings)}", ["text", text])
        if bare_name == "pi":
            column = None if _is_in_an_angle(token) else find_name("pi", self._names)
            if column is None:
                return self._alias("pi", ["pi"])
            self._column_typed_as_pi = column
        return self.of_column(match_name(backquoted_name or bare_name or "", self._names))

    def _alias(self, alias: str, meaning: Expression) -> str:
        self.meanings[alias] = meaning
        return alias

    def hide(self, text: str) -> str:
        """Rewrite a user's text as Python, with an alias for every name and quoted text."""
        return TOKEN.sub(self.of_token, text).replace("^", "**")

    def reveal(self, text: str) -> str:
        """Put back what the aliases in some text stand for."""
        return re.sub(r"\b[ct]\d+\b", lambda alias: spelt(self.meanings.get(alias[0], ["pi"])), text)

    def expression(self, node: ast.expr) -> Expression:
        """Convert a parsed tree. Anything that is not on the closed list raises SyntaxError."""
        return self.checked(self._expression(node))

    def checked(self, expression: Expression) -> Expression:
        """Refuse a bare pi that could be the constant as well as a column.

        Where no other column takes part, the constant would leave nothing to vary, so it is the column.
        """
        if self._column_typed_as_pi is None:
            return expression
        name = self._column_typed_as_pi
        used = columns_in(expression)
        if name in used and len(used) > 1:
            raise UsageError(
                f"pi could be the constant or the column {quoted(name)}. "
                f"In place of each pi, write {np.pi} for the constant, or `{name}` for the column."
            )
        return expression

    def _expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name(alias) if alias in self.meanings:
                return self.meanings[alias]
            case ast.Constant(int(value) | float(value)) if abs(value) < _LARGEST:
                return ["number", value]
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))) if abs(value) < _LARGEST:
                return ["number", -value]
            case ast.UnaryOp(ast.USub(), operand):
                return ["*", ["number", -1], self._expression(operand)]
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATOR_OF:
                return [_OPERATOR_OF[type(operator)], self._expression(left), self._expression(right)]
            case ast.Compare(left, [test], [right]) if type(test) in COMPARISON_OF:
                return [COMPARISON_OF[type(test)], self._expression(left), self._expression(right)]
            case ast.Call(ast.Name("I"), [argument], []):
                return self._expression(argument)
            case ast.Call(ast.Name(function), [argument], []) if function in FUNCTIONS:
                return [function, self._expression(argument)]
            case ast.Call(ast.Name(function)):
                usable = ", ".join(f"{name}()" for name in FUNCTIONS)
                raise UsageError(
                    f"{function}() cannot be used in this way. The functions of a number are {usable}."
                )
        raise SyntaxError


def _is_in_an_angle(token: re.Match[str]) -> bool:
    """Tell whether a name stands within sin(), cos() or tan()."""
    before = TOKEN.sub("x", token.string[: token.start()])
    open_calls: list[str] = []
    for bracket in re.finditer(r"(\w*)\s*\(|\)", before):
        if bracket[0] != ")":
            open_calls.append(bracket[1])
        elif open_calls:
            open_calls.pop()
    return any(function in ("sin", "cos", "tan") for function in open_calls)


def names_in(text: str) -> list[str]:
    """Return the names in a text as they are typed, but for those of functions."""
    return [token[1] or token[2] for token in TOKEN.finditer(text) if token[1] or token[2]]


def split_at(text: str, mark: str) -> list[str]:
    """Split a text at each `mark` that is not within a name or quotes."""
    masked = TOKEN.sub(lambda token: "x" * len(token[0]), text)
    cuts = [-1, *(place for place, character in enumerate(masked) if character == mark), len(text)]
    return [text[start + 1 : stop] for start, stop in pairwise(cuts)]


def evaluate(expression: Expression, block: Block, compared: Block | None = None) -> Any:
    """Compute an expression for each row of a block. A constant expression gives one number.

    A comparison is 1 or 0, and NaN where a side is. ["is", column, text] compares a label.
    Comparisons look at the rows in `compared`, if given, so that a slope never straddles a jump.
    """
    head, *rest = expression
    if compared is not None and head in COMPARISONS:
        return evaluate(expression, compared)
    if head == "column":
        return block[rest[0]]
    if head == "number":
        return float(rest[0])
    if head == "pi":
        return np.pi
    if head == "is":
        (_, name), (_, label) = rest
        return np.where(np.isnan(block[name]), np.nan, block.codes(name, [label]) == 0)
    if head == "text":
        raise UsageError(f"{spelt(expression)} is text, which can only be compared with a label or a date.")
    values = [evaluate(part, block, compared) for part in rest]
    if head in COMPARISONS:
        return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, COMPARISONS[head](*values))
    return (FUNCTIONS.get(head) or OPERATORS[head])(*values)


def nodes(expression: Expression) -> Iterator[Expression]:
    """Yield an expression and every expression within it."""
    yield expression
    for part in expression[1:]:
        if isinstance(part, list):
            yield from nodes(part)


def columns_in(expression: Expression) -> list[str]:
    """Return the columns that an expression uses, each once, in order of appearance."""
    head, *rest = expression
    if head == "column":
        return rest
    if head in _LEAVES:
        return []
    return list(dict.fromkeys(name for part in rest for name in columns_in(part)))


def spelt(expression: Expression, backquotes: Mapping[str, str] = {}) -> str:
    """Write an expression with only the parentheses that it needs.

    `backquotes` has the spelling of odd names, where that is wanted.
    """
    head, *rest = expression
    if head in ("column", "parameter"):
        return backquotes.get(rest[0], str(rest[0]))
    if head == "pi":
        return "pi"
    if head in _LEAVES:
        return json.dumps(rest[0], ensure_ascii=False)
    if head not in _PRECEDENCE:
        return f"{head}({', '.join(spelt(part, backquotes) for part in rest)})"
    left, right = rest
    left_text = spelt(left, backquotes)
    right_text = spelt(right, backquotes)
    precedence = _PRECEDENCE[head]
    reads_left_to_right = head in ("+", "-", "*", "/") and _precedence_of(left) == precedence
    if _precedence_of(left) <= precedence and not reads_left_to_right:
        left_text = f"({left_text})"
    if _precedence_of(right) <= precedence:
        right_text = f"({right_text})"
    space = "" if head in ("*", "/", "^") else " "
    return f"{left_text}{space}{head}{space}{right_text}"


def _precedence_of(expression: Expression) -> int:
    """Return how tightly an expression binds. A negative number binds as a product with -1 does."""
    if expression[0] == "number" and expression[1] < 0:
        return _PRECEDENCE["*"]
    return _PRECEDENCE.get(expression[0], _TIGHTEST)


def typed_name(name: str) -> str:
    """Return a column's name as an expression needs it, in backquotes unless it can stand bare."""
    is_bare = re.fullmatch(r"[^\W\d][\w.]*", name) and name.lower() not in ("and", "or", "not", "in")
    return name if is_bare and name != "pi" else f"`{name}`"
