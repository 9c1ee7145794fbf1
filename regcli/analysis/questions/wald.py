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


@dataclass(frozen=True)
class Combinations:
    """Some linear combinations of the coefficients: their values, and their covariance."""

    values: Array
    covariance: Covariance

    def mixed(self, weights: Array) -> Combinations:
        """Each row of `weights` makes a new one."""
        return Combinations(weights @ self.values, self.covariance.of(lambda rows: weights @ rows))

    def __getitem__(self, chosen: Array) -> Combinations:
        return Combinations(self.values[chosen], self.covariance.of(lambda rows: rows[chosen]))

    @cached_property
    def errors(self) -> Array:
        return self.covariance.errors_of()

    def test(self) -> JointTest:
        """That they are all 0."""
        return self.covariance.test(self.values)

    def estimated(self, level: float) -> list[Estimated]:
        return estimated(self.values, *self.covariance.errors_and_df(), level)

    def apart_from(self, others: Combinations) -> Combinations:
        """The combinations of these that are uncorrelated with the others, which must be among them."""
        count = len(self.values) - len(others.values)
        if not len(others.values):
            return self
        if np.isnan(self.test().statistic):
            return Combinations(np.full(count, np.nan), self[np.arange(count)].covariance)
        basis, triangle = np.linalg.qr((self.covariance.root / self.errors[:, None]).T)
        taken = basis.T @ (others.covariance.root / others.errors[:, None]).T
        free = np.linalg.qr(taken, mode="complete")[0][:, len(others.values) :]
        return self.mixed(np.linalg.solve(triangle, free).T / self.errors)


def estimated(
    values: Array, errors: Array, degrees_of_freedom: Array | float, level: float
) -> list[Estimated]:
    figures = distributions.wald_figures(values, errors, degrees_of_freedom, level)
    return [Estimated(*row) for row in np.column_stack(list(figures.values())).tolist()]


@dataclass(frozen=True)
class Tested:
    """The coefficients of a model that has a covariance, in the order of its report."""

    design: Design
    solution: Coefficients
    covariance: Covariance

    @staticmethod
    def of(predictor: Predictor, result: FitResult, name: str = "This model") -> Tested:
        solution = predictor.solution
        if isinstance(solution, Coefficients) and solution.covariance and result.errors.standard_errors:
            return Tested(predictor.design, solution, solution.covariance)
        if isinstance(solution, FittedCurve) and solution.covariance:
            raise UsageError(f"{name} is a curve, which has no terms. Test its parameters with regcli test.")
        cause, way_out = why_untested(result)
        raise UsageError(f"{name} has no standard errors to test with: {cause}. {way_out}.")

    @cached_property
    def spellings(self) -> dict[str, int | None]:
        """Each coefficient's position, by the names that may be typed. A reference level's is None."""
        found: dict[str, int | None] = {}
        for position, place in enumerate(self.places):
            names = [place.term]
            if place.row and len(factors := self.design.products[place.row - 1]) <= _MOST_PERMUTED:
                names += [product_name(order) for order in permutations(factors)]
                names += [f"I({place.term})"] if len(factors) == 1 and factors[0].power > 1 else []
            found |= {":".join(filter(None, [place.label, name])): position for name in names}
        for name, levels in self.design.maker.categories.items():
            if f"{name}[{levels[-1]}]" in found:
                found.setdefault(f"{name}[{levels[0]}]", None)
        return found

    @cached_property
    def places(self) -> list[Place]:
        return self.solution.places(self.design)

    def _picked(self, plain: bool) -> Combinations:
        pick = self.solution.reporter(self.design, plain)
        return Combinations(pick(self.solution.values.T.reshape(-1, 1))[:, 0], self.covariance.of(pick))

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
        rows, outputs = np.array([(place.row, place.output) for place in self.places]).T
        found, relations = self.shifted if is_shift_free else self.plain, self.solution.undetermined
        if relations is None or not relations[columns].any():
            return found[columns[rows] & self.is_fitted]
        # Where other columns can stand in for these, only what they cannot mimic is tested.
        relations = (relations if is_shift_free else self.design.in_plain_terms(relations))[columns]
        directions, sizes, _ = np.linalg.svd(relations / or_one(np.linalg.norm(relations, axis=0)))
        weights = np.zeros((len(directions) - np.count_nonzero(sizes > DEPENDENT_LENGTH), len(columns)))
        weights[:, columns] = directions[:, len(directions) - len(weights) :].T
        used = np.unique(outputs[columns[rows]])
        return found.mixed(np.vstack([weights[:, rows] * (outputs == output) for output in used]))
