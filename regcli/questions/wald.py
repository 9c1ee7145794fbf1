"""Wald tests of linear combinations of a model's coefficients."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regcli.compute.arrays import Array, or_one, triangle_of
from regcli.core.errors import UsageError
from regcli.design.design import Design
from regcli.estimation.solution import Covariance
from regcli.linear.coefficients import Coefficients
from regcli.model.predictor import Predictor
from regcli.results.fit import FitResult
from regcli.results.questions import Estimated, JointTest
from regcli.stats import inference
from regcli.stats.families import Place

_SINGULAR = 1e-7
"""Combinations whose errors are this near to dependent cannot be tested together."""


@dataclass(frozen=True)
class Combinations:
    """Some linear combinations of the coefficients: their values, and their covariance."""

    values: Array
    covariance: Covariance

    def mixed(self, weights: Array) -> "Combinations":
        """Each row of `weights` makes a new one."""
        return Combinations(weights @ self.values, self.covariance.of(lambda rows: weights @ rows))

    def __getitem__(self, chosen: Array) -> "Combinations":
        return Combinations(self.values[chosen], self.covariance.of(lambda rows: rows[chosen]))

    @cached_property
    def errors(self) -> Array:
        return self.covariance.errors_of(lambda rows: rows)

    def chi_squared(self) -> float:
        """Against their all being 0. NaN if the covariance cannot tell, as with too few clusters."""
        if not len(self.values):
            return 0.0
        if np.isnan(self.errors).any() or len(self.values) > self.covariance.root.shape[1]:
            return math.nan
        units = or_one(self.errors)
        triangle = triangle_of((self.covariance.root / units[:, None]).T)
        if np.abs(triangle.diagonal()).min() < _SINGULAR:
            return math.nan
        whitened = np.linalg.solve(triangle.T, self.values / units)
        return float(whitened @ whitened)


def joint_test(chi_squared: float, count: int, degrees_of_freedom: float | None) -> JointTest:
    """F where the coefficients have t tests, and else chi-squared."""
    chi_squared = float(np.maximum(chi_squared, 0)) if count else math.nan
    if degrees_of_freedom is None:
        return JointTest("chi-squared", count, None, chi_squared, inference.chi_squared_p(chi_squared, count))
    statistic = chi_squared / max(count, 1)
    p_value = inference.f_p(statistic, count, degrees_of_freedom)
    return JointTest("F", count, degrees_of_freedom, statistic, p_value)


def estimated(values: Array, errors: Array, degrees_of_freedom: float, level: float) -> list[Estimated]:
    figures = inference.wald_figures(values, errors, degrees_of_freedom, level)
    return [Estimated(*row) for row in np.column_stack(list(figures.values())).tolist()]


@dataclass(frozen=True)
class Tested:
    """The coefficients of a model that has a covariance, in the order of its report."""

    design: Design
    solution: Coefficients
    covariance: Covariance

    @staticmethod
    def of(predictor: Predictor, result: FitResult, name: str = "This model") -> "Tested":
        solution = predictor.solution
        if isinstance(solution, Coefficients) and solution.covariance and result.errors.standard_errors:
            return Tested(predictor.design, solution, solution.covariance)
        codes = {notice.code for notice in result.notices}
        if "selected" in codes:
            why = "its columns were searched for. Fit them with --like for tests that ignore the search"
        elif "imputed" in codes and "lambda" not in result.params:
            why = "its gaps were filled. Fit it without --missing impute"
        elif "lambda" in result.params or not result.coefficients:
            why = f"{result.method} gives none here. Use regcli explain, or fit a model with no penalty"
        else:
            why = "its fit gave none. See regcli show"
        raise UsageError(f"{name} has no standard errors to test with: {why}.")

    @cached_property
    def places(self) -> list[Place]:
        return self.solution.places(self.design)

    def _picked(self, plain: bool) -> Combinations:
        solution, places = self.solution, self.places
        rows, outputs = [place.row for place in places], [place.output for place in places]
        signs = np.array([[place.sign] for place in places])

        def pick(directions: Array) -> Array:
            by_row = directions.reshape(solution.outputs, len(solution.values), -1).transpose(1, 0, 2)
            return np.asarray(
                (self.design.in_plain_terms(by_row) if plain else by_row)[rows, outputs] * signs
            )

        return Combinations(pick(solution.values.T)[:, 0], self.covariance.of(pick))

    @cached_property
    def plain(self) -> Combinations:
        """As reported, for the variables as they are."""
        return self._picked(plain=True)

    @cached_property
    def shifted(self) -> Combinations:
        """As fitted, for the design's better conditioned columns."""
        return self._picked(plain=False)

    @cached_property
    def is_fitted(self) -> Array:
        """Which were not dropped as dependent."""
        return np.asarray(self.shifted.errors != 0)

    @cached_property
    def _mixing(self) -> Array:
        """Whether each plain coefficient depends on each shifted one."""
        return np.asarray(self.design.in_plain_terms(np.eye(len(self.design.names))) != 0)

    def of_columns(self, columns: Array) -> Combinations:
        """Those that are all 0 if the model lacks these columns, which count from the intercept."""
        is_shift_free = not columns[0] and (
            self.design.degree <= 1 or not self._mixing[np.ix_(columns, ~columns)].any()
        )
        chosen = columns[[place.row for place in self.places]] & self.is_fitted
        return (self.shifted if is_shift_free else self.plain)[chosen]
