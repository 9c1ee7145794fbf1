"""The algebra of moving a variable's zero: (x − s)² is made of x², x and 1."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from math import comb, prod
from typing import Any

from regcli.design.terms import Factor, Product


def lowered(factors: Product, name: str) -> Product:
    """The product with one power of a variable taken out."""
    reduced = (f._replace(power=f.power - 1) if f.name == name else f for f in factors)
    return tuple(factor for factor in reduced if factor.power)


def shiftable(products: Collection[Product], intercept: bool) -> set[str]:
    """The variables whose zero can move without changing the model: every lower product is present."""
    present: set[frozenset[Factor]] = set(map(frozenset, products))
    if intercept:
        present.add(frozenset())
    numeric = [(factors, factor.name) for factors in products for factor in factors if factor.level is None]
    blocked = {name for factors, name in numeric if frozenset(lowered(factors, name)) not in present}
    return {name for _, name in numeric} - blocked


def substitution(
    products: Sequence[Product], lines: Mapping[str, tuple[Any, Any]]
) -> Iterator[tuple[int, int, Any]]:
    """Put a·z + b in place of each variable z, and expand: (made column, original column, multiplier).

    `lines` has each variable's (a, b), as floats or exact fractions. Columns count from the intercept.
    """
    position = {frozenset(factors): number for number, factors in enumerate([(), *products])}
    for number, factors in enumerate([(), *products]):
        choices = []
        for factor in factors:
            (a, b), k = lines.get(factor.name, (1, 0)), factor.power
            powers = range(0 if b else k, k + 1)
            choices.append([(factor._replace(power=j), comb(k, j) * a**j * b ** (k - j)) for j in powers])
        for choice in product(*choices):
            made = frozenset(factor for factor, _ in choice if factor.power)
            yield position[made], number, prod(multiplier for _, multiplier in choice)
