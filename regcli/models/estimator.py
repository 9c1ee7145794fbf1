"""What a method implements."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from regcli.core import limits
from regcli.core.errors import DataError
from regcli.core.options.registry import Trait, degree_of_terms, method_of, takes_wide_tables
from regcli.core.options.request import objection
from regcli.core.options.spec import OPTIONS, TUNABLE, Spec, public_name
from regcli.core.report import Notice
from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.design.training.training import Training
from regcli.models.figures import Absorbed, Coefficient, ErrorKind, FirstStage, Metrics, Params, Smooth, Test
from regcli.models.inference import NOTICE_CODES, Evidence, Inference, choose, infer
from regcli.models.solution import Solution
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.metrics import AUC_ROWS, Errors
from regcli.numerics.solvers.iteration import Run

Path = Callable[[Batch], Array]
"""From rows to their predictions at each point of a grid, as (points, rows) or (points, classes, rows)."""


@dataclass
class Estimates:
    """A solution, with what is reported about it."""

    solution: Solution
    solver: str
    metrics: Metrics = field(default_factory=dict)
    coefficients: list[Coefficient] = field(default_factory=list)
    params: Params = field(default_factory=dict)
    """Beyond the options."""
    kept: Array | None = None
    """Which columns of the matrix were not dropped as dependent."""
    errors: ErrorKind = field(default_factory=ErrorKind)
    confusion: Array | None = None
    run: Run | None = None
    optimum: float = math.nan
    smooths: list[Smooth] | None = None
    notices: list[Notice] = field(default_factory=list)
    design: Design | None = None
    """That of the solution, if the fit changed it."""
    left_out: int = 0
    """Observations that the fit could not use."""
    absorbed: list[Absorbed] | None = None
    first_stage: list[FirstStage] | None = None
    overidentification: Test | None = None

    def inferred(self, solution: Solution, inference: Inference) -> Estimates:
        """With a solution that has the covariance of this inference."""
        notices = [*self.notices, *inference.notices]
        return replace(self, solution=solution, errors=inference.kind, notices=notices)

    def without_inference(self) -> Estimates:
        """Prediction intervals then come from held-out errors."""
        return replace(
            self,
            solution=self.solution.without_inference(),
            coefficients=[coefficient.without_inference() for coefficient in self.coefficients],
            smooths=self.smooths and [Smooth(term=smooth.term, edf=smooth.edf) for smooth in self.smooths],
            metrics=self.metrics | {name: math.nan for name in self.metrics if name.startswith("f_")},
            errors=ErrorKind(),
            first_stage=self.first_stage and [FirstStage(stage.term) for stage in self.first_stage],
            overidentification=None,
            notices=[notice for notice in self.notices if notice.code not in NOTICE_CODES],
        )


class GroupEstimates(NamedTuple):
    design: Design
    observations: int
    estimates: Estimates


class Likelihood(NamedTuple):
    """What an information criterion is made of."""

    log_value: float
    parameters: float


class Estimator(ABC):
    """A method with its options, bound to some rows."""

    solution_type: type[Solution]
    default_degree = 1
    budget_shares = 1.0
    """How many times the usual cost a leaderboard allows it."""
    tuning_rows = math.inf
    """The most held-out rows of a fold that tuning predicts."""
    grid_step, steps_at_once = 3.0, 4
    """How a grid is continued past its edge: by this factor, so many times."""

    def __init__(self, data: Dataset, spec: Spec) -> None:
        self.data, self.spec = data, spec
        self.method, self.parameters = method_of(spec), spec.parameters

    def on(self, data: Dataset) -> Estimator:
        return estimator_for(data, self.spec)

    def using(self, **options: Any) -> Estimator:
        """With other options, which must leave the terms as they are."""
        return estimator_for(self.data, self.spec.changed(**options))

    @classmethod
    def tunable(cls, spec: Spec) -> list[str]:
        """The options that are left to cross-validation."""
        return [name for name in TUNABLE if spec.value(name) is None and objection(spec, name) is None]

    @classmethod
    def params(cls, spec: Spec) -> Params:
        """The options that define the model."""
        names = (
            name for name, option in OPTIONS.items() if option.reported and objection(spec, name) is None
        )
        values = {name: spec.value(name) for name in names}
        if "degree" in values:
            values["degree"] = spec.parameters.degree or cls.default_degree
        return {public_name(name): value for name, value in values.items() if value is not None}

    @classmethod
    def adapted(cls, design: Design) -> Design:
        """The usual design, with any change that the method needs."""
        return design

    @classmethod
    def for_design(cls, design: Design) -> type[Estimator]:
        """The class that fits these terms, where that is another."""
        return cls

    @classmethod
    def works_from_summary(cls, spec: Spec) -> bool:
        return False

    @abstractmethod
    def seconds(self) -> float:
        """Roughly what one fit costs, with its tuning, so that a leaderboard can skip it."""

    def cheaper_forms(self) -> list[Estimator]:
        """Approximations of it, best first, for a leaderboard that cannot afford it."""
        return []

    def prepared(self) -> Estimator:
        """With any terms that the method chooses for itself. It comes before tuning."""
        return self

    @abstractmethod
    def solve(self) -> Solution:
        """Just enough to predict, as cross-validation needs."""

    def fit(self) -> Estimates:
        """The final fit, with all that its report shows."""
        return self.scored(Estimates(self.solve(), "exact"))

    def fit_groups(self, name: str, levels: Sequence[str]) -> dict[str, GroupEstimates]:
        """The final fits of those groups of the rows that are cheaper to fit together than one by one."""
        return {}

    def grid(self) -> list[Params]:
        """Values to try for the tunable options, simplest model first."""
        return []

    def beyond(self, name: str, edge: float, direction: int) -> list[Any]:
        """Values of an option that lie above (direction 1) or below (-1) its grid's edge."""
        powers = range(direction, direction * (self.steps_at_once + 1), direction)
        return [float(f"{edge * self.grid_step**power:.3g}") for power in powers]

    def tuning_folds(self, count: int) -> int:
        """How many of the folds tuning can afford."""
        return count

    def path(self, grid: Sequence[Params]) -> Path:
        """Override this to share work between the grid's points."""
        solutions = [self.using(**point).solve() for point in grid]
        return lambda rows: np.array([solution.predict(rows) for solution in solutions])

    def left_out_path(self, grid: Sequence[Params]) -> Path | None:
        """Predicts each of the rows as a fit to the others would, if a closed form can."""
        return None

    def slopes_along(self, grid: Sequence[Params]) -> Array:
        """For a method with a penalty, each column's coefficient at each point, as (columns, points)."""
        raise NotImplementedError

    def likelihood(self, largest: Estimator) -> Likelihood | None:
        """Without any penalty, for comparing sets of terms; `largest` has them all. None if there is none."""
        return None

    def score_tests(self, largest: Estimator, own: Array) -> Array | None:
        """For each column of `largest`, about what it would add to this model, whose columns are `own`."""
        return None

    def infer(self, evidence: Evidence) -> Inference:
        return infer(evidence, choose(evidence, self.spec.inference))

    def scored(self, estimates: Estimates) -> Estimates:
        errors = self.training_errors(estimates.solution)
        return replace(estimates, metrics=errors.metrics() | estimates.metrics, confusion=errors.confusion)

    def training_errors(self, solution: Solution) -> Errors:
        keep_scores = self.data.count * max(self.data.classes - 1, 1) <= AUC_ROWS
        quantile = self.spec.validation.judged_quantile
        data = solution.batches_of(self.data)
        return data.reduce(lambda rows: Errors.of(solution.predict(rows), rows, keep_scores, quantile))


def estimator_for(data: Dataset, spec: Spec) -> Estimator:
    estimator: Estimator = method_of(spec).estimator().for_design(data.design)(data, spec)
    return estimator


def on_all_rows(training: Training, spec: Spec) -> Estimator:
    """With the design that the method needs."""
    method = method_of(spec)
    design = training.design(degree_of_terms(spec), every_level=method.has(Trait.LOCAL))
    if len(design.products) > limits.TERMS and not takes_wide_tables(spec):
        raise DataError(
            f"{method.name} takes at most {limits.TERMS:,} terms. Use ridge or lasso, or fewer columns."
        )
    log_target = (design.log_target or spec.columns.log_target) and "log_target" in method.options
    if log_target != design.log_target:
        design = replace(design, log_target=log_target)
    return estimator_for(Dataset(training, training.whole, method.estimator().adapted(design)), spec)
