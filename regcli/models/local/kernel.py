"""Kernel ridge regression, which predicts ȳ + Σ αᵢ k(x, xᵢ) from the similarities k to training rows xᵢ.

It is exact on up to EXACT_ROWS rows, and uses Nyström's approximation beyond. `kernel_duals` has the algebra.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from regcli.core import limits
from regcli.core.report import Notice
from regcli.models.estimator import Estimates, Path
from regcli.models.figures import Metrics, Params
from regcli.models.local.kernel_duals import Duals, exact_dual, exact_duals, nystroem_duals, weights_of
from regcli.models.local.kernel_functions import Kernel
from regcli.models.local.points import LocalEstimator, Points, Scaling
from regcli.numerics.arrays import Array, Batch, slices
from regcli.numerics.metrics import Errors
from regcli.numerics.parallel import ordered_map

EXACT_ROWS = 10_000
_TUNING_LANDMARKS = 1000
"""Tuning fits all the rows, since more rows bear a narrower kernel. Past this many, it uses landmarks."""
_FEWEST_HELD_OUT = 500
"""On a large table, tuning uses only as many folds as hold out so many rows."""
_SIMILARITIES_AT_ONCE = 1 << 19
_FEWEST_QUERIES_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class KernelSum(Points):
    """A fitted kernel ridge. Its points are all the training rows, or the landmarks."""

    dual: Array
    """It is α, with a value for each point."""
    mean: float
    """It is ȳ, which is not penalised."""
    kernel: str
    gamma: float
    coef0: float
    degree: int

    def _predict(self, x: Array) -> Array:
        kernel = Kernel(self.kernel, self.gamma, self.coef0, self.degree)
        queries = self.scaling.of(x)
        runs = slices(len(queries), max(_FEWEST_QUERIES_AT_ONCE, _SIMILARITIES_AT_ONCE // len(self.points)))
        sums = ordered_map(lambda run: kernel.matrix(queries[run], self.points) @ self.dual, runs)
        return np.asarray(np.concatenate(list(sums)) + self.mean)


class KernelRidge(LocalEstimator):
    """The kernel-ridge method."""

    solution_type = KernelSum
    default_degree = 3
    grid_step = 4.0
    steps_at_once = 1

    @cached_property
    def scaling(self) -> Scaling:
        """With --no-standardize, keep the user's origin too, since every kernel but rbf depends on it."""
        scaling = super().scaling
        if not self.parameters.no_standardize or self.parameters.kernel == "rbf":
            return scaling
        shift, scale = self.data.design.affine
        return Scaling(-shift / scale, scaling.unit)

    @property
    def _mean_target(self) -> float:
        return float(self.data.summary.mean[-1])

    def _kernel(self, gamma: float | None) -> Kernel:
        parameters = self.parameters
        return Kernel(
            parameters.kernel, gamma or 1.0, parameters.coef0, parameters.degree or self.default_degree
        )

    @property
    def _landmark_count(self) -> int | None:
        """Choose the route: None for the exact fit, or else how many landmarks to approximate it with.

        The exact fit takes time in the cube of the rows, and the approximation in rows × landmarks².
        """
        requested = self.parameters.landmarks
        if requested and requested < self.data.count:
            return requested
        if self.data.count <= EXACT_ROWS:
            return None
        return 2000 if self.data.count <= 100_000 else 1000

    def solve(self) -> KernelSum:
        kernel = self._kernel(self.parameters.gamma)
        lambda_ = self.parameters.lambda_ or 0.0
        if landmark_count := self._landmark_count:
            duals = self._approximate(kernel, [lambda_], landmark_count)
        else:
            duals = self._exact(kernel, lambda_)
        return KernelSum(
            centre=self.scaling.centre,
            unit=self.scaling.unit,
            points=duals.points,
            dual=duals.values[0],
            mean=self._mean_target,
            kernel=kernel.name,
            gamma=kernel.gamma,
            coef0=kernel.coef0,
            degree=kernel.degree,
        )

    def _exact(self, kernel: Kernel, lambda_: float) -> Duals:
        count = self.data.count
        limits.require_memory(1.2 * count**2, "An exact kernel fit", "Use fewer rows, or --method knn.")
        return exact_dual(kernel, self.scaled_rows(count), self._mean_target, lambda_)

    def _approximate(self, kernel: Kernel, lambdas: Sequence[float], landmark_count: int) -> Duals:
        limits.require_memory(6 * landmark_count**2, "A kernel on so many rows", "Lower --landmarks.")
        landmarks = self.scaled_rows(landmark_count).x
        return nystroem_duals(kernel, landmarks, self.data, self.scaling, self._mean_target, lambdas)

    def fit(self) -> Estimates:
        estimates = super().fit()
        solution = estimates.solution
        assert isinstance(solution, KernelSum)
        if self._landmark_count:
            return self._noting_landmarks(estimates, len(solution.points))
        if self.parameters.lambda_ and not estimates.metrics:
            return replace(estimates, metrics=self._metrics_from_dual(solution.dual, self.parameters.lambda_))
        return estimates

    def _noting_landmarks(self, estimates: Estimates, count: int) -> Estimates:
        """Report the approximation, with a notice if the user did not ask for it."""
        notices = list(estimates.notices)
        if not self.parameters.landmarks:
            message = (
                f"Past {EXACT_ROWS:,} rows the kernel is approximated, "
                f"here by Nyström's method on {count:,} random rows."
            )
            notices.append(Notice("approximate", message))
        params = estimates.params | {"landmarks": count}
        return replace(estimates, solver="nystroem", params=params, notices=notices)

    def _metrics_from_dual(self, dual: Array, lambda_: float) -> Metrics:
        """Score an exact fit without predicting. By (K + λW⁻¹)α = y − ȳ, its residuals are λW⁻¹α."""
        rows = self.data.arrays()
        residuals = lambda_ * dual / weights_of(rows)
        return Errors.of(rows.y - residuals, rows).metrics()

    # The rest serves tuning and the leaderboard.

    def grid(self) -> list[Params]:
        tuned = self.tunable(self.spec)
        gammas = self._gammas() if "gamma" in tuned else [self.parameters.gamma]
        lambdas = self._lambdas() if "lambda_" in tuned else [self.parameters.lambda_]
        return [{"gamma": gamma, "lambda_": lambda_} for gamma in gammas for lambda_ in lambdas]

    @property
    def _mean_squared_length(self) -> float:
        """Give the mean of x·x over the scaled rows."""
        mean_row = self.scaling.of(self.data.summary.mean[:-1])
        return self.radius**2 + float(np.square(mean_row).sum())

    def _gammas(self) -> list[float]:
        """Offer powers of 4, over the typical size of what γ multiplies. Fewer terms bear a narrower rbf."""
        if self.parameters.kernel != "rbf":
            highest_power = 0
        elif self.data.width == 1:
            highest_power = 4
        elif self.data.width < 5:
            highest_power = 2
        else:
            highest_power = 1
        typical_size = self.radius**2 if self.parameters.kernel == "rbf" else self._mean_squared_length
        return [float(f"{4.0**power / typical_size:.2g}") for power in range(-3, highest_power + 1)]

    def _lambdas(self) -> list[float]:
        """Offer powers of 10, times the typical size of a row's weighted similarity to itself."""
        similarity = self._mean_squared_length if self.parameters.kernel == "linear" else 1
        typical_size = similarity * self.data.summary.weight / self.data.observations
        return [float(f"{typical_size * 10.0**power:.1g}") for power in range(2, -6, -1)]

    @property
    def _tuning_landmarks(self) -> int:
        return min(_TUNING_LANDMARKS, self.parameters.landmarks or _TUNING_LANDMARKS)

    def path(self, grid: Sequence[Params]) -> Path:
        """Fit the grid, with one kernel matrix for all the values of λ that share a γ."""
        jobs = [
            (self._kernel(gamma), [point["lambda_"] for point in points])
            for gamma, points in groupby(grid, lambda point: point["gamma"])
        ]
        scaling = self.scaling
        mean = self._mean_target
        if self.data.count > self._tuning_landmarks:
            fits = [self._approximate(kernel, lambdas, self._tuning_landmarks) for kernel, lambdas in jobs]
        else:
            training_rows = self.scaled_rows(self.data.count)

            def solve_exactly(job: tuple[Kernel, list[float]]) -> Duals:
                kernel, lambdas = job
                return exact_duals(kernel, training_rows, mean, lambdas)

            fits = list(ordered_map(solve_exactly, jobs))

        def predict(rows: Batch) -> Array:
            queries = scaling.of(rows.x)
            return np.vstack([duals.centred_predictions(queries) + mean for duals in fits])

        return predict

    def tuning_folds(self, count: int) -> int:
        if self.data.count <= 1.25 * _TUNING_LANDMARKS:  # four folds of five are then fitted exactly
            return count
        return min(count, math.ceil(_FEWEST_HELD_OUT * count / self.data.count))

    def seconds(self) -> float:
        count = self.data.count
        if landmarks := self._landmark_count:
            seconds = 1.2e-10 * landmarks**3 + 3e-11 * count * landmarks**2
        else:
            seconds = 4e-12 * count**3 + 5e-9 * count**2
        if tuned := self.tunable(self.spec):
            seconds += self.tuning_folds(5) * self._fold_seconds(tuned)
        return seconds

    def _fold_seconds(self, tuned: Sequence[str]) -> float:
        """Estimate the time to fit the grid in one fold of five."""
        count = self.data.count
        gamma_count = 8 if "gamma" in tuned else 1
        lambda_count = 8 if "lambda_" in tuned else 1
        point_count = min(0.8 * count, self._tuning_landmarks)
        seconds_per_gamma = lambda_count * (1e-4 + 1e-11 * point_count**3)
        if count > point_count / 0.8:  # the rows' features must be made too
            seconds_per_gamma += 1e-10 * count * point_count**2
        return gamma_count * seconds_per_gamma

    def is_cheap_to_score(self) -> bool:
        return self.data.count <= 3000
