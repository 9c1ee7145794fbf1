"""What `fit` and `score` find. A figure that cannot be given is NaN."""

from dataclasses import dataclass, field
from math import nan

from regcli.core.fields import inline, optional
from regcli.core.report import Notice
from regcli.models.figures import Absorbed, Coefficient, ErrorKind, FirstStage, Metrics, Params, Smooth, Test

_ALWAYS_PRESENT = (
    "sse mse rmse mae r2 adj_r2 sigma f_statistic f_p_value log_likelihood aic bic deviance dispersion "
    "accuracy log_loss auc"
)


def every_metric(known: Metrics) -> Metrics:
    """Add NaN for the usual metrics that are not known, so that scripts can count on their names."""
    return dict.fromkeys(_ALWAYS_PRESENT.split(), nan) | known


@dataclass(frozen=True, kw_only=True)
class Convergence:
    """How an iterative solver fared. An exact solver has only `converged`."""

    converged: bool
    iterations: int | None = None
    loss: list[float] | None = None
    loss_iterations: list[int] | None = None
    """The iteration of each entry of `loss`, since a long run is thinned."""
    validation_loss: list[float] | None = None
    best_iteration: int | None = None
    """Under --early-stop, it is the one with the least validation loss."""
    final_loss: float = nan
    optimum: float = nan
    """The least possible loss."""


@dataclass(frozen=True, kw_only=True)
class SolverRun:
    """One row of a comparison of solvers."""

    solver: str
    convergence: Convergence = inline()
    seconds: float = nan
    gap: float = nan
    """How far the final loss lies above the optimum."""


@dataclass(frozen=True)
class InfluentialRow:
    line: int
    cooks_distance: float
    leverage: float


@dataclass(frozen=True)
class Diagnostics:
    """What --diagnose measures, and its `findings` in words."""

    vif: dict[str, float]
    condition_number: float
    durbin_watson: float = nan
    breusch_pagan: Test | None = None
    jarque_bera: Test | None = None
    excess_zeros: Test | None = optional()
    proportional_odds: Test | None = optional()
    influential: list[InfluentialRow] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TuningCurve:
    """Which options were `tuned`, `by` which folds, and the name of the `loss` that judged them."""

    tuned: list[str]
    by: str
    loss: str
    curve: list[dict[str, float]]
    """For each point tried, the tuned options' values and the held-out loss."""


@dataclass(frozen=True)
class SkippedGroup:
    group: str
    n: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """A fit's report, with its fields in the order of the JSON.

    Under --by, it holds what is true of every group, and `groups` holds a FitResult for each.
    """

    group: str | None = optional()
    method: str
    solver: str
    target: str
    n: int
    n_dropped: int | None
    params: Params
    coefficients: list[Coefficient]
    smooths: list[Smooth] | None = optional()
    absorbed: list[Absorbed] | None = optional()
    first_stage: list[FirstStage] | None = optional()
    overidentification: Test | None = optional(beside="first_stage")
    metrics: Metrics
    test_metrics: Metrics | None = None
    convergence: Convergence | None = None
    diagnostics: Diagnostics | None = None
    features: list[str]
    classes: list[str] | None
    confusion: list[list[float]] | None = None
    objective: str
    standardized: bool
    weights: str | None = None
    errors: ErrorKind = inline()
    level: float
    tuning: TuningCurve | None = None
    notices: list[Notice] = field(default_factory=list)
    held_out_by: str | None = optional(beside="test_metrics")
    by: str | None = optional()
    groups: list[FitResult] | None = optional()
    skipped_groups: list[SkippedGroup] | None = optional()
    solvers: list[SolverRun] | None = optional()


@dataclass(frozen=True)
class GroupScore:
    group: str
    n: int
    metrics: Metrics


@dataclass(frozen=True, kw_only=True)
class ScoreResult:
    """A saved model's errors on labelled rows."""

    n: int
    n_dropped: int
    metrics: Metrics
    confusion: list[list[float]] | None
    threshold: float | None = optional()
    groups: list[GroupScore] | None = optional()
    notices: list[Notice]
