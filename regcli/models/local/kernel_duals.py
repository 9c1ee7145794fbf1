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
from regcli.numerics.arrays import Array, Batch, invert_upper, slices
from regcli.numerics.parallel import ordered_map, total

_NEGLIGIBLE_SHARE = 1e-11
"""An eigenvalue or a pivot under this share of the largest is only rounding."""
_FEATURES_AT_ONCE = 256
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

    That is an ordinary ridge regression on the features that `_Whitening` describes.
    """
    whitening = _Whitening.of(kernel, landmarks)

    def cross_products_of(rows: Batch) -> Array:
        """Return the weighted cross-products of [features, y − ȳ]."""
        features = whitening.features(kernel.matrix(scaling.of_batch(rows).x, landmarks[whitening.used]))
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
    slopes = [_solve_with_ridge(gram, lambda_ * whitening.signs, with_target) for lambda_ in lambdas]
    duals = np.zeros((len(lambdas), len(landmarks)))
    duals[:, whitening.used] = np.array(slopes) @ whitening.matrix.T
    return Duals(kernel, landmarks, duals)


@dataclass(frozen=True, eq=False)
class _Whitening:
    """A matrix M for which MᵀKM is diag(signs), where K is the kernel's matrix of the used landmarks.

    With α = Mβ the penalty αᵀKα is Σ signs·β², and β multiplies the features k(x, landmarks) M.
    """

    used: Array
    """The positions of the landmarks that M's rows stand for. The others add nothing to these."""
    matrix: Array
    signs: Array

    @staticmethod
    def of(kernel: Kernel, landmarks: Array) -> _Whitening:
        """Cholesky's method is far faster than finding eigenvectors, but needs signs that are all 1."""
        similarities = kernel.matrix(landmarks, landmarks)
        _refuse_overflow(similarities)
        if kernel.is_indefinite:
            return _Whitening._by_eigenvectors(similarities)
        return _Whitening._by_cholesky(similarities)

    @staticmethod
    def _by_eigenvectors(similarities: Array) -> _Whitening:
        eigenvalues, eigenvectors = np.linalg.eigh(similarities)
        is_kept = np.abs(eigenvalues) > _NEGLIGIBLE_SHARE * np.abs(eigenvalues).max()
        matrix = eigenvectors[:, is_kept] / np.sqrt(np.abs(eigenvalues[is_kept]))
        return _Whitening(np.arange(len(matrix)), matrix, np.sign(eigenvalues[is_kept]))

    @staticmethod
    def _by_cholesky(similarities: Array) -> _Whitening:
        from scipy.linalg.lapack import dpstrf

        least_pivot = _NEGLIGIBLE_SHARE * similarities.diagonal().max()
        factor, pivots, rank, _ = dpstrf(similarities.T, tol=least_pivot, overwrite_a=True)
        used = pivots[:rank] - 1  # LAPACK counts from 1
        return _Whitening(used, invert_upper(np.triu(factor[:rank, :rank])), np.ones(rank))

    def features(self, similarities: Array) -> Array:
        """Multiply by M a few columns at a time, which skips the zeros under a triangle."""
        features = np.empty((len(similarities), len(self.signs)))
        for columns in slices(len(self.signs), _FEATURES_AT_ONCE):
            part = np.trim_zeros(self.matrix[:, columns], "b", axis=0)
            features[:, columns] = similarities[:, : len(part)] @ part
        return features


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
