"""Wald tests of linear combinations of a model's coefficients."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from regcli.analysis.results.questions import Estimated
from regcli.core.errors import UsageError
from regcli.design.design import Design
from regcli.design.terms import product_name
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import FitResult
from regcli.fitted.untested import why_untested
from regcli.models.covariance import Covariance
from regcli.models.curve.fitted import FittedCurve
from regcli.models.figures import JointTest
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics import distributions
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.families import Place
from regcli.numerics.tolerances import DEPENDENT_LENGTH

_MOST_PERMUTED = 3
"""An interaction of up to so many factors may be typed with them in any order."""


@dataclass(frozen=True)
class Combinations:
    """Some linear combinations of the coefficients: their values, and their covariance."""

    values: Array
    covariance: Covariance

    def mixed(self, weights: Array) -> Combinations:
        """Make a new combination of these from each row of `weights`."""
        return Combinations(weights @ self.values, self.covariance.of(lambda rows: weights @ rows))

    def __getitem__(self, chosen: Array) -> Combinations:
        return Combinations(self.values[chosen], self.covariance.of(lambda rows: rows[chosen]))

    @cached_property
    def errors(self) -> Array:
        return self.covariance.errors_of()

    def test(self) -> JointTest:
        """Test that they are all 0."""
        return self.covariance.test(self.values)

    def estimated(self, level: float) -> list[Estimated]:
        errors, degrees_of_freedom = self.covariance.errors_and_df()
        return estimated(self.values, errors, degrees_of_freedom, level)

    def apart_from(self, others: Combinations) -> Combinations:
        """Find the combinations of these that are uncorrelated with the others, which must be among them."""
        if not len(others.values):
            return self
        if np.isnan(self.test().statistic):
            count = len(self.values) - len(others.values)
            return Combinations(np.full(count, np.nan), self[np.arange(count)].covariance)
        # In an orthonormal basis of the covariance's root, uncorrelated means orthogonal.
        basis, triangle = np.linalg.qr((self.covariance.root / self.errors[:, None]).T)
        others_in_basis = basis.T @ (others.covariance.root / others.errors[:, None]).T
        complement = np.linalg.qr(others_in_basis, mode="complete").Q[:, len(others.values) :]
        return self.mixed(np.linalg.solve(triangle, complement).T / self.errors)


def estimated(
    values: Array, errors: Array, degrees_of_freedom: Array | float, level: float
) -> list[Estimated]:
    """Give each value its test against 0 and its confidence interval."""
    figures = distributions.wald_figures(values, errors, degrees_of_freedom, level)
    return [Estimated(*row) for row in np.column_stack(list(figures.values())).tolist()]


@dataclass(frozen=True)
class TestableModel:
    """A model whose coefficients have a covariance. They are taken in the order of its report."""

    design: Design
    solution: Coefficients
    covariance: Covariance

    @staticmethod
    def of(predictor: Predictor, result: FitResult, name: str = "This model") -> TestableModel:
        solution = predictor.solution
        if isinstance(solution, Coefficients) and solution.covariance and result.errors.standard_errors:
            return TestableModel(predictor.design, solution, solution.covariance)
        if isinstance(solution, FittedCurve) and solution.covariance:
            raise UsageError(f"{name} is a curve, which has no terms. Test its parameters with regcli test.")
        cause, way_out = why_untested(result)
        raise UsageError(f"{name} has no standard errors to test with: {cause}. {way_out}.")

    @cached_property
    def places(self) -> list[Place]:
        return self.solution.places(self.design)

    @cached_property
    def design_columns(self) -> Array:
        """Each coefficient's column of the design's matrix, in which the intercept's is 0."""
        return np.array([place.row for place in self.places])

    @cached_property
    def outputs(self) -> Array:
        """The linear predictor that each coefficient belongs to."""
        return np.array([place.output for place in self.places])

    @cached_property
    def spellings(self) -> dict[str, int | None]:
        """Each coefficient's position, by the names that may be typed. A reference level's is None."""
        positions: dict[str, int | None] = {}
        for position, place in enumerate(self.places):
            for name in self._names_of(place):
                positions[f"{place.label}:{name}" if place.label else name] = position
        for name, levels in self.design.maker.categories.items():
            if f"{name}[{levels[-1]}]" in positions:
                positions.setdefault(f"{name}[{levels[0]}]", None)
        return positions

    def _names_of(self, place: Place) -> list[str]:
        names = [place.term]
        if not place.row:
            return names
        factors = self.design.products[place.row - 1]
        if len(factors) <= _MOST_PERMUTED:
            names += [product_name(order) for order in permutations(factors)]
        if len(factors) == 1 and factors[0].power > 1:
            names.append(f"I({place.term})")
        return names

    @cached_property
    def plain(self) -> Combinations:
        """The coefficients as they are reported, for the variables as they are."""
        return self._coefficients(plain=True)

    @cached_property
    def shifted(self) -> Combinations:
        """The coefficients as they were fitted, for the design's better conditioned columns."""
        return self._coefficients(plain=False)

    def _coefficients(self, plain: bool) -> Combinations:
        to_reported = self.solution.reporter(self.design, plain)
        values = to_reported(self.solution.values.T.reshape(-1, 1))[:, 0]
        return Combinations(values, self.covariance.of(to_reported))

    @cached_property
    def is_fitted(self) -> Array:
        """Whether each coefficient was fitted, rather than dropped as dependent."""
        return np.asarray(self.shifted.errors != 0)

    @cached_property
    def _depends_on_shifted(self) -> Array:
        """Whether each plain coefficient depends on each shifted one, as (plain, shifted)."""
        return np.asarray(self.design.in_plain_terms(np.eye(len(self.design.names))) != 0)

    def of_columns(self, is_tested: Array) -> Combinations:
        """Return the combinations that are all 0 if the model lacks some of the design's columns.

        `is_tested` marks those columns, and starts with the intercept's.
        """
        is_shift_free = self._is_shift_free(is_tested)
        coefficients = self.shifted if is_shift_free else self.plain
        is_tested_coefficient = is_tested[self.design_columns]
        relations = self.solution.undetermined
        if relations is None or not relations[is_tested].any():
            return coefficients[is_tested_coefficient & self.is_fitted]

        # Where other columns can stand in for these, only what they cannot mimic is tested.
        if not is_shift_free:
            relations = self.design.in_plain_terms(relations)
        relations = relations[is_tested]
        directions, singular_values, _ = np.linalg.svd(relations / or_one(np.linalg.norm(relations, axis=0)))
        rank = np.count_nonzero(singular_values > DEPENDENT_LENGTH)
        constraints = np.zeros((len(directions) - rank, len(is_tested)))
        constraints[:, is_tested] = directions[:, rank:].T
        outputs = np.unique(self.outputs[is_tested_coefficient])
        return coefficients.mixed(self.for_each_output(constraints, outputs))

    def _is_shift_free(self, is_tested: Array) -> bool:
        """Whether dropping these columns means the same for the shifted coefficients as for the plain."""
        if is_tested[0]:
            return False
        return self.design.degree <= 1 or not self._depends_on_shifted[np.ix_(is_tested, ~is_tested)].any()

    def for_each_output(self, constraints: Array, outputs: Array) -> Array:
        """Repeat constraints on the design's columns for each of these linear predictors.

        The shape goes from (constraints, columns) to (outputs × constraints, coefficients).
        """
        by_coefficient = constraints[:, self.design_columns]
        return np.vstack([np.where(self.outputs == output, by_coefficient, 0.0) for output in outputs])
