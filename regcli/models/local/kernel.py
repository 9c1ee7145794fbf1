"""Kernel ridge regression: exact on up to EXACT_ROWS rows, and by Nyström's approximation beyond."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from regcli.core import limits, progress
from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.models.estimator import Estimates, Path
from regcli.models.figures import Params
from regcli.models.local.points import LocalEstimator, Points
from regcli.numerics.arrays import Array, Batch, slices
from regcli.numerics.metrics import Errors
from regcli.numerics.parallel import ordered_map, total

EXACT_ROWS = 10_000
_TUNING_LANDMARKS = 1000
"""Tuning fits all the rows, since more rows bear a narrower kernel; past this many, through landmarks."""
_FEWEST_HELD_OUT = 500
_NEGLIGIBLE_EIGENVALUE = 1e-11


@dataclass(frozen=True, eq=False)
class KernelSum(Points):
    dual: Array
    mean: float
    kernel: str
    gamma: float
    coef0: float
    degree: int

    def similarities(self, a: Array, b: Array) -> Array:
        if self.kernel == "rbf":
            # One product gives −γ‖a − b‖², when each side carries its squares and a column of ones.
            left = np.column_stack([2 * a, -np.square(a).sum(axis=1), -np.ones(len(a))]) * self.gamma
            exponents = left @ np.column_stack([b, np.ones(len(b)), np.square(b).sum(axis=1)]).T
            # Below this, products of similarities underflow, which is slow.
            return np.asarray(np.exp(np.clip(exponents, -120, 0, out=exponents), out=exponents))
        if self.kernel == "linear":
            return np.asarray(a @ b.T)
        products = (self.gamma * a) @ b.T + self.coef0
        if self.kernel == "tanh":
            return np.asarray(np.tanh(products, out=products))
        result = products.copy()
        for _ in range(int(self.degree) - 1):  # far faster than a general power
            result *= products
        return np.asarray(result)

    def _predict(self, x: Array) -> Array:
        queries = self.placed(x)
        parts = slices(len(queries), max(64, (1 << 19) // len(self.points)))
        sums = ordered_map(lambda part: self.similarities(queries[part], self.points) @ self.dual, parts)
        return np.asarray(np.concatenate(list(sums)) + self.mean)


class KernelRidge(LocalEstimator):
    solution_type = KernelSum
    grid_step, steps_at_once = 4.0, 1
    default_degree = 3

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        centre, unit = super().scaling
        if (
            self.parameters.no_standardize and self.parameters.kernel != "rbf"
        ):  # inner products depend on the origin
            shift, scale = self.data.design.affine
            centre = -shift / scale
        return centre, unit

    @property
    def _landmarks(self) -> int | None:
        """None if the fit is exact."""
        asked, count = self.parameters.landmarks, self.data.count
        if asked and asked < count:
            return asked
        return None if count <= EXACT_ROWS else 2000 if count <= 100_000 else 1000

    @property
    def _tuning_landmarks(self) -> int:
        return min(_TUNING_LANDMARKS, self.parameters.landmarks or _TUNING_LANDMARKS)

    def seconds(self) -> float:
        count, landmarks = self.data.count, self._landmarks
        if landmarks:
            fit = 1.2e-10 * landmarks**3 + 3e-11 * count * landmarks**2
        else:
            fit = 4e-12 * count**3 + 5e-9 * count**2
        tuned = self.tunable(self.spec)
        widths, ridges = (8 if name in tuned else 1 for name in ("gamma", "lambda_"))
        size = min(0.8 * count, self._tuning_landmarks)
        fold = widths * (
            ridges * (1e-4 + 1e-11 * size**3) + (1e-10 * count * size**2 if count > size / 0.8 else 0)
        )
        return fit + (self.tuning_folds(5) * fold if tuned else 0)

    def tuning_folds(self, count: int) -> int:
        if self.data.count <= 1.25 * _TUNING_LANDMARKS:
            return count
        return min(count, math.ceil(_FEWEST_HELD_OUT * count / self.data.count))

    def is_cheap_to_score(self) -> bool:
        return self.data.count <= 3000

    def _template(self, points: Array, gamma: float | None, dual: Array | None = None) -> KernelSum:
        asked, mean = self.parameters, float(self.data.summary.mean[-1])
        dual = np.empty(0) if dual is None else dual
        return KernelSum(
            *self.scaling,
            points,
            dual,
            mean,
            asked.kernel,
            gamma or 1.0,
            asked.coef0,
            asked.degree or self.default_degree,
        )

    def solve(self) -> KernelSum:
        if self._landmarks:
            template, duals = self._approximate(
                self._landmarks, self.parameters.gamma, [self.parameters.lambda_ or 0.0]
            )
            return replace(template, dual=duals[0])
        limits.require_memory(
            1.2 * self.data.count**2, "An exact kernel fit", "Use fewer rows, or --method knn."
        )
        rows = self.placed(self.data.arrays())
        template = self._template(rows.x, self.parameters.gamma)
        ridge = (self.parameters.lambda_ or 0.0) / rows.weigh(np.ones(len(rows)))
        return self._template(
            rows.x, self.parameters.gamma, _solve_exactly(template, ridge, rows.y - template.mean)
        )

    def _approximate(
        self, size: int, gamma: float | None, ridges: Sequence[float]
    ) -> tuple[KernelSum, Array]:
        """Least squares on the similarities to some landmark rows, in bounded memory, for each ridge."""
        limits.require_memory(6 * size**2, "A kernel on so many rows", "Lower --landmarks.")
        landmarks = self.placed(self.data.thinned(size).arrays()).x
        template = self._template(landmarks, gamma)
        values, vectors = np.linalg.eigh(_checked(template.similarities(landmarks, landmarks)))
        kept = np.abs(values) > _NEGLIGIBLE_EIGENVALUE * np.abs(values).max()
        whiten = vectors[:, kept] / np.sqrt(np.abs(values[kept]))

        def products(rows: Batch) -> Array:
            features = template.similarities(self.placed(rows).x, landmarks) @ whiten
            features = (
                np.column_stack([features, rows.y - template.mean])
                * np.sqrt(rows.weigh(np.ones(len(rows))))[:, None]
            )
            return np.asarray(features.T @ features)

        with progress.task("Fitting the kernel", self.data.count) as advance:

            def in_runs(rows: Batch) -> Array:
                result = total(products(rows[part]) for part in slices(len(rows), 2048))
                advance(len(rows))
                return result

            cross = self.data.reduce(in_runs)
        # The signs keep an indefinite kernel, such as tanh, what it is.
        signs = np.sign(values[kept])
        solved = [_solve_small(cross[:-1, :-1], ridge * signs, cross[:-1, -1]) for ridge in ridges]
        return template, np.array(solved) @ whiten.T

    def fit(self) -> Estimates:
        fit = super().fit()
        solution, count = fit.solution, self.data.count
        assert isinstance(solution, KernelSum)
        if self._landmarks:
            fit.solver, fit.params["landmarks"] = "nystroem", len(solution.points)
            if not self.parameters.landmarks:
                message = f"Past {EXACT_ROWS:,} rows the kernel is approximated, here by Nyström's method on"
                fit.notices.append(Notice("approximate", f"{message} {len(solution.points):,} random rows."))
        elif not fit.metrics and self.parameters.lambda_:
            rows = self.data.arrays()  # the residuals are λα, at no further cost
            residuals = self.parameters.lambda_ * solution.dual / rows.weigh(np.ones(count))
            fit.metrics = Errors.of(rows.y - residuals, rows).metrics()
        return fit

    def grid(self) -> list[Params]:
        asked, tuned = self.parameters, self.tunable(self.spec)
        reach = self.radius**2 + float(
            np.square((self.data.summary.mean[:-1] - self.scaling[0]) / self.scaling[1]).sum()
        )
        sharpest = (
            (256 if self.data.width == 1 else 16 if self.data.width < 5 else 4)
            if asked.kernel == "rbf"
            else 1
        )
        widths = [4.0**power for power in range(-3, 5) if 4.0**power <= sharpest]
        unit = self.radius**2 if asked.kernel == "rbf" else reach
        gammas = [float(f"{width / unit:.2g}") for width in widths] if "gamma" in tuned else [asked.gamma]
        size = (reach if asked.kernel == "linear" else 1) * self.data.summary.weight / self.data.observations
        ridges = (
            [float(f"{size * 10.0**power:.1g}") for power in range(2, -6, -1)]
            if "lambda_" in tuned
            else [asked.lambda_]
        )
        return [{"gamma": gamma, "lambda_": ridge} for gamma in gammas for ridge in ridges]

    def path(self, grid: Sequence[Params]) -> Path:
        runs = groupby(grid, lambda point: point["gamma"])
        ridges = [(gamma, [point["lambda_"] for point in points]) for gamma, points in runs]
        if self.data.count > self._tuning_landmarks:
            solved = [self._approximate(self._tuning_landmarks, *row) for row in ridges]
        else:
            rows = self.placed(self.data.arrays())
            solved = list(ordered_map(lambda row: self._exact_duals(rows, *row), ridges))
        return lambda rows: np.vstack(
            [duals @ t.similarities(t.points, t.placed(rows.x)) + t.mean for t, duals in solved]
        )

    def _exact_duals(
        self, rows: Batch, gamma: float | None, ridges: Sequence[float]
    ) -> tuple[KernelSum, Array]:
        template, inverse_weights = self._template(rows.x, gamma), 1 / rows.weigh(np.ones(len(rows)))
        matrix, y = template.similarities(rows.x, rows.x), rows.y - template.mean
        return template, np.array([_solve_small(matrix, ridge * inverse_weights, y) for ridge in ridges])


def _checked(matrix: Array) -> Array:
    if not np.isfinite(matrix.diagonal()).all():
        raise DataError("The kernel overflows. Lower --gamma or --degree.")
    return matrix


def _solve_small(matrix: Array, ridge: Array, y: Array) -> Array:
    from scipy.linalg import cho_solve

    if not ridge.any():
        return np.asarray(np.linalg.lstsq(matrix, y)[0])
    system = matrix.copy()
    system[np.diag_indices(len(y))] += ridge
    try:
        return np.asarray(cho_solve((np.linalg.cholesky(system.T).T, False), y, check_finite=False))
    except np.linalg.LinAlgError:
        return _solve_indefinite(system, y)


def _solve_indefinite(system: Array, y: Array) -> Array:
    try:
        return np.linalg.solve(system, y)
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.lstsq(system, y)[0])


def _solve_exactly(template: KernelSum, ridge: Array, y: Array) -> Array:
    """Cholesky's method needs only half the matrix, and works in place."""
    from scipy.linalg.lapack import dposv

    points = template.points
    matrix = np.empty((len(y), len(y)))

    def build(half: bool) -> Array:
        def fill(part: slice) -> None:
            stop = part.stop if half else None
            matrix[part, :stop] = template.similarities(points[part], points[:stop])

        list(ordered_map(fill, slices(len(y), 64)))
        matrix[np.diag_indices(len(y))] += ridge
        return _checked(matrix)

    if template.kernel != "tanh" and ridge.all():
        _, dual, failed = dposv(build(half=True).T, y[:, None], overwrite_a=True)
        if not failed:
            return np.asarray(dual[:, 0])
    return (
        _solve_indefinite(build(half=False), y) if ridge.all() else np.linalg.lstsq(build(half=False), y)[0]
    )
