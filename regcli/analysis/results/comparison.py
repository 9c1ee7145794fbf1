"""What the commands that compare fits find. A figure that cannot be given is NaN."""

from dataclasses import dataclass, field
from math import nan

from regcli.core.fields import inline, optional
from regcli.core.report import Notice
from regcli.fitted.result import Convergence
from regcli.models.figures import Coefficient, Metrics, Params


@dataclass(kw_only=True)
class FitRun:
    solver: str
    params: Params
    metrics: Metrics
    test_metrics: Metrics | None = None
    coefficients: list[Coefficient] = field(default_factory=list)
    convergence: Convergence | None = None


@dataclass(kw_only=True)
class RunsResult:
    method: str
    target: str
    n: int
    runs: list[FitRun]
    notices: list[Notice]


@dataclass(kw_only=True)
class Candidate:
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


@dataclass(kw_only=True)
class SkippedCandidate:
    method: str
    params: Params | None = optional()
    reason: str
    seconds: int | None = optional()
    """What it would have cost, if that is the reason."""


@dataclass(kw_only=True)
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


@dataclass(kw_only=True)
class Degree:
    degree: int
    terms: int
    errors: Metrics = inline(default_factory=lambda: {"train_mse": nan, "test_mse": nan})
    params: Params | None = optional()
    std_error: float | None = optional()
    verdict: str = "undetermined"
    command: str | None = optional()


@dataclass(kw_only=True)
class SweepResult:
    method: str
    target: str
    n: int
    split: str | None
    metric: str
    results: list[Degree]
    best: Degree
    notices: list[Notice]


@dataclass(kw_only=True)
class SearchStep:
    size: int
    added: list[str]
    removed: list[str]
    features: list[str]
    score: float
    std_error: float
    filter_score: float | None = optional()


@dataclass(kw_only=True)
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
