"""What `anova`, `test`, `explain` and `show` find. A figure that cannot be given is NaN."""

from dataclasses import dataclass, field
from math import nan
from typing import Any

from regcli.core.fields import inline, optional
from regcli.core.report import Notice
from regcli.fitted.result import FitResult
from regcli.models.figures import ErrorKind, JointTest


@dataclass(frozen=True)
class Estimated:
    estimate: float
    std_error: float = nan
    statistic: float = nan
    p_value: float = nan
    conf_low: float = nan
    conf_high: float = nan


@dataclass(frozen=True, kw_only=True)
class TermTest:
    group: str | None = optional()
    term: str
    sum_sq: float | None = optional()
    joint: JointTest = inline()


@dataclass(frozen=True, kw_only=True)
class ModelTest:
    model: str
    added: list[str]
    by: str
    """The test is by sums of squares, by the deviance, by the likelihood ratio or by Wald's statistic."""
    sum_sq: float | None = optional()
    joint: JointTest = inline()


@dataclass(frozen=True, kw_only=True)
class AnovaResult[Test = Any]:
    target: str
    n: int
    errors: ErrorKind = inline()
    tests: list[Test]
    """They are all of terms, or all of models."""
    residual_sum_sq: float | None = optional()
    notices: list[Notice]


@dataclass(frozen=True, kw_only=True)
class Contrast:
    contrast: str
    """It is the hypothesis's left side less its right."""
    figures: Estimated = inline()


@dataclass(frozen=True, kw_only=True)
class TestResult:
    joint: JointTest = inline()
    contrasts: list[Contrast]
    errors: ErrorKind = inline()
    level: float
    notices: list[Notice]


@dataclass(frozen=True)
class Importance:
    column: str
    value: float


@dataclass(frozen=True, kw_only=True)
class AverageEffect:
    column: str
    level: str | None
    """A slope has no level."""
    reference: str | None
    class_: str | None = optional()
    figures: Estimated = inline()


@dataclass(frozen=True, kw_only=True)
class LevelPair:
    a: str
    b: str
    class_: str | None = optional()
    figures: Estimated = inline()


@dataclass(frozen=True, kw_only=True)
class ResponseCurve:
    column: str
    class_: str | None = optional()
    at: list[float] | list[str]
    prediction: list[float]
    lower: list[float] | None
    upper: list[float] | None


@dataclass(frozen=True, kw_only=True)
class ExplainResult:
    method: str
    target: str
    n: int | None
    """It is None if no rows were given."""
    scale: str
    """The effects are changes in this quantity."""
    weights: str | None = None
    """The averages are weighted by these trials, weights and frequencies."""
    sampled: int | None = None
    """The importances rest on so many rows, if those are not all."""
    curves_sampled: int | None = None
    effects_sampled: bool = False
    """Whether the effects rest on the curves' sample too."""
    metric: str | None = None
    error: float = nan
    importance: list[Importance] = field(default_factory=list)
    effects: list[AverageEffect] = field(default_factory=list)
    curves: list[ResponseCurve] = field(default_factory=list)
    pairs: list[LevelPair] | None = optional()
    errors: ErrorKind = inline()
    level: float
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ShownModel:
    name: str
    fit: FitResult = inline()
    effects: list[AverageEffect] | None = optional()
