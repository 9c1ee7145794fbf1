"""What the commands that compare fits find. A figure that cannot be given is NaN."""

from dataclasses import dataclass, field
from math import nan

from regcli.core.fields import inline, optional
from regcli.core.report import Notice
from regcli.fitted.result import Convergence
from regcli.models.figures import Coefficient, Metrics, Params


@dataclass(frozen=True, kw_only=True)
class FitRun:
    """The fit for one combination of the values that were listed."""

    solver: str
    params: Params
    metrics: Metrics
    test_metrics: Metrics | None = None
    coefficients: list[Coefficient] = field(default_factory=list)
    convergence: Convergence | None = None


@dataclass(frozen=True, kw_only=True)
class RunsResult:
    method: str
    target: str
    n: int
    runs: list[FitRun]
    notices: list[Notice]


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One row of a leaderboard."""

    method: str
    solver: str
    params: Params
    log_target: bool = False
    tuned: list[str]
    metrics: Metrics = inline()
    std_error: float
    close: bool = False
    """Whether chance could explain why the winner beat it."""
    command: str | None = optional()

    @property
    def name(self) -> str:
        """What the leaderboard calls it, as in "ridge", "ols by sgd" or "gam of log"."""
        name = self.method if self.solver == "auto" else f"{self.method} by {self.solver}"
        return f"{name} of log" if self.log_target else name


@dataclass(frozen=True, kw_only=True)
class SkippedCandidate:
    method: str
    params: Params | None = optional()
    reason: str
    seconds: int | None = optional()
    """The estimate of its cost, if it was skipped as too costly."""


@dataclass(frozen=True, kw_only=True)
class CvResult:
    split: str
    k: int
    metric: str
    rule: str
    target: str
    n: int
    n_dropped: int
    results: list[Candidate]
    best: Candidate
    skipped: list[SkippedCandidate]
    notices: list[Notice]


def unknown_errors() -> Metrics:
    """Return the errors that every degree lists, so that scripts can count on their names."""
    return {"train_mse": nan, "test_mse": nan}


@dataclass(frozen=True, kw_only=True)
class Degree:
    """One row of a sweep."""

    degree: int
    terms: int
    errors: Metrics = inline(default_factory=unknown_errors)
    params: Params | None = optional()
    std_error: float | None = optional()
    verdict: str = "undetermined"
    command: str | None = optional()


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    method: str
    target: str
    n: int
    split: str | None
    metric: str
    results: list[Degree]
    best: Degree
    notices: list[Notice]


@dataclass(frozen=True, kw_only=True)
class SearchStep:
    size: int
    added: list[str]
    removed: list[str]
    features: list[str]
    score: float
    std_error: float
    filter_score: float | None = optional()


@dataclass(frozen=True, kw_only=True)
class SelectResult:
    strategy: str
    criterion: str
    metric: str
    method: str
    target: str
    n: int
    selected: list[str]
    """The columns that the chosen `terms` are made of."""
    terms: list[str]
    steps: list[SearchStep]
    command: str | None
    notices: list[Notice]
