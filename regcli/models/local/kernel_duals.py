"""The dual coefficients α of kernel ridge regression.

With K for the kernel's matrix of the training rows and W for their weights, α minimises
(y − ȳ − Kα)ᵀ W (y − ȳ − Kα) + λ αᵀKα, and so solves (K + λW⁻¹)α = y − ȳ. That takes memory in the square of
the rows. Nyström's approximation lets only a sample of the rows, the landmarks, have a coefficient.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regcli.core import progress
from regcli.core.errors import DataError
from regcli.design.training.dataset import Dataset
from regcli.models.local.kernel_functions import Kernel
from regcli.models.local.points import Scaling
from regcli.numerics.arrays import Array, Batch, slices
from regcli.numerics.parallel import ordered_map, total

_NEGLIGIBLE_EIGENVALUE = 1e-11
"""An eigenvalue under this share of the largest is only rounding."""
_MATRIX_ROWS_AT_ONCE = 64
_FEATURE_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Duals:
    """The fits of one kernel with several values of λ."""

    kernel: Kernel
    points: Array
    """The scaled rows that have a coefficient, as (points, terms)."""
    values: Array
    """The coefficients, as (lambdas, points)."""

    def centred_predictions(self, queries: Array) -> Array:
        """Return the predictions less ȳ, as (lambdas, queries)."""
        return np.asarray(self.values @ self.kernel.matrix(self.points, queries))


def exact_dual(kernel: Kernel, rows: Batch, mean: float, lambda_: float) -> Duals:
    """Solve the system for one λ on scaled rows, in as little memory as can be.

    Cholesky's method needs only half of the matrix, and overwrites it. Where that method does not apply, the
    whole matrix is built in the same memory.
    """
    from scipy.linalg.lapack import dposv

    y = rows.y - mean
    ridge = lambda_ / weights_of(rows)
    system = np.empty((len(rows), len(rows)))
    if ridge.all() and not kernel.is_indefinite:
        _fill_system(system, kernel, rows.x, ridge, lower_half_only=True)
        _, solution, has_failed = dposv(system.T, y[:, None], overwrite_a=True)
        if not has_failed:
            return Duals(kernel, rows.x, solution.T)

    _fill_system(system, kernel, rows.x, ridge, lower_half_only=False)
    dual = _solve_indefinite(system, y) if ridge.all() else np.linalg.lstsq(system, y)[0]
    return Duals(kernel, rows.x, dual[None])


def _fill_system(
    system: Array, kernel: Kernel, points: Array, ridge: Array, *, lower_half_only: bool
) -> None:
    """Write K + diag(ridge) into `system`, on all cores."""

    def fill(rows: slice) -> None:
        columns = slice(rows.stop if lower_half_only else None)
        system[rows, columns] = kernel.matrix(points[rows], points[columns])

    list(ordered_map(fill, slices(len(points), _MATRIX_ROWS_AT_ONCE)))
    system[np.diag_indices(len(points))] += ridge
    _refuse_overflow(system)


def exact_duals(kernel: Kernel, rows: Batch, mean: float, lambdas: Sequence[float]) -> Duals:
    """Solve the system for each λ on scaled rows, which are few enough for K to be kept and copied."""
    matrix = kernel.matrix(rows.x, rows.x)
    y = rows.y - mean
    inverse_weights = 1 / weights_of(rows)
    duals = [_solve_with_ridge(matrix, lambda_ * inverse_weights, y) for lambda_ in lambdas]
    return Duals(kernel, rows.x, np.array(duals))


def nystroem_duals(
    kernel: Kernel, landmarks: Array, data: Dataset, scaling: Scaling, mean: float, lambdas: Sequence[float]
) -> Duals:
    """Fit all the rows by their similarities to the landmarks, for each λ, in one pass and bounded memory.

    Let the landmarks' own kernel matrix be V D Vᵀ, and put α = V |D|^(−1/2) β. The penalty αᵀKα is then
    Σ sign(D) β², so β is an ordinary ridge regression on the features k(x, landmarks) V |D|^(−1/2).
    The signs are all 1 except for an indefinite kernel.
    """
    landmark_matrix = kernel.matrix(landmarks, landmarks)
    _refuse_overflow(landmark_matrix)
    eigenvalues, eigenvectors = np.linalg.eigh(landmark_matrix)
    del landmark_matrix  # it is large
    is_kept = np.abs(eigenvalues) > _NEGLIGIBLE_EIGENVALUE * np.abs(eigenvalues).max()
    whitening = eigenvectors[:, is_kept] / np.sqrt(np.abs(eigenvalues[is_kept]))
    signs = np.sign(eigenvalues[is_kept])

    def cross_products_of(rows: Batch) -> Array:
        """Return the weighted cross-products of [features, y − ȳ]."""
        features = kernel.matrix(scaling.of_batch(rows).x, landmarks) @ whitening
        columns = np.column_stack([features, rows.y - mean])
        columns *= np.sqrt(weights_of(rows))[:, None]
        return np.asarray(columns.T @ columns)

    with progress.task("Fitting the kernel", data.count) as advance:

        def summed_in_runs(rows: Batch) -> Array:
            sums = total(cross_products_of(rows[run]) for run in slices(len(rows), _FEATURE_ROWS_AT_ONCE))
            advance(len(rows))
            return sums

        cross_products = data.reduce(summed_in_runs)

    gram = cross_products[:-1, :-1]
    with_target = cross_products[:-1, -1]
    slopes = np.array([_solve_with_ridge(gram, lambda_ * signs, with_target) for lambda_ in lambdas])
    return Duals(kernel, landmarks, slopes @ whitening.T)


def weights_of(rows: Batch) -> Array:
    """Return the diagonal of W."""
    return rows.weigh(np.ones(len(rows)))


def _refuse_overflow(matrix: Array) -> None:
    if not np.isfinite(matrix.diagonal()).all():
        raise DataError("The kernel overflows. Lower --gamma or --degree.")


def _solve_with_ridge(matrix: Array, ridge: Array, y: Array) -> Array:
    """Solve (matrix + diag(ridge)) x = y, and leave the matrix as it is. With no ridge it may be singular."""
    from scipy.linalg import cho_solve

    if not ridge.any():
        return np.asarray(np.linalg.lstsq(matrix, y)[0])
    system = matrix.copy()
    system[np.diag_indices(len(y))] += ridge
    try:
        upper_factor = np.linalg.cholesky(system.T).T
    except np.linalg.LinAlgError:
        return _solve_indefinite(system, y)
    return np.asarray(cho_solve((upper_factor, False), y, check_finite=False))


def _solve_indefinite(system: Array, y: Array) -> Array:
    """Solve by elimination, or by least squares if the system is singular."""
    try:
        return np.linalg.solve(system, y)
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.lstsq(system, y)[0])
