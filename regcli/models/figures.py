"""The figures that an estimator reports. One that cannot be given is NaN."""

from dataclasses import dataclass
from math import nan
from typing import Any

from regcli.core.fields import optional

Metrics = dict[str, float]
Params = dict[str, Any]
"""Values of the methods' own options, by name."""


@dataclass(frozen=True, kw_only=True)
class Coefficient:
    """One line of a table of estimates."""

    class_: str | None = optional()
    term: str
    estimate: float
    """It is NaN for a term that was dropped as dependent."""
    std_error: float = nan
    statistic: float = nan
    p_value: float = nan
    conf_low: float = nan
    conf_high: float = nan
    ratio: float | None = optional()
    ratio_low: float | None = optional()
    ratio_high: float | None = optional()
    df: float | None = optional()
    """The degrees of freedom of its t test, given only where coefficients differ in that."""

    def without_inference(self) -> Coefficient:
        end = None if self.ratio is None else nan
        return Coefficient(
            class_=self.class_,
            term=self.term,
            estimate=self.estimate,
            ratio=self.ratio,
            ratio_low=end,
            ratio_high=end,
        )


@dataclass(frozen=True, kw_only=True)
class Smooth:
    """A smooth term, with its effective degrees of freedom and its approximate test."""

    term: str
    edf: float
    df: int | None = None
    """The degrees of freedom of the test."""
    df_residual: float | None = optional()
    statistic: float = nan
    p_value: float = nan


@dataclass(frozen=True)
class ErrorKind:
    """How the standard errors were found, if there are any."""

    standard_errors: str | None = None
    clusters: int | None = optional()
    cluster: str | None = optional()
    cluster_counts: list[int] | None = optional()
    """The number of clusters in each of two ways of clustering. `clusters` is then the lesser."""
    lags: int | None = optional()
    order: str | None = optional(beside="lags")


@dataclass(frozen=True)
class Test:
    """A test of a model's assumptions. One of normality also gives the residuals' shape."""

    statistic: float
    p_value: float
    skewness: float | None = optional()
    kurtosis: float | None = optional()


@dataclass(frozen=True)
class Absorbed:
    """A fixed effect, whose levels have no lines in the table of estimates."""

    term: str
    levels: int


@dataclass(frozen=True)
class FirstStage:
    """The test of how well the instruments predict an endogenous term."""

    term: str
    f_statistic: float = nan
    p_value: float = nan


@dataclass(frozen=True)
class JointTest:
    """A test that several quantities are all 0."""

    test: str
    """The law of the statistic, which is "F" or "chi-squared"."""
    df: int
    df_residual: float | None
    statistic: float
    p_value: float
