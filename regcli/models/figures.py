"""The figures that an estimator reports. One that cannot be given is NaN."""

from dataclasses import dataclass
from math import nan
from typing import Any

from regcli.core.fields import optional

Metrics = dict[str, float]


Params = dict[str, Any]
"""Values of the methods' own options, by name."""


@dataclass(kw_only=True)
class Coefficient:
    class_: str | None = optional()
    term: str
    estimate: float
    """NaN for a term that was dropped as dependent."""
    std_error: float = nan
    statistic: float = nan
    p_value: float = nan
    conf_low: float = nan
    conf_high: float = nan
    ratio: float | None = optional()
    ratio_low: float | None = optional()
    ratio_high: float | None = optional()
    df: float | None = optional()
    """Of its t test, where coefficients differ in that."""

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


@dataclass(kw_only=True)
class Smooth:
    term: str
    edf: float
    df: int | None = None
    """Of its approximate test."""
    df_residual: float | None = optional()
    statistic: float = nan
    p_value: float = nan


@dataclass
class ErrorKind:
    """How the standard errors were found, if there are any."""

    standard_errors: str | None = None
    clusters: int | None = optional()
    cluster: str | None = optional()
    cluster_counts: list[int] | None = optional()
    """If there are two ways; `clusters` is then the lesser."""
    lags: int | None = optional()
    order: str | None = optional(beside="lags")


@dataclass
class Test:
    statistic: float
    p_value: float
    skewness: float | None = optional()
    kurtosis: float | None = optional()


@dataclass
class Absorbed:
    term: str
    levels: int


@dataclass
class FirstStage:
    term: str
    f_statistic: float = nan
    p_value: float = nan


@dataclass
class JointTest:
    test: str
    """F, or chi-squared."""
    df: int
    df_residual: float | None
    statistic: float
    p_value: float
