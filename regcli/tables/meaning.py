"""The meaning of a parsed tree as arithmetic and conditions: an expression from a closed list."""

import math
from collections.abc import Sequence
from itertools import pairwise

from regcli.core import limits
from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.core.text import find_name, match_name, quoted, suggestion
from regcli.tables.expression import FUNCTIONS, LOGIC, columns_in, depth_of, nodes
from regcli.tables.syntax import (
    Call,
    Chain,
    Dot,
    Group,
    Items,
    Level,
    MalformedError,
    Name,
    Node,
    Number,
    Prefix,
    Text,
    ungrouped,
)

TERM_FUNCTIONS = ("C", "factor", "as.factor", "cut", "scale", "poly", "ns", "bs", "s", "offset", "cbind")
"""Only a formula has these."""
_KNOWN_FUNCTIONS = (*FUNCTIONS, "I", "c", *TERM_FUNCTIONS)
_ANGLE_FUNCTIONS = ("sin", "cos", "tan")
_LONGEST_RANGE = 1_000

_NOT_SUPPORTED = {
    "Surv": "regcli fits no survival models, so it has no Surv().",
    "lag": "regcli computes no lags, so it has no lag(). Add the lagged values to the table as a column.",
}
_INSTEAD = {
    "ln": "The natural logarithm is log().",
    "ifelse": "A condition is 1 or 0 in arithmetic, as in I((x > 0) * x).",
    "relevel": "Choose the first level with --reference.",
    "seq": "List the numbers, as in c(0, 5, 10).",
}


def check_function(call: Call) -> None:
    """Refuse a function that is not on the closed list, by its name."""
    function = call.function
    if function in _KNOWN_FUNCTIONS:
        return
    if function in _NOT_SUPPORTED:
        raise UsageError(_NOT_SUPPORTED[function])
    if function == "i" and "ref" in call.keywords:
        raise UsageError("In place of i(t, ref = 0), write C(t) and add --reference t=0")
    unqualified = function.removeprefix("np.").removeprefix("math.")
    hint = f" {_INSTEAD[function]}" if function in _INSTEAD else suggestion(unqualified, _KNOWN_FUNCTIONS)
    raise UsageError(
        f"There is no function {quoted(function)}.{hint} The functions of a number are "
        f"{_as_calls(list(FUNCTIONS))}. A formula also has {_as_calls(['I', *TERM_FUNCTIONS])}."
    )


def _as_calls(functions: Sequence[str]) -> str:
    return ", ".join(f"{function}()" for function in functions)


class ExpressionReader:
    """Reads trees whose names are a table's columns. A subclass may add names and functions of its own."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._exact_names = set(columns)
        self._angles_open = 0
        self._bare_pi: Expression | None = None
        """It is the very list that stands wherever a bare pi was taken for a column."""

    def read(self, tree: Node) -> Expression:
        expression = self._read(tree)
        if depth_of(expression) > limits.OPERATIONS:
            raise MalformedError(f"It has over {limits.OPERATIONS} operations in a row.")
        self._refuse_doubtful_pi(expression)
        return expression

    def meaning_of(self, node: Name) -> Expression:
        """Return the column or the constant that a name stands for."""
        name = node.name
        if node.is_bare and name == "pi":
            return self._pi()
        if name in self._exact_names:
            return ["column", name]
        if node.is_bare and name.lower() in ("true", "false") and not find_name(name, self._columns):
            return ["logical", name.lower() == "true"]
        return ["column", match_name(name, self._columns)]

    def _pi(self) -> Expression:
        column = None if self._angles_open else find_name("pi", self._columns)
        if column is None:
            return ["pi"]
        self._bare_pi = self._bare_pi or ["column", column]
        return self._bare_pi

    def _refuse_doubtful_pi(self, expression: Expression) -> None:
        """Refuse a bare pi that could be the constant as well as a column.

        Where no other column takes part, the constant would leave nothing to vary, so it is the column.
        """
        if self._bare_pi is None:
            return
        if expression[0] in LOGIC:
            for condition in expression[1:]:
                self._refuse_doubtful_pi(condition)
        elif len(columns_in(expression)) > 1 and any(node is self._bare_pi for node in nodes(expression)):
            name = self._bare_pi[1]
            raise UsageError(
                f"pi could be the constant or the column {quoted(name)}. "
                f"In place of each pi, write {math.pi} for the constant, or `{name}` for the column."
            )

    def _read(self, node: Node) -> Expression:
        match node:
            case Name():
                return self.meaning_of(node)
            case Number(value):
                return ["number", value]
            case Text(text):
                return ["text", text]
            case Group(inner) | Prefix("+", inner):
                return self._read(inner)
            case Prefix("-", operand):
                number = ungrouped(operand)
                if isinstance(number, Number):
                    return ["number", -number.value]
                return ["*", ["number", -1], self._read(operand)]
            case Prefix(operator, operand):
                return self._negation(operator, self._condition(operand))
            case Call():
                return self._call(node)
            case Chain():
                return self._chain(node)
            case Dot():
                raise MalformedError("A dot stands only for a formula's terms.")
        raise MalformedError("A list goes after in or %in%.")

    def _negation(self, operator: str, condition: Expression) -> Expression:
        """Both ! and `not` leave a gap as a gap."""
        return ["!", condition]

    def _condition(self, node: Node) -> Expression:
        """Read an operand of and, or or not. A constant is a slip, as in x == 1 or 2."""
        condition = self._read(node)
        if condition[0] in ("number", "text"):
            raise MalformedError("Each side of & and | is a whole condition. For several values, use %in%.")
        return condition

    def _call(self, call: Call) -> Expression:
        check_function(call)
        function = call.function
        if function == "c":
            raise MalformedError("c() goes after %in%, or gives the breaks of cut() or a spline's knots.")
        if function in TERM_FUNCTIONS:
            raise UsageError(
                f"{function}() cannot be used in this way: it makes a whole term of a formula. "
                f"The functions of a number are {_as_calls(list(FUNCTIONS))}."
            )
        if len(call.arguments) != 1 or call.keywords:
            equality = " Equality is written ==." if call.keywords and not call.arguments else ""
            raise UsageError(f"{function}() cannot be used in this way. Write {function}(x).{equality}")
        angles_open = self._angles_open
        if function in _ANGLE_FUNCTIONS:
            self._angles_open += 1
        argument = self._read(call.arguments[0])
        self._angles_open = angles_open
        return argument if function == "I" else [function, argument]

    def _chain(self, chain: Chain) -> Expression:
        match chain.level:
            case Level.OR:
                return ["|", *map(self._condition, chain.operands)]
            case Level.AND:
                return ["&", *map(self._condition, chain.operands)]
            case Level.COMPARISON:
                return self._comparison(chain)
            case Level.POWER:  # a^b^c is a^(b^c)
                *bases, power = map(self._read, chain.operands)
                for base in reversed(bases):
                    power = ["^", base, power]
                return power
            case Level.TILDE | Level.COLON:
                raise MalformedError(f"{quoted(chain.operators[0])} has no meaning in arithmetic.")
        expression = self._read(chain.operands[0])
        for operator, operand in chain.steps:
            if operator == "%in%":
                expression = ["%in%", _repeatable(expression), *self.items(operand)]
            else:
                expression = [operator, expression, self._read(operand)]
        return expression

    def _comparison(self, chain: Chain) -> Expression:
        """Read one comparison, a run of them such as 0 < x <= 1, or a test against a list."""
        if chain.operators in (["in"], ["not in"]):
            subject, members = chain.operands
            is_member = ["in", _repeatable(self._read(subject)), *self.items(members)]
            return is_member if chain.operators == ["in"] else ["!", is_member]
        if {"in", "not in"} & set(chain.operators):
            raise MalformedError("Join in to another comparison with and.")
        sides = list(map(self._read, chain.operands))
        for middle in sides[1:-1]:
            _repeatable(middle)
        comparisons = [[test, *pair] for test, pair in zip(chain.operators, pairwise(sides), strict=True)]
        return comparisons[0] if len(comparisons) == 1 else ["&", *comparisons]

    def items(self, node: Node) -> list[Expression]:
        """Read a list: c(1, 2), (1, 2), [1, 2], the whole numbers 1:3, or a single item."""
        match ungrouped(node):
            case Call("c", members, keywords) if not members or keywords:
                raise MalformedError("c() takes one or more values, with no names.")
            case Call("c", members, _) | Items(members):
                return [item for member in members for item in self.items(member)]
            case Chain(Level.COLON, ends, _):
                return _whole_numbers(list(map(self._read, ends)))
        return [self._read(node)]


def _repeatable(expression: Expression) -> Expression:
    """Check a side that is computed once for each comparison. Nested, such sides would multiply."""
    if any(node[0] in ("in", "%in%", "&") for node in nodes(expression)):
        raise MalformedError("A joined condition cannot itself be tested against several values.")
    return expression


def _whole_numbers(ends: list[Expression]) -> list[Expression]:
    match ends:
        case [["number", int(first)], ["number", int(last)]] if abs(last - first) <= _LONGEST_RANGE:
            step = 1 if first <= last else -1
            return [["number", number] for number in range(first, last + step, step)]
    raise MalformedError(f"A range such as 1:5 joins two whole numbers, at most {_LONGEST_RANGE:,} apart.")
