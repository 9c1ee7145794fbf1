"""The closed language of formulas, --weights and --where: how it is computed and spelt.

An expression is a nested list, whose head names an operation and whose other items are its operands.
A condition is 1, 0, or NaN where gaps leave it open. These nodes come from no operator or function:

    ["is", column, text]            a column of labels has this one
    ["true", condition]             the condition holds; it is 0, and not NaN, where that is open
    ["scale", x, centre, spread]    (x − centre) / spread, where None leaves out a step
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.tables.block import Block
from regcli.tables.syntax import LEVELS, NAME, Level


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
LOGIC = ("&", "|", "!", "true")
MEMBERSHIPS = ("in", "%in%")
"""Their operands are a subject and its items. They differ where the subject is a gap: R's is false."""
CONDITIONS = (*COMPARISONS, *LOGIC, *MEMBERSHIPS)

_LEVELS = LEVELS | {"!": Level.NOT}
_TIGHTEST = max(Level) + 1
"""The level of a name, a number or a call, none of which ever needs parentheses."""
_RESERVED_WORDS = ("and", "or", "not", "in")


def evaluate(expression: Expression, block: Block, compared: Block | None = None) -> Any:
    """Compute an expression for each row of a block. A constant expression gives one number.

    Comparisons and remainders take their jumps from the rows in `compared`, if given, so that a slope
    never straddles one.
    """
    head, *rest = expression
    if compared is not None and head in COMPARISONS:
        return evaluate(expression, compared)
    match head:
        case "column":
            return block[rest[0]]
        case "number":
            return float(rest[0])
        case "pi":
            return np.pi
        case "is":
            (_, name), (_, label) = rest
            return np.where(np.isnan(block[name]), np.nan, block.codes(name, [label]) == 0)
        case "text":
            raise UsageError(
                f"{spelt(expression)} is text, which can only be compared with a label or a date."
            )
        case "scale":
            argument, centre, spread = rest
            return (evaluate(argument, block, compared) - (centre or 0.0)) / (spread or 1.0)
        case "&" | "|":
            return _joined((evaluate(part, block, compared) for part in rest), deciding=float(head == "|"))
    values = [evaluate(part, block, compared) for part in rest]
    match head:
        case "!":
            return 1 - values[0]
        case "true":
            return np.where(values[0] == 1, 1.0, 0.0)
        case "%%" if compared is not None:
            quotient = np.floor_divide(*(evaluate(part, compared) for part in rest))
            return values[0] - quotient * values[1]
        case "%%":  # as in R, it has the divisor's sign
            return np.mod(*values)
    if head in COMPARISONS:
        return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, COMPARISONS[head](*values))
    return (FUNCTIONS.get(head) or OPERATORS[head])(*values)


def _joined(conditions: Iterable[Any], deciding: float) -> Any:
    """Join conditions as R does: one with the deciding value settles the row, whatever gaps others have."""
    is_decided: Any = False
    is_open: Any = False
    for values in conditions:
        is_decided = is_decided | (values == deciding)
        is_open = is_open | np.isnan(values)
    return np.select([is_decided, is_open], [deciding, np.nan], 1 - deciding)


def operands(expression: Expression) -> list[Expression]:
    return [part for part in expression[1:] if isinstance(part, list)]


def nodes(expression: Expression) -> Iterator[Expression]:
    """Yield an expression and every expression within it, from left to right."""
    waiting = [expression]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(operands(node))


def depth_of(expression: Expression) -> int:
    """Count the operations on the longest way from an expression down to a name or a number."""
    depth = 0
    generation = operands(expression)
    while generation:
        depth += 1
        generation = [operand for node in generation for operand in operands(node)]
    return depth


def columns_in(expression: Expression) -> list[str]:
    """Return the columns that an expression uses, each once, in order of appearance."""
    return list(dict.fromkeys(node[1] for node in nodes(expression) if node[0] == "column"))


def outlasts_gaps(expression: Expression) -> bool:
    """Tell whether an expression can have a value where a column has none, as a > 0 | b > 0 can."""
    return any(node[0] in ("&", "|", "true") for node in nodes(expression))


def is_operation(expression: Expression) -> bool:
    """Tell whether an expression is spelt with an operator, and so needs I() to be a term."""
    return expression[0] in _LEVELS


def spelt(expression: Expression, backquotes: Mapping[str, str] = {}) -> str:
    """Write an expression with only the parentheses that it needs.

    `backquotes` has the spelling of odd names, where that is wanted. ["=", keyword, value] is an argument.
    """
    head, *rest = expression
    match head:
        case "column" | "parameter":
            return backquotes.get(rest[0], str(rest[0]))
        case "pi":
            return "pi"
        case "logical":
            return "TRUE" if rest[0] else "FALSE"
        case "number" | "text":
            text = json.dumps(rest[0], ensure_ascii=False)
            return text.replace("Infinity", "Inf") if head == "number" else text
        case "=":
            return f"{rest[0]} = {spelt(rest[1], backquotes)}"
    parts = operands(expression)
    texts = [spelt(part, backquotes) for part in parts]
    if head not in _LEVELS:
        return f"{head}({', '.join(texts)})"
    if head == "!":
        return f"!{texts[0]}" if _level_of(parts[0]) == _TIGHTEST else f"!({texts[0]})"
    level = _LEVELS[head]
    reads_left_to_right = head in ("+", "-", "*", "/") and _level_of(parts[0]) == level
    first = texts[0] if _level_of(parts[0]) > level or reads_left_to_right else f"({texts[0]})"
    if head in MEMBERSHIPS:
        return f"{first} {head} c({', '.join(texts[1:])})"
    others = [
        text if _level_of(part) > level else f"({text})"
        for part, text in zip(parts[1:], texts[1:], strict=True)
    ]
    separator = head if head in ("*", "/", "^") else f" {head} "
    return str(separator.join([first, *others]))


def _level_of(expression: Expression) -> int:
    """Return how tightly an expression binds. A negative number binds as a product with -1 does."""
    if expression[0] == "number" and expression[1] < 0:
        return Level.PRODUCT
    return _LEVELS.get(expression[0], _TIGHTEST)


def typed_name(name: str) -> str:
    """Return a column's name as an expression needs it, in backquotes unless it can stand bare."""
    is_bare = re.fullmatch(NAME, name) and name.lower() not in _RESERVED_WORDS
    return name if is_bare and name != "pi" else f"`{name}`"
