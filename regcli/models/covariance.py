"""The covariance of a model's parameters, with the tests and intervals that follow from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regcli.core.fields import optional
from regcli.models.figures import JointTest
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.distributions import chi_squared_p, critical_value, f_p
from regcli.numerics.satterthwaite import Shares
from regcli.numerics.tolerances import DEPENDENT_LENGTH

Interval = Literal["confidence", "prediction"]
Combine = Callable[[Array], Array]
"""It turns rows for the parameters into rows for some linear combinations of them."""

_LEANING = 1e-5
"""A smaller share than this is rounding."""
_FEWEST_DEGREES = 0.6
"""With fewer, one cluster holds three quarters of the information, and the others cannot check it."""


def as_they_are(parameters: Array) -> Array:
    return parameters


@dataclass(frozen=True, eq=False)
class Support:
    """Which clusters, or rows, a robust covariance rests on."""

    bread: Array
    """F, as (parameters, rank), where F Fᵀ inverts the information. It whitens a contrast."""
    ways: tuple[Shares, ...]
    """There is one for each way of clustering."""


@dataclass(frozen=True, eq=False)
class Covariance:
    root: Array
    """F, as (parameters, rank), where F Fᵀ is the covariance."""
    degrees_of_freedom: float | None = None
    """Tests are t tests with so many, or z tests for None. With a `support`, a test may have fewer."""
    blind: Array | None = None
    """Its columns, which are like the root's, are directions in which the data cannot give an error."""
    support: Support | None = optional()
    """With it, each test has degrees of freedom of its own."""

    @property
    def test_df(self) -> float:
        return self.degrees_of_freedom or math.inf

    @property
    def has_uneven_support(self) -> bool:
        """Tell whether two coefficients can differ in their degrees of freedom."""
        return self.support is not None and any(len(way.leverages) for way in self.support.ways)

    def of(self, combine: Combine) -> Covariance:
        """Give the covariance of some linear combinations of the parameters."""
        blind = None if self.blind is None else combine(self.blind)
        support = self.support and replace(self.support, bread=combine(self.support.bread))
        return Covariance(combine(self.root), self.degrees_of_freedom, blind, support)

    def blinded(self, directions: Array) -> Covariance:
        """Withhold the error of whatever leans on these columns, which are on the scale of the root's."""
        if not directions.size:
            return self
        return replace(self, blind=directions if self.blind is None else np.hstack([self.blind, directions]))

    def errors_of(self, combine: Combine = as_they_are) -> Array:
        """Give the standard errors of some combinations, or NaN for one that the data cannot give."""
        return self.errors_and_df(combine)[0]

    def errors_and_df(self, combine: Combine = as_they_are) -> tuple[Array, Array | float]:
        """Give those errors with the degrees of freedom of their t tests, which are infinite for z tests."""
        errors = np.linalg.norm(combine(self.root), axis=-1)
        if self.blind is not None:
            errors[np.linalg.norm(combine(self.blind), axis=-1) > _LEANING * errors] = np.nan
        if self.support is None or not self.has_uneven_support:
            return errors, self.test_df
        contrasts = combine(self.support.bread)
        contrasts = contrasts / or_one(np.linalg.norm(contrasts, axis=1, keepdims=True))
        by_way = [way.of_each(contrasts, self.test_df) for way in self.support.ways]
        df = np.min(by_way, axis=0).clip(max=self.test_df)
        errors[df < _FEWEST_DEGREES] = np.nan
        return errors, np.where(np.isnan(errors), np.nan, df)

    def interval(
        self, centres: Array, combine: Combine, level: float, noise: Array | float | None = None
    ) -> Array:
        """Bound the mean or, given a new row's SD about that, the row. The ends are (2, rows)."""
        errors, df = self.errors_and_df(combine)
        if noise is not None:
            total = np.hypot(errors, noise)
            if self.has_uneven_support:  # only the mean's part of the variance is so unsteady
                df = np.minimum(df * (total / errors) ** 4, self.test_df)
            errors = total
        margin = errors * critical_value(level, df)
        return np.array([centres - margin, centres + margin])

    def test(self, values: Array) -> JointTest:
        """Make Wald's test that these values are all 0. Its figures are NaN if the errors cannot tell."""
        count = len(values)
        chi_squared = self._chi_squared(values)
        if self.support is None or math.isnan(chi_squared):
            return joint_test(chi_squared, count, self.degrees_of_freedom)
        # A covariance from few clusters is itself uncertain, so the statistic is Hotelling's T².
        contrasts = np.linalg.qr(self.support.bread.T)[0].T
        df = min(self.test_df, *(way.of_all(contrasts, self.test_df) for way in self.support.ways))
        denominator = df - count + 1
        if denominator < _FEWEST_DEGREES:
            return joint_test(math.nan, count, self.degrees_of_freedom)
        return joint_test(chi_squared * denominator / df, count, denominator)

    def _chi_squared(self, values: Array) -> float:
        if not 0 < len(values) <= min(self.root.shape[1], self.test_df):
            return math.nan
        errors = self.errors_of()
        if np.isnan(errors).any():
            return math.nan
        units = or_one(errors)
        triangle = np.linalg.qr((self.root / units[:, None]).T, mode="r")
        if np.abs(triangle.diagonal()).min() < DEPENDENT_LENGTH:
            return math.nan
        whitened = np.linalg.solve(triangle.T, values / units)
        return float(whitened @ whitened)


def joint_test(chi_squared: float, count: int, degrees_of_freedom: float | None) -> JointTest:
    """Make an F test where single coefficients have t tests, and else a chi-squared test."""
    chi_squared = float(np.maximum(chi_squared, 0)) if count else math.nan
    if degrees_of_freedom is None:
        return JointTest("chi-squared", count, None, chi_squared, chi_squared_p(chi_squared, count))
    statistic = chi_squared / max(count, 1)
    return JointTest("F", count, degrees_of_freedom, statistic, f_p(statistic, count, degrees_of_freedom))
