"""Terms, as a formula names them. Each stands for one or more columns of the matrix."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from regcli.core.fields import optional

INTERCEPT = "(intercept)"


class Factor(NamedTuple):
    """A power of a numeric variable, the indicator of a level, or a numbered column of a spline."""

    name: str
    power: int = 1
    level: str | int | None = None


Product = tuple[Factor, ...]
"""One column of the matrix."""


def product_name(factors: Product) -> str:
    return ":".join(
        f"{name}[{level}]" if level is not None else name if power == 1 else f"{name}^{power}"
        for name, power, level in factors
    )


def is_indicator(factors: Product) -> bool:
    """Whether it is simply a level of a category."""
    return len(factors) == 1 and isinstance(factors[0].level, str)


def powers_label(name: str, powers: tuple[int, ...]) -> str:
    if len(powers) > 1:
        return f"poly({name}, {powers[-1]})"
    return name if powers == (1,) else f"{name}^{powers[0]}"


@dataclass(frozen=True)
class Powers:
    """The encoding of a number."""

    variable: str
    powers: tuple[int, ...]

    @property
    def label(self) -> str:
        return powers_label(self.variable, self.powers)

    @property
    def degree(self) -> int:
        return self.powers[-1]

    @property
    def factors(self) -> list[Factor]:
        return [Factor(self.variable, power) for power in self.powers]


@dataclass(frozen=True)
class Indicators:
    """The encoding of a category: a 0/1 column for each of these levels."""

    variable: str
    levels: tuple[str, ...]

    degree = 1

    @property
    def label(self) -> str:
        return self.variable

    @property
    def factors(self) -> list[Factor]:
        return [Factor(self.variable, 1, level) for level in self.levels]


@dataclass(frozen=True)
class Basis:
    """The encoding of a number by the first few columns of its spline."""

    variable: str
    columns: int

    degree = 1

    @property
    def label(self) -> str:
        return self.variable

    @property
    def factors(self) -> list[Factor]:
        return [Factor(self.variable, 1, column) for column in range(1, self.columns + 1)]


Encoding = Powers | Indicators | Basis


@dataclass(frozen=True)
class Term:
    """A main effect or an interaction. Its columns are the products of its encodings' factors."""

    encodings: tuple[Encoding, ...]
    smooth: str | None = optional()
    """The name of the penalised smooth that it is, or is part of."""
    is_shrunk: bool = False
    """Whether all of it is penalised, and not only its bends."""

    @property
    def label(self) -> str:
        return ":".join(encoding.label for encoding in self.encodings)

    @property
    def degrees(self) -> dict[str, int]:
        """The highest power of each of its variables."""
        return {encoding.variable: encoding.degree for encoding in self.encodings}

    def contains(self, other: Term) -> bool:
        """Whether the other is this term or one of its margins, as a is of a:b and of a^2."""
        own = self.degrees
        return all(own.get(name, 0) >= degree for name, degree in other.degrees.items())


def products_by_term(terms: Iterable[Term]) -> list[list[Product]]:
    """Each term's columns, but for any that an earlier term has, as in a + poly(a, 2)."""
    seen: set[frozenset[Factor]] = set()
    found = []
    for term in terms:
        own = product(*(encoding.factors for encoding in term.encodings))
        found.append([factors for factors in own if frozenset(factors) not in seen])
        seen.update(map(frozenset, found[-1]))
    return found
