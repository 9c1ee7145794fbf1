"""Bases of cubic splines, which go on as straight lines beyond their outer knots."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import factorial
from typing import Any, Literal, NamedTuple

import numpy as np

from regcli.core.fields import optional
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.quantiles import quantiles
from regcli.numerics.summary import variance_of

Kind = Literal["ns", "bs", "s"]
Knots = tuple[float, ...]

_DEGREE = 3
_FAINT = 1e-10
"""A variance or a bend is raised to this share of the usual one, so that none is exactly 0."""


class Piece(NamedTuple):
    """A polynomial that is one stretch of a spline."""

    origin: float
    coefficients: list[float]
    """Those of the powers of x − origin, from the constant up."""


@dataclass(frozen=True, eq=False)
class Spline:
    kind: Kind
    size: int
    """How many columns are wanted. Few distinct values give fewer."""
    knots: tuple[float, ...] = ()
    """Once learned, they run from the least value to the greatest."""
    mixing: Array = field(default_factory=lambda: np.empty((0, 0)))
    """Each column of the basis, as a mix of the B-splines on those knots."""
    roughness: tuple[float, ...] = ()
    """For `s`, the penalty on each column's square. The first column is the straight line, which has none."""
    inner_knots: tuple[float, ...] | None = optional()
    """The knots that the formula names, if it names any."""

    @staticmethod
    def with_inner_knots(kind: Kind, knots: Sequence[float]) -> Spline:
        size = len(knots) + (1 if kind == "ns" else _DEGREE)
        return Spline(kind, size, inner_knots=tuple(sorted(map(float, knots))))

    @property
    def width(self) -> int:
        return int(self.mixing.shape[1])

    def columns(self, x: Array) -> Array:
        """Evaluate the basis at x, as (columns, rows)."""
        inside = x.clip(self.knots[0], self.knots[-1])
        values = self._basis(inside)
        beyond = np.flatnonzero(x != inside)
        if len(beyond):
            slopes = self._basis(inside[beyond], nu=1)
            values[beyond] += (x - inside)[beyond, None] * slopes
        return np.asarray(values.T)

    @cached_property
    def _basis(self) -> Any:
        return _curves(self.knots, np.ascontiguousarray(self.mixing))

    def pieces(self, weights: Array) -> list[Piece]:
        """Write a mix of the columns as polynomials: one below the first knot, and one from each knot on."""
        curve = _curves(self.knots, self.mixing @ weights)
        cubics = [
            Piece(knot, [float(curve(knot, nu=power)) / factorial(power) for power in range(_DEGREE + 1)])
            for knot in sorted(set(self.knots))
        ]
        line_below = Piece(cubics[0].origin, cubics[0].coefficients[:2])
        line_above = Piece(cubics[-1].origin, cubics[-1].coefficients[:2])
        return [line_below, *cubics[:-1], line_above]

    def learned(self, x: Array, repeats: Array | None = None) -> Spline:
        """Place the knots and choose the columns, from training values that each count `repeats` times.

        A spline that was learned before keeps its width.
        """
        if x.min() == x.max():
            spline = self._flat(x[0])
        elif self.kind == "s":
            spline = self._smooth(x, repeats)
        else:
            spline = self._as_in_r(x, repeats)
        return spline._with_width(self.width or spline.width)

    def _with_width(self, width: int) -> Spline:
        """Drop the last columns, or add columns of zeros."""
        missing = max(width - self.width, 0)
        mixing = np.pad(self.mixing, [(0, 0), (0, missing)])[:, :width]
        roughness = (*self.roughness, *[1.0] * missing)[:width] if self.kind == "s" else ()
        return replace(self, mixing=mixing, roughness=roughness)

    def _flat(self, constant: float) -> Spline:
        """Give a constant one column of zeros."""
        knots = (constant, constant + abs(constant) + 1)
        return replace(self, knots=knots, mixing=np.zeros((_DEGREE + 1, 1)), roughness=(0.0,))

    def _as_in_r(self, x: Array, repeats: Array | None) -> Spline:
        """Make R's `ns` or `bs`, with no column for the constant.

        Unless the knots are named, they lie at the rows' quantiles. One beyond the rows bends nothing.
        """
        if self.inner_knots is None:
            inner_count = self.size - (1 if self.kind == "ns" else _DEGREE)
            places = quantiles(x, np.linspace(0, 1, inner_count + 2), repeats)
        else:
            places = np.clip([-np.inf, *self.inner_knots, np.inf], x.min(), x.max())
        distinct, ties = np.unique(places, return_counts=True)
        multiplicities = np.r_[1, ties[1:-1].clip(max=_DEGREE), 1]
        knots = tuple(np.repeat(distinct, multiplicities).tolist())
        mixing = np.eye(len(knots) + 2)[:, 1:]
        if self.kind == "ns":
            mixing = _natural(knots, mixing)
        return replace(self, knots=knots, mixing=mixing)

    def _smooth(self, x: Array, repeats: Array | None) -> Spline:
        """Make Demmler and Reinsch's basis: uncorrelated columns of mean 0 and variance 1, ever rougher."""
        distinct = np.unique(x)
        shares = np.linspace(0, 1, min(self.size + 1, len(distinct)))
        knots = tuple(np.quantile(distinct, shares).tolist())
        straight = _constant_and_line(knots, x, repeats)
        bent, roughness = _by_roughness(knots, _uncorrelated_bends(knots, straight, x, repeats))
        mixing = np.column_stack([straight[:, 1], bent])
        return replace(self, knots=knots, mixing=mixing, roughness=(0.0, *roughness.tolist()))


def _padded(knots: Knots) -> Array:
    """Repeat the outer knots, as B-splines need."""
    return np.pad(np.array(knots), _DEGREE, mode="edge")


def _curves(knots: Knots, mixing: Array) -> Any:
    """Make the function that evaluates these mixes of the B-splines or, with `nu`, their derivatives."""
    from scipy.interpolate import BSpline

    return BSpline(_padded(knots), mixing, _DEGREE)


def _complement(columns: Array) -> Array:
    """Find orthonormal columns for all the directions at right angles to these."""
    rotation, _ = np.linalg.qr(columns, mode="complete")
    return np.asarray(rotation[:, columns.shape[1] :])


def _natural(knots: Knots, mixing: Array) -> Array:
    """Find the mixes of these columns that do not bend at either end."""
    end_bends = _curves(knots, mixing)([knots[0], knots[-1]], nu=2)
    return np.asarray(mixing @ _complement(end_bends.T))


def _constant_and_line(knots: Knots, x: Array, repeats: Array | None) -> Array:
    """Find the two mixes of the B-splines that give 1 and the standardised x."""
    padded = _padded(knots)
    abscissae = (padded[1:-3] + padded[2:-2] + padded[3:-1]) / 3  # as a mix, they give x itself
    mean = np.average(x, weights=repeats)
    deviation = np.sqrt(variance_of(x, repeats))
    return np.column_stack([np.ones(len(abscissae)), (abscissae - mean) / deviation])


def _uncorrelated_bends(knots: Knots, straight: Array, x: Array, repeats: Array | None) -> Array:
    """Find natural splines that, over the rows, are orthonormal and orthogonal to the straight ones."""
    natural = _natural(knots, np.eye(len(knots) + 2))
    rows = _curves(knots, natural)(x)
    if repeats is not None:
        rows *= np.sqrt(repeats / repeats.mean())[:, None]
    root = np.linalg.cholesky(rows.T @ rows / len(x) + _FAINT * np.eye(len(knots))).T
    whitened_bends = _complement(root @ natural.T @ straight)
    return np.asarray(natural @ np.linalg.solve(root, whitened_bends))


def _by_roughness(knots: Knots, mixing: Array) -> tuple[Array, Array]:
    """Rotate the columns so that each is rougher than the last, and give their roughness against the first's.

    Roughness is the squared bend, weighted so that a wiggle between any two knots costs the same. A long
    tail then gets no more freedom than the crowded middle.
    """
    gaps = np.diff(knots)[:, None]
    bends = _curves(knots, mixing)(knots, nu=2)
    left = bends[:-1] * gaps**2
    right = bends[1:] * gaps**2
    # The bend is linear between knots, so the mean of its square is that of these two.
    penalty_root = np.vstack([(left + right) / 2, (left - right) / np.sqrt(12)])
    _, singular_values, directions = np.linalg.svd(penalty_root, full_matrices=False)
    roughness = np.maximum(singular_values[::-1] / or_one(singular_values.max(initial=0)), _FAINT) ** 2
    roughness /= roughness.min(initial=1)
    return mixing @ directions[::-1].T, roughness
