"""A generalised model's deviance, likelihood and standard errors, once it is fitted."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Likelihood
from regcli.models.figures import Metrics
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics import distributions
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.matrix import with_ones


class Deviance(NamedTuple):
    value: float
    dispersion: float
    """Pearson's; NaN for classes."""
    degrees_of_freedom: float
    likelihood: Likelihood
    has_whole_counts: bool

    def metrics(self, count: int) -> Metrics:
        own = {"deviance": self.value, "dispersion": self.dispersion, "df_residual": self.degrees_of_freedom}
        return own | distributions.likelihood_metrics(*self.likelihood, count)


def deviance_of(data: Dataset, solution: Coefficients, rank: float, responses: int) -> Deviance:
    """`rank` counts the free coefficients, and `responses` the free values in a row's target."""
    family = solution.family

    def sums(rows: Batch) -> tuple[float, float, list[bool]]:
        eta, pearson = linear_predictor(rows, solution.values), math.nan
        if not family.classifies:
            mean = family.predict(eta)
            pearson = rows.total(np.where(rows.y == mean, 0, (rows.y - mean) ** 2 / family.variance(mean)))
        return rows.total(family.deviance(rows.y, eta)), pearson, [are_whole_counts(family, rows.y)]

    deviance, pearson, are_whole = data.compact.reduce(sums)
    scale = np.float64(deviance / data.summary.weight if family.dispersion == "estimated" else 1)
    saturated = 0.0 if family.classifies else data.compact.reduce(lambda rows: family.saturated(rows, scale))
    freedom = data.observations * responses - rank
    likelihood = Likelihood(float(saturated - deviance / (2 * scale)), rank + family.extra_parameters)
    return Deviance(
        deviance, pearson / freedom if freedom > 0 else math.nan, freedom, likelihood, all(are_whole)
    )


def family_evidence(family: Family, deviance: Deviance, mean_weight: float | None) -> dict[str, Any]:
    """The part of a fit's `Evidence` that its family decides."""
    return {
        "residual_df": deviance.degrees_of_freedom,
        "dispersion": deviance.dispersion,
        "dispersion_rule": family.dispersion,
        "quasi_name": f"quasi-{family.distribution.removeprefix('grouped ')}",
        "has_whole_counts": deviance.has_whole_counts,
        "mean_weight": mean_weight,
    }


def mean_weight_of(data: Dataset) -> float | None:
    """None without weights, and where they count a proportion's trials."""
    if data.design.weights is None or data.training.roles.target_kind == "proportion":
        return None
    return data.summary.weight / data.observations


def are_whole_counts(family: Family, y: Array) -> bool:
    """True too where the target is no count."""
    return not family.is_for_counts or bool((y == np.floor(y)).all())


def score_statistics(data: Dataset, solution: Coefficients, own: Array) -> Array:
    """Rao's statistic for adding each column of the data to a fit of the intercept and the `own` columns."""
    family, fitted = solution.family, np.append(True, own)

    def sums(rows: Batch) -> tuple[Array, Array, Array]:
        """Only each column's products with itself and with the fitted ones, so that wide tables are cheap."""
        eta, x = linear_predictor(replace(rows, x=rows.x[:, own]), solution.values), with_ones(rows.x)
        curvature = rows.weigh(family.curvature(rows.y, eta))
        mixed = np.array([(pairs[:, None] * x[:, fitted].T) @ x for pairs in curvature])
        return rows.weigh(family.score(rows.y, eta)) @ x, curvature @ x**2, mixed

    scores, squares, mixed = data.reduce(sums)
    mixed = mixed.transpose(1, 2, 0, 3).reshape(-1, *scores.shape)  # (fitted coefficients, outputs, columns)
    explained = np.tensordot(np.linalg.pinv(mixed[:, :, fitted].reshape(len(mixed), -1)), mixed, 1)
    left = squares.transpose(2, 0, 1) - np.einsum("fki,fli->ikl", mixed, explained)
    return np.asarray(np.einsum("ki,ikl,li->i", scores, np.linalg.pinv(left), scores)[1:])
