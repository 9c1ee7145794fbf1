"""Least squares in closed form, from a summary whose last column is the target.

Each solver minimises SSE + ridge·‖β‖², and knows nothing of an intercept: the summary is centred, or not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regcli.numerics.arrays import Array, invert_upper, or_one, triangle_of
from regcli.numerics.summary import Summary
from regcli.numerics.tolerances import DEPENDENT_LENGTH, DEPENDENT_LENGTH_IN_A_FACTOR, LAST_DIGITS

_SUSPECT_PIVOT = 1e-4
"""Only a column this near to dependence can owe the rest to the rounding of its cells."""
_POWER_ITERATIONS = 3


@dataclass(frozen=True)
class Factorised:
    """A least-squares solution, with what its factorisation says of the columns."""

    coefficients: Array
    kept: Array
    """Which columns have a coefficient of their own."""
    inverse: Array
    """F, with a column for each dimension fitted, such that F Fᵀ inverts the cross-products."""
    condition: float
    """Roughly the condition number of the unit columns' cross-products. Rounding errors grow in step."""


def independent(
    matrix: Array, columns: Sequence[int], lengths: Array, tolerance: float = DEPENDENT_LENGTH
) -> list[int]:
    """List those of the columns that do not follow from earlier ones, by Gram-Schmidt.

    A column follows from them if at most `tolerance` times its entry in `lengths` lies outside their span.
    """
    basis = np.empty((min(len(columns), len(matrix)), len(matrix)))
    kept: list[int] = []
    for column in columns:
        if len(kept) == len(basis):
            break
        earlier = basis[: len(kept)]
        remainder = np.ascontiguousarray(matrix[:, column])
        for _ in range(2):  # the second round removes the first's rounding
            remainder = remainder - (earlier @ remainder) @ earlier
        length = np.linalg.norm(remainder)
        if length > tolerance * lengths[column]:
            basis[len(kept)] = remainder / length
            kept.append(column)
    return kept


def by_cholesky(summary: Summary, ridge: float = 0.0, noise: Array | None = None) -> Factorised:
    """Solve the normal equations. Dependent columns are left to `by_qr`, with an infinite condition."""
    squares = summary.squares[:-1] + ridge
    kept = squares > 0
    lengths = or_one(np.sqrt(squares))
    cross = summary.cross[:-1, :-1]
    if not kept.all():
        cross = cross[np.ix_(kept, kept)]
    unit_cross = cross / np.outer(lengths[kept], lengths[kept])
    np.fill_diagonal(unit_cross, 1.0)  # the lengths include the ridge, so this adds it
    triangle = _sound_cholesky(unit_cross)
    if triangle is None:
        return replace(by_qr(summary, ridge, noise), condition=np.inf)
    inverse, condition = _inverse_and_condition(triangle, kept, lengths)
    coefficients = inverse @ (summary.cross[:-1, -1] @ inverse)
    return Factorised(coefficients, kept, inverse, condition)


def by_qr(summary: Summary, ridge: float = 0.0, noise: Array | None = None) -> Factorised:
    """Solve by QR, dropping each column that follows from earlier ones.

    `noise` is the length of the rounding error that each column had when it was read.
    """
    root, lengths = _unit_root(summary, ridge)
    tolerance = DEPENDENT_LENGTH_IN_A_FACTOR if summary.factored else DEPENDENT_LENGTH
    kept = np.asarray(root[:, :-1].any(axis=0))
    while True:
        columns = np.flatnonzero(kept)
        rank = len(columns)
        triangle = triangle_of(root[:, np.append(kept, True)])
        pivots = np.abs(triangle.diagonal()[:rank])
        if len(pivots) < rank or (pivots <= tolerance).any():
            # Twice the tolerance, so that what QR doubted is sure to be dropped.
            kept = np.zeros_like(kept)
            kept[independent(root, columns.tolist(), np.ones(len(kept)), 2 * tolerance)] = True
            continue
        inverse, condition = _inverse_and_condition(triangle[:rank, :rank], kept, lengths[:-1])
        if noise is not None:
            # end − start = duration holds only to the timestamps' rounding, which can dwarf the tolerance.
            is_only_noise = (pivots < _SUSPECT_PIVOT) & (noise @ np.abs(inverse) > 1)
            if is_only_noise.any():
                kept[columns[is_only_noise.argmax()]] = False
                continue
        coefficients = inverse @ triangle[:rank, rank] * lengths[-1]
        return Factorised(coefficients, kept, inverse, condition)


def by_svd(summary: Summary, ridge: float = 0.0, noise: Array | None = None) -> Factorised:
    """Find, of all the best coefficients, those of least norm."""
    rank = int(np.count_nonzero(by_qr(summary, ridge, noise).kept))
    root, lengths = _unit_root(summary, ridge)
    width = len(lengths) - 1
    # A unique solution does not depend on the columns' scales, and unit columns give it more digits.
    units = lengths[:-1] if rank == width else np.ones(width)
    left, singular_values, right = np.linalg.svd(root[:, :-1] * (lengths[:-1] / units), full_matrices=False)
    inverse = right[:rank].T / singular_values[:rank] / units[:, None]
    coefficients = inverse @ (root[:, -1] @ left[:, :rank]) * lengths[-1]
    condition = float((singular_values[0] / singular_values[rank - 1]) ** 2) if rank else 1.0
    return Factorised(coefficients, np.ones(width, dtype=bool), inverse, condition)


def ridge_path(summary: Summary, ridges: Array, condition: float = np.inf) -> Array:
    """Solve for every ridge from one decomposition, as (columns, ridges).

    A wide summary is solved by its dual, unless the condition number of that would pass `condition`.
    """
    if summary.is_wide:
        coefficients = _dual_ridge_path(summary, ridges, condition)
        if coefficients is not None:
            return coefficients
    if summary.factored:
        left, singular_values, right = np.linalg.svd(summary.matrix[:, :-1], full_matrices=False)
        eigenvalues = singular_values**2
        eigenvalues[singular_values <= LAST_DIGITS * singular_values.max(initial=0)] = np.inf
        eigenvectors = right.T
        projected = singular_values * (summary.matrix[:, -1] @ left)
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(summary.cross[:-1, :-1])
        projected = summary.cross[:-1, -1] @ eigenvectors
    return np.asarray(eigenvectors @ (projected[:, None] / (np.maximum(eigenvalues, 0)[:, None] + ridges)))


def _dual_ridge_path(summary: Summary, ridges: Array, condition: float) -> Array | None:
    """Compute Xᵀ(XXᵀ + ridge)⁻¹y from the rows' products with each other, or None if ill-conditioned."""
    x = summary.matrix[:, :-1]
    y = summary.matrix[:, -1]
    eigenvalues, eigenvectors = np.linalg.eigh(x @ x.T)
    largest = eigenvalues[-1]
    is_well_conditioned = largest / condition <= ridges.min()
    if not is_well_conditioned:
        return None
    eigenvalues[eigenvalues <= LAST_DIGITS * len(eigenvalues) * largest] = np.inf
    duals = (y @ eigenvectors)[:, None] / (eigenvalues[:, None] + ridges)
    return np.asarray(x.T @ (eigenvectors @ duals))


def _sound_cholesky(unit_cross: Array) -> Array | None:
    """Find the upper factor of unit columns' cross-products, or None if a column is nearly dependent."""
    try:
        triangle = np.linalg.cholesky(unit_cross).T
    except np.linalg.LinAlgError:
        return None
    return None if (triangle.diagonal() < 10 * DEPENDENT_LENGTH).any() else triangle


def _unit_root(summary: Summary, ridge: float) -> tuple[Array, Array]:
    """Find a root of the penalised cross-products with columns of unit length, and their former lengths."""
    width = len(summary.keys) - 1
    if summary.factored:
        root = summary.matrix
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(summary.correlation)
        # Each column adds its rounding to the eigenvalues.
        eigenvalues[eigenvalues < LAST_DIGITS * len(eigenvalues)] = 0
        root = (eigenvectors * np.sqrt(eigenvalues)).T * np.sqrt(summary.squares)
    if ridge:
        root = np.vstack([root, np.sqrt(ridge) * np.eye(width, width + 1)])
    lengths = or_one(np.linalg.norm(root, axis=0))
    return root / lengths, lengths


def _inverse_and_condition(triangle: Array, kept: Array, lengths: Array) -> tuple[Array, float]:
    """Invert the upper factor of the kept unit columns, in the columns' units, and estimate its condition.

    The condition number of the cross-products is about their largest eigenvalue, which power iteration
    finds, times the largest variance inflation factor.
    """
    unit_inverse = invert_upper(triangle)
    inverse = np.zeros((len(kept), len(triangle)))
    inverse[kept] = unit_inverse / lengths[kept, None]
    probe = np.ones(len(triangle))
    for _ in range(_POWER_ITERATIONS):
        probe = triangle.T @ (triangle @ (probe / (np.linalg.norm(probe) or 1)))
    largest_eigenvalue = max(np.linalg.norm(probe), 1)
    largest_inflation = np.square(unit_inverse).sum(axis=1).max(initial=1)
    return inverse, float(largest_eigenvalue * largest_inflation)
