"""Least squares in closed form, from a summary whose last column is the target.

Each solver minimises SSE + ridge·‖β‖², and knows nothing of an intercept: the summary is centred, or not.
"""

from dataclasses import dataclass

import numpy as np

from regcli.numerics.arrays import Array, invert_upper, or_one, triangle_of
from regcli.numerics.summary import Summary
from regcli.numerics.tolerances import DEPENDENT_LENGTH, DEPENDENT_LENGTH_IN_A_FACTOR

# A column is dependent when less than this share of its length lies outside the earlier columns' span.
_ROUNDED_EIGENVALUE = 1e-15
"""For each column of a correlation matrix."""
_SUSPECT_PIVOT = 1e-4
"""Only a column this near to dependence can owe the rest to the rounding of its cells."""


@dataclass(frozen=True)
class Factorised:
    coefficients: Array
    kept: Array
    """Which columns have a coefficient of their own."""
    inverse: Array
    """F, with a column for each dimension fitted, such that F Fᵀ inverts the cross-products."""
    condition: float
    """An estimate for the cross-products of unit columns; errors from them grow in step with it."""


def _unit_root(summary: Summary, ridge: float) -> tuple[Array, Array]:
    """A root of the penalised cross-products with columns of unit length, and their former lengths."""
    size = len(summary.keys) - 1
    if summary.factored:
        root = summary.matrix
    else:
        values, vectors = np.linalg.eigh(summary.correlation)
        values[values < _ROUNDED_EIGENVALUE * len(values)] = 0
        root = (vectors * np.sqrt(values)).T * np.sqrt(summary.squares)
    if ridge:
        root = np.vstack([root, np.sqrt(ridge) * np.eye(size, size + 1)])
    lengths = or_one(np.linalg.norm(root, axis=0))
    return root / lengths, lengths


def _independent(columns: Array, tolerance: float) -> Array:
    """Which unit columns add a direction to the earlier ones: Gram-Schmidt, done twice for accuracy."""
    kept = np.zeros(columns.shape[1], dtype=bool)
    basis, rank = np.empty((min(columns.shape), len(columns))), 0
    for position, column in enumerate(np.ascontiguousarray(columns.T)):
        for _ in range(2):
            column = column - (basis[:rank] @ column) @ basis[:rank]
        length = np.linalg.norm(column)
        if length > tolerance and rank < len(basis):
            basis[rank], kept[position] = column / length, True
            rank += 1
    return kept


def _from_triangle(triangle: Array, projected: Array | None, kept: Array, lengths: Array) -> Factorised:
    """`triangle` is the upper factor of the kept unit columns."""
    unit_inverse = invert_upper(triangle)
    inverse = np.zeros((len(kept), len(triangle)))
    inverse[kept] = unit_inverse / lengths[:-1][kept, None]
    probe = np.ones(len(triangle))
    for _ in range(3):  # power iteration, for the largest eigenvalue
        probe = triangle.T @ (triangle @ (probe / (np.linalg.norm(probe) or 1)))
    condition = max(np.linalg.norm(probe), 1) * np.square(unit_inverse).sum(axis=1).max(initial=1)
    coefficients = np.zeros(len(kept)) if projected is None else inverse @ projected * lengths[-1]
    return Factorised(coefficients, kept, inverse, float(condition))


def by_qr(summary: Summary, ridge: float = 0.0, noise: Array | None = None) -> Factorised:
    """`noise` is the length of the rounding error that each column had when it was read."""
    root, lengths = _unit_root(summary, ridge)
    tolerance = DEPENDENT_LENGTH_IN_A_FACTOR if summary.factored else DEPENDENT_LENGTH
    kept = np.asarray(root[:, :-1].any(axis=0))
    while True:
        rank = int(kept.sum())
        triangle = triangle_of(root[:, np.r_[kept, True]])
        pivots = np.abs(triangle.diagonal()[:rank])
        if len(pivots) < rank or (pivots <= tolerance).any():
            found = _independent(root[:, :-1][:, kept], 2 * tolerance)
            kept[kept] = found
            continue
        result = _from_triangle(triangle[:rank, :rank], triangle[:rank, rank], kept, lengths)
        if noise is None:
            return result
        # end − start = duration holds only to the rounding of the timestamps, which can dwarf the tolerance.
        explained_by_noise = (pivots < _SUSPECT_PIVOT) & (noise @ np.abs(result.inverse) > 1)
        if not explained_by_noise.any():
            return result
        kept[np.flatnonzero(kept)[explained_by_noise.argmax()]] = False


def by_cholesky(summary: Summary, ridge: float = 0.0, noise: Array | None = None) -> Factorised:
    squares = summary.squares[:-1] + ridge
    kept, lengths = squares > 0, np.r_[or_one(np.sqrt(squares)), 1.0]
    cross = summary.cross[:-1, :-1] if kept.all() else summary.cross[np.ix_(*2 * [np.flatnonzero(kept)])]
    unit = cross / np.outer(lengths[:-1][kept], lengths[:-1][kept])
    np.fill_diagonal(unit, 1.0)
    try:
        triangle = np.linalg.cholesky(unit).T
    except np.linalg.LinAlgError:
        triangle = np.zeros((1, 1))
    if (triangle.diagonal() < 10 * DEPENDENT_LENGTH).any():
        result = by_qr(summary, ridge, noise)
        return Factorised(result.coefficients, result.kept, result.inverse, np.inf)
    result = _from_triangle(triangle, None, kept, lengths)
    coefficients = result.inverse @ (summary.cross[:-1, -1] @ result.inverse)
    return Factorised(coefficients, kept, result.inverse, result.condition)


def by_svd(summary: Summary, ridge: float = 0.0, noise: Array | None = None) -> Factorised:
    """Of all the best coefficients, those of least norm."""
    rank = int(by_qr(summary, ridge, noise).kept.sum())
    root, lengths = _unit_root(summary, ridge)
    # A unique solution does not depend on the columns' scales, and unit columns give it more digits.
    units = lengths[:-1] if rank == len(lengths) - 1 else np.ones(len(lengths) - 1)
    left, values, right = np.linalg.svd(root[:, :-1] * (lengths[:-1] / units), full_matrices=False)
    inverse = right[:rank].T / values[:rank] / units[:, None]
    coefficients = inverse @ (root[:, -1] @ left[:, :rank]) * lengths[-1]
    condition = float((values[0] / values[rank - 1]) ** 2) if rank else 1.0
    return Factorised(coefficients, np.ones(len(units), dtype=bool), inverse, condition)


def ridge_path(summary: Summary, ridges: Array, condition: float = np.inf) -> Array:
    """A column of coefficients for each ridge, from one decomposition."""
    if summary.is_wide:  # the rows' products with each other serve, up to that `condition`
        root = summary.matrix[:, :-1]
        values, vectors = np.linalg.eigh(root @ root.T)
        if values[-1] / condition <= ridges.min():
            values[values <= _ROUNDED_EIGENVALUE * len(values) * values[-1]] = np.inf
            duals = (summary.matrix[:, -1] @ vectors)[:, None] / (values[:, None] + ridges)
            return np.asarray(root.T @ (vectors @ duals))
    if summary.factored:
        left, singular, right = np.linalg.svd(summary.matrix[:, :-1], full_matrices=False)
        values, vectors, projected = singular**2, right.T, singular * (summary.matrix[:, -1] @ left)
        values[singular <= _ROUNDED_EIGENVALUE * singular.max(initial=0)] = np.inf
    else:
        values, vectors = np.linalg.eigh(summary.cross[:-1, :-1])
        projected = summary.cross[:-1, -1] @ vectors
    return np.asarray(vectors @ (projected[:, None] / (np.maximum(values, 0)[:, None] + ridges)))
