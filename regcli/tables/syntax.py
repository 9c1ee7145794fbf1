"""The one grammar of formulas, curves, conditions, weights and hypotheses: from text to a tree.

The operators bind as R's do. The tree only records what was typed. Its readers give it a meaning, and
refuse whatever they have none for, so nothing in it is ever run.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from regcli.core import limits
from regcli.core.text import quoted

NUMBER = r"(?a:0[xX][\da-fA-F]+|(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?)"
NAME = r"[^\W\d][\w.]*"
_LARGEST = 1e300
_CLOSING = {"(": ")", "[": "]"}
_SYNONYMS = {"**": "^", "&&": "&"}


class MalformedError(Exception):
    """Text that is not in the grammar. The caller says whose text it is, and shows an example."""


class Level(IntEnum):
    """How tightly an operator binds, from the loosest."""

    TILDE = 1
    OR = 2
    AND = 3
    NOT = 4
    COMPARISON = 5
    SUM = 6
    PRODUCT = 7
    PERCENT = 8
    COLON = 9
    POWER = 10


LEVELS = {
    "~": Level.TILDE,
    **dict.fromkeys(["|", "||", "or"], Level.OR),
    **dict.fromkeys(["&", "and"], Level.AND),
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">=", "in", "not in"], Level.COMPARISON),
    **dict.fromkeys(["+", "-"], Level.SUM),
    **dict.fromkeys(["*", "/"], Level.PRODUCT),
    **dict.fromkeys(["%%", "%in%"], Level.PERCENT),
    ":": Level.COLON,
    "^": Level.POWER,
}


@dataclass(frozen=True)
class Token:
    kind: str
    """It is backquoted, name, number, text, symbol or stray. Any other kind is parsed as a name."""
    typed: str
    start: int

    @property
    def name(self) -> str:
        return self.typed[1:-1] if self.kind == "backquoted" else self.typed


@dataclass(frozen=True)
class Name:
    name: str
    token: Token

    @property
    def is_bare(self) -> bool:
        return self.token.kind == "name"


@dataclass(frozen=True)
class Number:
    value: int | float


@dataclass(frozen=True)
class Text:
    value: str


@dataclass(frozen=True)
class Dot:
    """A dot by itself, which in a formula stands for the other columns."""


@dataclass(frozen=True)
class Call:
    function: str
    arguments: list[Node]
    keywords: dict[str, Node]


@dataclass(frozen=True)
class Group:
    """One item in parentheses."""

    inner: Node


@dataclass(frozen=True)
class Items:
    """A list, as in (1, 2) or [1, 2]."""

    items: list[Node]


@dataclass(frozen=True)
class Prefix:
    operator: str
    operand: Node


@dataclass(frozen=True)
class Chain:
    """Operands with an operator of one level between each two. A sum of thousands of terms is thus flat."""

    level: Level
    operands: list[Node]
    operators: list[str]

    @property
    def steps(self) -> Iterator[tuple[str, Node]]:
        """Each operand after the first, with the operator before it."""
        return zip(self.operators, self.operands[1:], strict=True)


type Node = Name | Number | Text | Dot | Call | Group | Items | Prefix | Chain


def tokenise(text: str, name: str = NAME) -> list[Token]:
    """Cut a text into tokens. `name` is the pattern of a bare name."""
    patterns = {
        "backquoted": r"`[^`]*`",
        "name": name,
        "number": NUMBER,
        "text": r""""(?:[^"\\]|\\.)*"|'[^']*'""",
        "symbol": r"%in%|%%|\*\*|&&|\|\||[=!<>]=|[-+*/^:~|&!<>=,.()\[\]]",
        "stray": r"\S",
    }
    any_token = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items())
    return [Token(str(match.lastgroup), match[0], match.start()) for match in re.finditer(any_token, text)]


def parse(text: str, columns: Sequence[str] = ()) -> Node:
    """Parse a text. The `columns` matter only if one is named "not"."""
    return parse_tokens(tokenise(text), columns)


def parse_tokens(tokens: Sequence[Token], columns: Sequence[str] = ()) -> Node:
    return within_depth(_Parser(tokens, columns).whole())


def within_depth(tree: Node) -> Node:
    """Refuse a tree so deep that its readers, which recurse, could run out of stack."""
    generation = [tree]
    for _ in range(limits.NESTING):
        generation = [child for node in generation for child in _children(node)]
        if not generation:
            return tree
    raise _too_deep()


def _too_deep() -> MalformedError:
    return MalformedError(f"It is nested over {limits.NESTING} deep.")


class _Parser:
    """Precedence climbing. A word such as `in` is an operator only where a name could not stand."""

    def __init__(self, tokens: Sequence[Token], columns: Sequence[str]) -> None:
        self._tokens = tokens
        self._columns = columns
        self._position = 0
        self._depth = 0

    def whole(self) -> Node:
        tree = self._expression(Level.TILDE)
        if self._position < len(self._tokens):
            raise self._unexpected()
        return tree

    def _peek(self, ahead: int = 0) -> Token:
        position = self._position + ahead
        return self._tokens[position] if position < len(self._tokens) else Token("end", "", -1)

    def _accept(self, symbol: str) -> bool:
        is_next = self._peek().kind == "symbol" and self._peek().typed == symbol
        if is_next:
            self._position += 1
        return is_next

    def _unexpected(self) -> MalformedError:
        token = self._peek()
        if token.kind == "end":
            return MalformedError("It ends too soon.")
        if token.typed in ("`", '"', "'"):
            return MalformedError(f"A {token.typed} is never closed.")
        if token.typed == "=":
            return MalformedError("Equality is written ==.")
        if token.typed == "%":
            return MalformedError("A remainder is written %%, and odd names go in `backquotes`.")
        if token.kind == "stray":
            return MalformedError(f"It holds {quoted(token.typed)}. Put odd names in `backquotes`.")
        return MalformedError(f"{quoted(token.typed)} is out of place at character {token.start + 1}.")

    def _next_operator(self) -> str:
        """Return what the next tokens would be as an operator between two operands."""
        word = self._peek().typed.lower()
        if word == "not" and self._peek(1).typed.lower() == "in":
            return "not in"
        return _SYNONYMS.get(word, word)

    def _expression(self, loosest: int) -> Node:
        """Read operands for as long as the operators between them bind at least this tightly."""
        self._depth += 1
        if self._depth > limits.NESTING:
            raise _too_deep()
        tree = self._operand()
        while (level := LEVELS.get(self._next_operator())) and level >= loosest:
            operands = [tree]
            operators = []
            while LEVELS.get(operator := self._next_operator()) == level:
                self._position += len(operator.split())
                operators.append(operator)
                operands.append(self._expression(level + 1))
            tree = Chain(level, operands, operators)
        self._depth -= 1
        return tree

    def _operand(self) -> Node:
        token = self._peek()
        if token.typed == "!" or self._is_the_word_not():
            self._position += 1
            return Prefix(token.typed.lower(), self._expression(Level.NOT))
        if self._accept("-") or self._accept("+"):
            return Prefix(token.typed, self._expression(Level.POWER))
        if self._accept("(") or self._accept("["):
            return self._bracketed(token.typed)
        if self._accept("."):
            return Dot()
        if token.kind in ("symbol", "stray", "end"):
            raise self._unexpected()
        self._position += 1
        if token.kind == "number":
            return Number(_number(token.typed))
        if token.kind == "text":
            return Text(re.sub(r'\\(["\\])', r"\1", token.typed[1:-1]))
        if token.kind == "name" and self._accept("("):
            return self._call(token.typed)
        return Name(token.name, token)

    def _is_the_word_not(self) -> bool:
        if self._peek().kind != "name" or self._peek().typed.lower() != "not":
            return False
        following = self._peek(1)
        if following.typed in ("+", "-"):
            return not any(name.lower() == "not" for name in self._columns)
        return following.kind not in ("symbol", "end") or following.typed in ("(", "!")

    def _bracketed(self, opening: str) -> Node:
        items = [self._expression(Level.TILDE)]
        if opening == "(" and self._accept(")"):
            return Group(items[0])
        while not self._closes(_CLOSING[opening]):
            items.append(self._expression(Level.TILDE))
        return Items(items)

    def _call(self, function: str) -> Call:
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        is_closed = self._accept(")")
        while not is_closed:
            if self._peek().kind == "name" and self._peek(1).typed == "=":
                keyword = self._peek().typed
                if keyword in keywords:
                    raise MalformedError(f"{function}() has {keyword}= twice.")
                self._position += 2
                keywords[keyword] = self._expression(Level.TILDE)
            else:
                arguments.append(self._expression(Level.TILDE))
            is_closed = self._closes(")")
        return Call(function, arguments, keywords)

    def _closes(self, closing: str) -> bool:
        """Pass what follows an item of a list: a comma, the closing bracket, or both."""
        has_comma = self._accept(",")
        if self._accept(closing):
            return True
        if self._peek().kind == "end":
            raise MalformedError(f"It lacks a closing {closing}.")
        if not has_comma:
            raise self._unexpected()
        return False


def _number(typed: str) -> int | float:
    """Read a number. One with a leading zero is refused, since it is likelier a code such as 007."""
    is_whole = typed.replace("_", "").isdigit() or typed.lower().startswith("0x")
    try:
        value = int(typed, 0) if is_whole else float(typed)
    except ValueError:
        raise MalformedError(f"{quoted(typed)} is not a plain number. A code goes in quotes.") from None
    if value >= _LARGEST:
        raise MalformedError(f"{quoted(typed)} is too large.")
    return value


def _children(node: Node) -> list[Node]:
    match node:
        case Call(_, arguments, keywords):
            return [*arguments, *keywords.values()]
        case Group(inner) | Prefix(_, inner):
            return [inner]
        case Items(parts) | Chain(_, parts, _):
            return parts
    return []


def walk(tree: Node) -> Iterator[Node]:
    """Yield a tree's nodes in the order in which they were typed, each before those within it."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(_children(node))


def names_in(tree: Node) -> list[Name]:
    """Return the names in a tree, but for those of functions and their keywords."""
    return [node for node in walk(tree) if isinstance(node, Name)]


def ungrouped(node: Node) -> Node:
    """Return what any parentheses around a node hold."""
    while isinstance(node, Group):
        node = node.inner
    return node


def parts_at(node: Node, operator: str) -> list[Node]:
    """Return the one or more parts that an operator such as ~ separates outside all parentheses."""
    if isinstance(node, Chain) and set(node.operators) == {operator}:
        return node.operands
    return [node]


def left_side(text: str) -> str:
    """Return the text before a formula's first ~, which a name or a label in quotes may hold too."""
    tildes = (token.start for token in tokenise(text) if token.typed == "~")
    return text[: next(tildes, len(text))].strip()
