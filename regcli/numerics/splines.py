"""Bases of cubic splines, which go on as straight lines beyond their outer knots."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from regcli.numerics.arrays import Array, or_one

Kind = Literal["ns", "bs", "s"]

_DEGREE = 3
_FAINT = 1e-10


@dataclass(frozen=True, eq=False)
class Spline:
    kind: Kind
    size: int
    """How many columns are wanted. Few distinct values give fewer."""
    knots: tuple[float, ...] = ()
    """From the least value to the greatest, once learned."""
    mixing: Array = field(default_factory=lambda: np.empty((0, 0)))
    """Each column of the basis, as a mix of the B-splines on those knots."""
    roughness: tuple[float, ...] = ()
    """For `s`, the penalty on each column's square. The first column is the straight line, which has none."""

    @property
    def width(self) -> int:
        return int(self.mixing.shape[1])

    def of(self, mixing: Array) -> Any:
        from scipy.interpolate import BSpline

        return BSpline(_padded(self.knots), mixing, _DEGREE)

    @cached_property
    def _basis(self) -> Any:
        return self.of(np.ascontiguousarray(self.mixing))

    def columns(self, x: Array) -> Array:
        """As (columns, rows)."""
        inside = x.clip(self.knots[0], self.knots[-1])
        values = self._basis(inside)
        if len(beyond := np.flatnonzero(x != inside)):
            values[beyond] += (x - inside)[beyond, None] * self._basis(inside[beyond], 1)
        return np.asarray(values.T)

    def learned(self, x: Array, repeats: Array | None = None) -> Spline:
        """From the training values, each as often as `repeats` says. Once learned, it keeps its width."""
        if x.min() == x.max():
            found = replace(
                self, knots=(x[0], x[0] + abs(x[0]) + 1), mixing=np.zeros((4, 1)), roughness=(0.0,)
            )
        else:
            found = self._smooth(x, repeats) if self.kind == "s" else self._as_in_r(x, repeats)
        width = self.width or found.width
        mixing = np.pad(found.mixing, [(0, 0), (0, max(width - found.width, 0))])[:, :width]
        roughness = (*found.roughness, *[1.0] * width)[:width] if self.kind == "s" else ()
        return replace(found, mixing=mixing, roughness=roughness)

    def _as_in_r(self, x: Array, repeats: Array | None) -> Spline:
        """Knots at the rows' quantiles, and no column for the constant."""
        inner = self.size - (1 if self.kind == "ns" else _DEGREE)
        distinct, ties = np.unique(_quantiles(x, repeats, np.linspace(0, 1, inner + 2)), return_counts=True)
        knots = np.repeat(distinct, np.r_[1, ties[1:-1].clip(max=_DEGREE), 1])
        spline = replace(self, knots=tuple(knots.tolist()))
        mixing = np.eye(len(knots) + 2)[:, 1:]
        return replace(spline, mixing=spline._natural(mixing) if self.kind == "ns" else mixing)

    def _natural(self, mixing: Array) -> Array:
        """The mixes of these columns that do not bend at either end."""
        bends = self.of(mixing)([self.knots[0], self.knots[-1]], 2)
        return np.asarray(mixing @ np.linalg.qr(bends.T, mode="complete")[0][:, 2:])

    def _smooth(self, x: Array, repeats: Array | None) -> Spline:
        """Demmler and Reinsch's basis: uncorrelated columns of mean 0 and variance 1, ever rougher.

        Roughness is the squared bend, weighted so that a wiggle between any two knots costs the same. A long
        tail then gets no more freedom than the crowded middle.
        """
        distinct = np.unique(x)
        knots = np.quantile(distinct, np.linspace(0, 1, min(self.size + 1, len(distinct))))
        spline, padded = replace(self, knots=tuple(knots.tolist())), _padded(tuple(knots))
        natural = spline._natural(np.eye(len(knots) + 2))
        abscissae = (padded[1:-3] + padded[2:-2] + padded[3:-1]) / 3  # as a mix, they give x itself
        mean = np.average(x, weights=repeats)
        deviation = np.sqrt(np.average((x - mean) ** 2, weights=repeats))
        straight = np.column_stack([np.ones(len(abscissae)), (abscissae - mean) / deviation])
        rows = spline.of(natural)(x)
        if repeats is not None:
            rows *= np.sqrt(repeats / repeats.mean())[:, None]
        root = np.linalg.cholesky(rows.T @ rows / len(x) + _FAINT * np.eye(len(knots))).T
        bent = np.linalg.qr(root @ natural.T @ straight, mode="complete")[0][:, 2:]
        mixing, gaps = natural @ np.linalg.solve(root, bent), np.diff(knots)[:, None]
        bends = spline.of(mixing)(knots, 2)
        left, right = bends[:-1] * gaps**2, bends[1:] * gaps**2
        penalty_root = np.vstack([(left + right) / 2, (left - right) / np.sqrt(12)])
        _, sizes, directions = np.linalg.svd(penalty_root, full_matrices=False)
        roughness = np.maximum(sizes[::-1] / or_one(sizes.max(initial=0)), _FAINT) ** 2
        roughness /= roughness.min(initial=1)
        mixing = np.column_stack([straight[:, 1], mixing @ directions[::-1].T])
        return replace(spline, mixing=mixing, roughness=(0.0, *roughness.tolist()))

    def pieces(self, weights: Array) -> list[tuple[float, list[float]]]:
        """A mix of the columns as polynomials: below the first knot, and from each knot on.

        Each has its origin, and the coefficients of the powers of x less that.
        """
        spline, knots = self.of(self.mixing @ weights), sorted(set(self.knots))
        cubics = [(x, [float(spline(x, n)) / factor for n, factor in enumerate((1, 1, 2, 6))]) for x in knots]
        return [(knots[0], cubics[0][1][:2]), *cubics[:-1], (knots[-1], cubics[-1][1][:2])]


def _quantiles(x: Array, repeats: Array | None, shares: Array) -> Array:
    """R's usual quantiles of x, with each value as often as `repeats` says."""
    if repeats is None:
        return np.asarray(np.quantile(x, shares))
    order = np.argsort(x)
    last_ranks = repeats[order].cumsum() - 1
    ranks = shares * last_ranks[-1]
    below, above = x[order[np.searchsorted(last_ranks, [np.floor(ranks), np.ceil(ranks)])]]
    return np.asarray(below + ranks % 1 * (above - below))


def _padded(knots: tuple[float, ...]) -> Array:
    return np.array([*[knots[0]] * _DEGREE, *knots, *[knots[-1]] * _DEGREE])
