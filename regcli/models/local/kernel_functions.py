"""The kernels, which measure how similar two rows are."""

from dataclasses import dataclass

import numpy as np

from regcli.numerics.arrays import Array

_LEAST_EXPONENT = -120
"""Below this, products of similarities underflow, which is slow."""


@dataclass(frozen=True)
class Kernel:
    """One of four functions k(a, b).

    rbf     exp(−γ‖a − b‖²)
    linear  a·b
    poly    (γ a·b + coef0)^degree
    tanh    tanh(γ a·b + coef0)
    """

    name: str
    gamma: float
    coef0: float
    degree: int

    @property
    def is_indefinite(self) -> bool:
        """Tell whether its matrices usually have negative eigenvalues."""
        return self.name == "tanh"

    def matrix(self, a: Array, b: Array) -> Array:
        """Return the similarity of each row of `a` to each row of `b`, as (len(a), len(b))."""
        if self.name == "rbf":
            return self._gaussian(a, b)
        if self.name == "linear":
            return np.asarray(a @ b.T)
        products = (self.gamma * a) @ b.T + self.coef0
        if self.name == "tanh":
            return np.asarray(np.tanh(products, out=products))
        powers = products.copy()
        for _ in range(int(self.degree) - 1):  # this is far faster than a general power
            powers *= products
        return np.asarray(powers)

    def _gaussian(self, a: Array, b: Array) -> Array:
        # As −‖a − b‖² = 2a·b − ‖a‖² − ‖b‖², two more columns on each side let one product give the exponents.
        left = np.column_stack([2 * a, -np.square(a).sum(axis=1), -np.ones(len(a))]) * self.gamma
        right = np.column_stack([b, np.ones(len(b)), np.square(b).sum(axis=1)])
        exponents = left @ right.T
        np.clip(exponents, _LEAST_EXPONENT, 0, out=exponents)
        return np.asarray(np.exp(exponents, out=exponents))
