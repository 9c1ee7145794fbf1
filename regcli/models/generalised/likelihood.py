"""What a fitted generalised model's likelihood says: its deviance, its dispersion, and Rao's score tests."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Likelihood
from regcli.models.figures import Metrics
from regcli.models.inference import Evidence
from regcli.models.linear.coefficients import Coefficients
from regcli.models.sandwich.scores import Scores
from regcli.numerics import distributions
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.matrix import with_ones


@dataclass(frozen=True)
class Deviance:
    """A fit's deviance, with the figures that come from the same passes."""

    value: float
    dispersion: float
    """Pearson's statistic over the residual degrees of freedom. It is NaN for classes."""
    residual_df: float
    likelihood: Likelihood
    has_whole_counts: bool

    def metrics(self, observations: int) -> Metrics:
        figures = {"deviance": self.value, "dispersion": self.dispersion, "df_residual": self.residual_df}
        return figures | distributions.likelihood_metrics(*self.likelihood, observations)


def deviance_of(data: Dataset, solution: Coefficients, rank: float, responses: int) -> Deviance:
    """Sum the deviance and Pearson's statistic over the rows.

    `rank` counts the free coefficients, and `responses` the free values in a row's target.
    """
    family = solution.family

    def sums(rows: Batch) -> tuple[float, float, list[bool]]:
        eta = linear_predictor(rows, solution.values)
        deviance = rows.total(family.deviance(rows.y, eta))
        return deviance, _pearson_statistic(family, rows, eta), [are_whole_counts(family, rows.y)]

    deviance, pearson, are_whole = data.compact.reduce(sums)
    # numpy's float lets a perfect fit divide by 0.
    scale = np.float64(deviance / data.summary.weight if family.dispersion == "estimated" else 1)
    saturated = 0.0 if family.classifies else data.compact.reduce(lambda rows: family.saturated(rows, scale))
    residual_df = data.observations * responses - rank
    return Deviance(
        value=deviance,
        dispersion=pearson / residual_df if residual_df > 0 else math.nan,
        residual_df=residual_df,
        likelihood=Likelihood(float(saturated - deviance / (2 * scale)), rank + family.extra_parameters),
        has_whole_counts=all(are_whole),
    )


def _pearson_statistic(family: Family, rows: Batch, eta: Array) -> float:
    if family.classifies:
        return math.nan
    mean = family.predict(eta)
    return rows.total(np.where(rows.y == mean, 0, (rows.y - mean) ** 2 / family.variance(mean)))


def family_evidence(
    solution: Coefficients, design: Design, scores: Scores, deviance: Deviance, mean_weight: float | None
) -> Evidence:
    """Gather what the inference step needs to know about a fit of the solution's family."""
    family = solution.family
    return solution.evidence(
        design,
        scores=scores,
        residual_df=deviance.residual_df,
        dispersion=deviance.dispersion,
        dispersion_rule=family.dispersion,
        quasi_name=f"quasi-{family.distribution.removeprefix('grouped ')}",
        has_whole_counts=deviance.has_whole_counts,
        mean_weight=mean_weight,
    )


def mean_weight_of(data: Dataset) -> float | None:
    """Return the mean weight, or None if there are no weights or they count a proportion's trials."""
    if data.design.weights is None or data.training.roles.target_kind == "proportion":
        return None
    return data.summary.weight / data.observations


def are_whole_counts(family: Family, y: Array) -> bool:
    """Tell whether every count is whole, which is true of a family that has no counts."""
    return not family.is_for_counts or bool((y == np.floor(y)).all())


def score_statistics(data: Dataset, solution: Coefficients, is_included: Array) -> Array:
    """Compute Rao's statistic for adding each column to a fit of the intercept and the included columns.

    It is Uᵀ V⁻¹ U, where U is the column's score for each output, and V the information about the column that
    the fitted coefficients leave unexplained.
    """
    family = solution.family
    is_fitted = np.append(True, is_included)

    def sums(rows: Batch) -> tuple[Array, Array, Array]:
        """Form only each column's products with itself and the fitted ones, so that wide tables are cheap."""
        eta = linear_predictor(replace(rows, x=rows.x[:, is_included]), solution.values)
        x = with_ones(rows.x)
        curvature = rows.weigh(family.curvature(rows.y, eta))
        scores = rows.weigh(family.score(rows.y, eta)) @ x
        with_fitted = np.array([(of_output[:, None] * x[:, is_fitted].T) @ x for of_output in curvature])
        return scores, curvature @ x**2, with_fitted

    scores, with_itself, with_fitted = data.reduce(sums)
    # This makes it (fitted coefficients, outputs, columns).
    with_fitted = with_fitted.transpose(1, 2, 0, 3).reshape(-1, *scores.shape)
    among_fitted = with_fitted[:, :, is_fitted].reshape(len(with_fitted), -1)
    projections = np.tensordot(np.linalg.pinv(among_fitted), with_fitted, 1)
    unexplained = with_itself.transpose(2, 0, 1) - np.einsum("fki,fli->ikl", with_fitted, projections)
    statistics = np.einsum("ki,ikl,li->i", scores, np.linalg.pinv(unexplained), scores)
    return np.asarray(statistics[1:])
