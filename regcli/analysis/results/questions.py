"""What `anova`, `test`, `explain` and `show` find. A figure that cannot be given is NaN."""

from dataclasses import dataclass, field
from math import nan

from regcli.core.fields import inline, optional
from regcli.core.report import Notice
from regcli.fitted.result import FitResult
from regcli.models.figures import ErrorKind, JointTest


@dataclass
class Estimated:
    estimate: float
    std_error: float = nan
    statistic: float = nan
    p_value: float = nan
    conf_low: float = nan
    conf_high: float = nan


@dataclass(kw_only=True)
class TermTest:
    group: str | None = optional()
    term: str
    sum_sq: float | None = optional()
    joint: JointTest = inline()


@dataclass(kw_only=True)
class ModelTest:
    model: str
    added: list[str]
    by: str
    """The sums of squares, the deviance, the likelihood ratio or Wald's test."""
    sum_sq: float | None = optional()
    joint: JointTest = inline()


@dataclass(kw_only=True)
class AnovaResult:
    target: str
    n: int
    errors: ErrorKind = inline()
    tests: list[TermTest] | list[ModelTest]
    residual_sum_sq: float | None = optional()
    notices: list[Notice]


@dataclass(kw_only=True)
class Contrast:
    contrast: str
    """The hypothesis's left side less its right."""
    figures: Estimated = inline()


@dataclass(kw_only=True)
class TestResult:
    joint: JointTest = inline()
    contrasts: list[Contrast]
    errors: ErrorKind = inline()
    level: float
    notices: list[Notice]


@dataclass
class Importance:
    column: str
    value: float


@dataclass(kw_only=True)
class AverageEffect:
    column: str
    level: str | None
    """None for a slope."""
    reference: str | None
    class_: str | None = optional()
    figures: Estimated = inline()


@dataclass(kw_only=True)
class LevelPair:
    a: str
    b: str
    class_: str | None = optional()
    figures: Estimated = inline()


@dataclass(kw_only=True)
class ResponseCurve:
    column: str
    class_: str | None = optional()
    at: list[float] | list[str]
    prediction: list[float]
    lower: list[float] | None
    upper: list[float] | None


@dataclass(kw_only=True)
class ExplainResult:
    method: str
    target: str
    n: int | None
    """None without rows."""
    scale: str
    """What the effects are changes in."""
    weights: str | None = None
    """The trials, weights and frequencies that the averages are weighted by."""
    sampled: int | None = None
    """The rows behind the importances, if those are not all."""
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


@dataclass(kw_only=True)
class ShownModel:
    name: str
    fit: FitResult = inline()
    effects: list[AverageEffect] | None = optional()
