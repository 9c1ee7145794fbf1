"""What the printers of a program share. Users' text reaches the code only as a quoted literal."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from regcli.core.report import Expression
from regcli.fitted.export.program import Program
from regcli.tables.columns import Column
from regcli.tables.expression import COMPARISONS


class Language(ABC):
    """A printer has a method for each kind of node in `program`, which returns that node's code."""

    def printed(self, expression: Expression) -> str:
        head, *rest = expression
        match head:
            case "number":
                return self.constant(float(rest[0]))
            case "pi":
                return self.constant(math.pi)
            case "cell":
                return self.number(*rest)
            case "equals":
                return self.equals(*rest)
            case "gap":
                return self.is_gap(*rest)
            case "predictor":
                return self.predictor(*rest)
        parts = [self.printed(part) for part in rest]
        match head:
            case "+" | "-":
                return f"({parts[0]} {head} {parts[1]})"
            case "*":
                return self.product(*parts)
            case "is":
                return self.are_equal(*parts)
            case "any":
                return self.any_of(parts)
            case "case":
                otherwise = parts.pop() if len(parts) % 2 else None
                return self.first_of(parts[::2], parts[1::2], otherwise)
            case "sum":
                return self.sum(parts)
        return self.compare(head, *parts) if head in COMPARISONS else self.call(head, *parts)

    @abstractmethod
    def source(self, program: Program) -> str: ...

    @abstractmethod
    def constant(self, value: float) -> str: ...

    @abstractmethod
    def number(self, column: Column) -> str: ...

    @abstractmethod
    def equals(self, column: Column, level: str) -> str: ...

    @abstractmethod
    def is_gap(self, column: Column) -> str: ...

    @abstractmethod
    def predictor(self, number: int) -> str: ...

    @abstractmethod
    def are_equal(self, left: str, right: str) -> str: ...

    @abstractmethod
    def product(self, left: str, right: str) -> str: ...

    @abstractmethod
    def any_of(self, tests: Sequence[str]) -> str: ...

    @abstractmethod
    def first_of(self, tests: Sequence[str], values: Sequence[str], otherwise: str | None = None) -> str: ...

    @abstractmethod
    def sum(self, parts: Sequence[str]) -> str: ...

    @abstractmethod
    def compare(self, operator: str, left: str, right: str) -> str:
        """Give 1 or 0, or no number if either side has none."""

    @abstractmethod
    def call(self, function: str, *arguments: str) -> str:
        """Apply a function, or the operator /, ^ or %%."""
