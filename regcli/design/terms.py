"""Terms, as a formula names them. Each stands for one or more columns of the matrix."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import comb, prod
from typing import Any, NamedTuple

from regcli.core.fields import optional

INTERCEPT = "(intercept)"

WrittenTerm = dict[str, tuple[int, ...]]
"""A term before its levels are known: each of its variables, with its powers."""


class Factor(NamedTuple):
    """A power of a numeric variable, the indicator of a level, or a numbered column of a spline."""

    name: str
    power: int = 1
    level: str | int | None = None

    @property
    def label(self) -> str:
        if self.level is not None:
            return f"{self.name}[{self.level}]"
        return self.name if self.power == 1 else f"{self.name}^{self.power}"


Product = tuple[Factor, ...]
"""The factors that are multiplied to make one column of the matrix."""


def product_name(factors: Product) -> str:
    return ":".join(factor.label for factor in factors)


def is_indicator(factors: Product) -> bool:
    """Whether a column is simply a level of a category."""
    return len(factors) == 1 and isinstance(factors[0].level, str)


def powers_label(name: str, powers: tuple[int, ...]) -> str:
    if len(powers) > 1:
        return f"poly({name}, {powers[-1]})"
    return name if powers == (1,) else f"{name}^{powers[0]}"


@dataclass(frozen=True)
class Powers:
    """The encoding of a number: a column for each of these powers."""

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
        degrees = self.degrees
        return all(degrees.get(name, 0) >= degree for name, degree in other.degrees.items())


def products_by_term(terms: Iterable[Term]) -> list[list[Product]]:
    """List each term's columns, but for any that an earlier term has, as in a + poly(a, 2)."""
    seen: set[frozenset[Factor]] = set()
    by_term = []
    for term in terms:
        products = product(*(encoding.factors for encoding in term.encodings))
        new_products = [factors for factors in products if frozenset(factors) not in seen]
        seen.update(map(frozenset, new_products))
        by_term.append(new_products)
    return by_term


def lowered(factors: Product, name: str) -> Product:
    """Take one power of a variable out of a product."""
    reduced = (f._replace(power=f.power - 1) if f.name == name else f for f in factors)
    return tuple(factor for factor in reduced if factor.power)


def shiftable(products: Collection[Product], intercept: bool) -> set[str]:
    """Find the variables whose zero can move without changing the model.

    Since (x − s)² is made of x², x and 1, every lower product of such a variable must be present.
    """
    present: set[frozenset[Factor]] = set(map(frozenset, products))
    if intercept:
        present.add(frozenset())
    numeric = set()
    blocked = set()
    for factors in products:
        for factor in factors:
            if factor.level is None:
                numeric.add(factor.name)
                if frozenset(lowered(factors, factor.name)) not in present:
                    blocked.add(factor.name)
    return numeric - blocked


def substitution(
    products: Sequence[Product], lines: Mapping[str, tuple[Any, Any]]
) -> Iterator[tuple[int, int, Any]]:
    """Put a·z + b in place of each variable z, and expand each column into a sum of columns.

    `lines` has each variable's (a, b), as floats or exact fractions. Each summand is given as (its column,
    the column that was expanded, its multiplier). Columns count from the intercept.
    """
    columns = [(), *products]
    positions = {frozenset(factors): position for position, factors in enumerate(columns)}
    for original, factors in enumerate(columns):
        expansions = [_binomial_expansion(factor, *lines.get(factor.name, (1, 0))) for factor in factors]
        for summand in product(*expansions):
            column = frozenset(factor for factor, _ in summand if factor.power)
            yield positions[column], original, prod(multiplier for _, multiplier in summand)


def _binomial_expansion(factor: Factor, a: Any, b: Any) -> list[tuple[Factor, Any]]:
    """Expand (a·z + b)ⁿ into the powers of z, each with its multiplier."""
    n = factor.power
    powers = range(n + 1) if b else [n]
    return [(factor._replace(power=k), comb(n, k) * a**k * b ** (n - k)) for k in powers]
