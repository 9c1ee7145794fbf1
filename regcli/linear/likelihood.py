"""A generalised model's deviance, likelihood and standard errors, once it is fitted."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regcli.compute.arrays import Array, Batch, with_ones
from regcli.core.report import Notice
from regcli.core.text import quoted
from regcli.data.dataset import Dataset
from regcli.estimation.estimator import Likelihood
from regcli.estimation.solution import Covariance
from regcli.linear.coefficients import Coefficients
from regcli.options.groups import InferenceOptions
from regcli.results.fit import ErrorKind, Metrics
from regcli.stats import inference
from regcli.stats.families import linear_predictor

_NOTABLE_DISPERSION = 1.5
_BEYOND_CHANCE = 0.01


class Deviance(NamedTuple):
    value: float
    dispersion: float
    """Pearson's; NaN for classes."""
    degrees_of_freedom: float
    likelihood: Likelihood

    def metrics(self, count: int) -> Metrics:
        own = {"deviance": self.value, "dispersion": self.dispersion, "df_residual": self.degrees_of_freedom}
        return own | inference.likelihood_metrics(*self.likelihood, count)


def deviance_of(data: Dataset, solution: Coefficients, rank: float, responses: int) -> Deviance:
    """`rank` counts the free coefficients, and `responses` the free values in a row's target."""
    family = solution.family

    def sums(rows: Batch) -> tuple[float, float]:
        eta, pearson = linear_predictor(rows, solution.values), math.nan
        if not family.classifies:
            mean = family.predict(eta)
            pearson = rows.total(np.where(rows.y == mean, 0, (rows.y - mean) ** 2 / family.variance(mean)))
        return rows.total(family.deviance(rows.y, eta)), pearson

    deviance, pearson = data.compact.reduce(sums)
    scale = np.float64(deviance / data.summary.weight if family.dispersion == "estimated" else 1)
    saturated = 0.0 if family.classifies else data.compact.reduce(lambda rows: family.saturated(rows, scale))
    freedom = data.observations * responses - rank
    likelihood = Likelihood(float(saturated - deviance / (2 * scale)), rank + family.extra_parameters)
    return Deviance(deviance, pearson / freedom if freedom > 0 else math.nan, freedom, likelihood)


def with_model_errors(
    solution: Coefficients, root: Array, deviance: Deviance, asked: InferenceOptions
) -> tuple[Coefficients, ErrorKind]:
    """The errors that the family itself implies. F Fᵀ inverts the information, for the `root` F."""
    family = solution.family
    is_widened = family.dispersion == "at least 1" and asked.se is None and deviance.dispersion > 1
    if not is_widened and family.dispersion != "estimated":
        return replace(solution, covariance=Covariance(root)), ErrorKind("classical")
    if not math.isfinite(deviance.dispersion):
        return solution, ErrorKind()
    covariance = Covariance(root * math.sqrt(deviance.dispersion), deviance.degrees_of_freedom)
    kind = f"quasi-{family.distribution}" if is_widened else "classical"
    return replace(solution, covariance=covariance), ErrorKind(kind)


def dispersion_notices(data: Dataset, solution: Coefficients, deviance: Deviance) -> list[Notice]:
    """For the default errors of a family that takes its variance as known."""
    family, design, freedom = solution.family, data.design, deviance.degrees_of_freedom
    if not deviance.dispersion > _NOTABLE_DISPERSION or family.extra_parameters:
        return []
    varies = f"{quoted(design.target.name)} vary {deviance.dispersion:.3g} times as much as"
    if family.dispersion == "at least 1":
        message = (
            f"The counts in {varies} Poisson's, so the standard errors are widened. --se classical does not."
        )
        if design.weights:
            message += f" If {quoted(design.weights.name)} counts rows, use --frequency, not --weights."
    elif inference.chi_squared_p(deviance.dispersion * freedom, freedom) < _BEYOND_CHANCE:
        message = (
            f"The shares in {varies} independent trials would, so the errors are too small. Add --se hc3."
        )
    else:
        return []
    return [Notice("overdispersed", message)]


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
