"""Wilkinson's operators, + - * / : ^ and %in%, which expand a parsed formula into a list of terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, product

from regcli.core import limits
from regcli.core.errors import UsageError
from regcli.core.report import Expression
from regcli.design.term_functions import VariableReader
from regcli.tables.syntax import (
    Call,
    Chain,
    Dot,
    Group,
    Level,
    MalformedError,
    Name,
    Node,
    Number,
    Prefix,
    Text,
    names_in,
    ungrouped,
    within_depth,
)

_MOST_PRODUCTS = 10 * limits.TERMS
"""A third power makes each of its terms up to six times."""
_MOST_WORK = 4
"""A whole formula may make this many times the products that one operator may."""

type _Term = tuple[int, ...]
"""The numbers of its variables, in the order in which they were typed."""
type _Terms = dict[frozenset[int], _Term]
"""An ordered set of terms, in which a:b is b:a."""


@dataclass(frozen=True)
class Expansion:
    terms: list[list[Expression]]
    """The variables of each term. The terms are in the order in which they arise."""
    intercept: bool


def expand(
    tree: Node, reader: VariableReader, dot: Sequence[str] = (), carets_interact: bool = False
) -> Expansion:
    """Expand one part of a formula. `dot` has the columns that a dot stands for.

    With `carets_interact`, a^b is a:b, as it is among fixest's effects.
    """
    return _Expander(reader, dot, carets_interact).whole(tree)


class _Expander:
    def __init__(self, reader: VariableReader, dot: Sequence[str], carets_interact: bool) -> None:
        self._reader = reader
        self._dot = dot
        self._carets_interact = carets_interact
        self._variables: list[Expression] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self._most_products = _MOST_PRODUCTS + len(dot)
        self._work_left = _MOST_WORK * self._most_products

    def whole(self, tree: Node) -> Expansion:
        """The last 0 or 1 of the outermost sum settles the intercept."""
        intercept = True
        summands = []
        for is_added, node in _summands(tree):
            match node:
                case Number(int(value)) if value in (0, 1):
                    intercept = is_added if value == 1 else not is_added
                case _:
                    summands.append((is_added, node))
        terms = self._sum(summands).values()
        return Expansion([[self._variables[number] for number in term] for term in terms], intercept)

    def _terms(self, node: Node) -> _Terms:
        match node:
            case Name() | Call():
                return self._variable(node)
            case Dot():
                self._spend(len(self._dot))
                return _distinct((self._number("", ["column", name]),) for name in self._dot)
            case Group(inner):
                return self._sum(_summands(inner))
            case Chain(Level.PERCENT, _, operators) if "%%" in operators:
                raise UsageError(
                    "In a formula, a remainder goes inside I() or factor(), as in factor(x %% 3)."
                )
            case Chain(Level.PRODUCT | Level.PERCENT | Level.COLON, operands):
                terms = self._terms(operands[0])
                for operator, operand in node.steps:
                    terms = self._combined(terms, operator, self._terms(operand))
                return terms
            case Chain(Level.POWER):
                return self._power(node)
        raise _no_term(node)

    def _variable(self, node: Node) -> _Terms:
        """As in R, variables are the same if they are typed alike, so a and I(a) are two."""
        function = node.function if isinstance(node, Call) else ""
        return _distinct([(self._number(function, self._reader.variable(node)),)])

    def _number(self, function: str, variable: Expression) -> int:
        number = self._numbers.setdefault((function, repr(variable)), len(self._variables))
        if number == len(self._variables):
            self._variables.append(variable)
        return number

    def _sum(self, summands: Iterable[tuple[bool, Node]]) -> _Terms:
        terms: _Terms = {}
        for is_added, node in summands:
            for key, term in self._terms(node).items():
                if is_added:
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            if len(terms) > self._most_products:
                raise _too_many_terms()
        return terms

    def _combined(self, left: _Terms, operator: str, right: _Terms) -> _Terms:
        self._spend(len(left))  # it is gone through again, even if the products are few
        match operator:
            case ":":
                return self._crossed(left, right)
            case "*":
                return _union(left, right, self._crossed(left, right))
            case "/":
                return _union(left, self._crossed(_as_one_term(left), right))
        return self._crossed(left, _as_one_term(right))  # it is %in%

    def _crossed(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        pairs = product(left.values(), right.values())
        return _distinct(_interaction(pair) for pair in pairs)

    def _spend(self, products: int) -> None:
        """Count products, repeats included, and refuse before making too many."""
        self._work_left -= products
        if products > self._most_products or self._work_left < 0:
            raise _too_many_terms()

    def _power(self, power: Chain) -> _Terms:
        """A power of several terms is their interactions. That of one variable is arithmetic, unlike R's."""
        base, *exponents = power.operands
        if not all(map(_is_constant, exponents)):
            if not self._carets_interact:
                raise MalformedError("A power is a number. Other arithmetic goes inside I().")
            return self._terms(Chain(Level.COLON, power.operands, [":"] * len(exponents)))
        if _is_one_variable(base):
            return self._variable(Call("I", [within_depth(_from_the_left(power))], {}))
        match [ungrouped(exponent) for exponent in exponents]:
            case [Number(int(order))] if order > 0:
                return self._up_to_order(self._terms(base), order)
        raise MalformedError("The power of several terms is one whole number, from 1 up.")

    def _up_to_order(self, base: _Terms, order: int) -> _Terms:
        if max(len(base), 2) ** min(order, 64) > self._most_products:
            raise _too_many_terms()
        terms = base
        for _ in range(order - 1):
            terms = self._crossed(terms, base)
        return terms


def _distinct(terms: Iterable[_Term]) -> _Terms:
    distinct: _Terms = {}
    for term in terms:
        distinct.setdefault(frozenset(term), term)
    return distinct


def _union(*parts: _Terms) -> _Terms:
    return _distinct(term for part in parts for term in part.values())


def _as_one_term(terms: _Terms) -> _Terms:
    """Make the interaction of all these terms' variables, within which others are nested."""
    if not terms:
        raise MalformedError("It nests terms within none.")
    return _distinct([_interaction(terms.values())])


def _interaction(terms: Iterable[_Term]) -> _Term:
    variables = tuple(dict.fromkeys(chain.from_iterable(terms)))
    if len(variables) > limits.NESTING:
        raise UsageError(f"An interaction has over {limits.NESTING} variables. Join fewer with : and /.")
    return variables


def _summands(node: Node) -> list[tuple[bool, Node]]:
    """Split a sum into its parts, each with whether it is added or removed."""
    if not (isinstance(node, Chain) and node.level == Level.SUM):
        return [_unsigned(True, node)]
    steps = [("+", node.operands[0]), *node.steps]
    return [_unsigned(operator == "+", operand) for operator, operand in steps]


def _unsigned(is_added: bool, node: Node) -> tuple[bool, Node]:
    """Take any signs off the front of a summand. In -a:b the sign is that of the whole term."""
    match node:
        case Prefix("+" | "-" as sign, operand):
            return _unsigned(is_added if sign == "+" else not is_added, operand)
        case Chain(level, [first, *others], operators) if level > Level.SUM:
            is_added, first = _unsigned(is_added, first)
            return is_added, Chain(level, [first, *others], operators)
    return is_added, node


def _is_constant(exponent: Node) -> bool:
    """Tell whether an exponent is a number, such as 2 or -1, or arithmetic in parentheses, such as (1/3)."""
    match exponent:
        case Number() | Prefix("-" | "+", Number()):
            return True
    return isinstance(exponent, Group) and not names_in(exponent)


def _is_one_variable(node: Node) -> bool:
    match ungrouped(node):
        case Name() | Call():
            return True
        case Chain(Level.POWER, [base, *exponents]):
            return _is_one_variable(base) and all(map(_is_constant, exponents))
    return False


def _from_the_left(node: Node) -> Node:
    """Group the powers of one variable so that each raises all before it, as a^2^3 is (a^2)^3 among terms."""
    match ungrouped(node):
        case Chain(Level.POWER, [base, *exponents]):
            node = _from_the_left(base)
            for exponent in exponents:
                node = Chain(Level.POWER, [node, exponent], ["^"])
    return node


def _too_many_terms() -> UsageError:
    return UsageError(
        f"The formula expands to too many terms; the limit is {limits.TERMS:,}. "
        "Use fewer interactions, or name the columns that take part in them."
    )


def _no_term(node: Node) -> Exception:
    """Say why a node cannot stand among the terms."""
    match node:
        case Number(int(0 | 1)):
            return UsageError(
                "Write the 0, 1 or -1 that sets the intercept outside any parentheses, and in no interaction."
            )
        case Number(value):
            return UsageError(f"The formula has the number {value} as a term. Wrap arithmetic in I().")
        case Text():
            return MalformedError("Text in quotes is a label. A column's name goes in `backquotes`.")
        case Chain(Level.OR, _, ["|" | "||"]):
            return UsageError(
                "regcli fits no random effects, such as (1 | g). To absorb an effect for each group, write "
                "'y ~ x | g'. A condition goes inside I(), as in I(a > 0 | b > 0)."
            )
        case Chain(Level.OR | Level.AND) | Prefix("!" | "not"):
            return UsageError("In a formula, a condition goes inside I(), as in I(a > 0 & b < 3).")
        case Prefix():
            return MalformedError("A sign goes before a whole term. Other arithmetic goes inside I().")
        case Chain(Level.COMPARISON):
            return UsageError("In a formula, a comparison goes inside I(), as in I(age > 40).")
    return MalformedError("It is not well formed.")
