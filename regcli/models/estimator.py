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
"""A function that predicts rows at each point of a grid, as (points, rows) or (points, classes, rows)."""


@dataclass(frozen=True)
class Estimates:
    """A solution, with what is reported about it."""

    solution: Solution
    solver: str
    metrics: Metrics = field(default_factory=dict)
    coefficients: list[Coefficient] = field(default_factory=list)
    params: Params = field(default_factory=dict)
    """Values that define the fit, beyond those that the options gave."""
    kept: Array | None = None
    """Which columns of the matrix were not dropped as dependent."""
    errors: ErrorKind = field(default_factory=ErrorKind)
    confusion: Array | None = None
    run: Run | None = None
    """The course of an iterative solver."""
    optimum: float = math.nan
    """The least loss that such a solver could have reached."""
    smooths: list[Smooth] | None = None
    notices: list[Notice] = field(default_factory=list)
    design: Design | None = None
    """The solution's design, if the fit changed it."""
    left_out: int = 0
    """The number of observations that the fit could not use."""
    absorbed: list[Absorbed] | None = None
    first_stage: list[FirstStage] | None = None
    overidentification: Test | None = None

    def inferred(self, solution: Solution, inference: Inference) -> Estimates:
        """Take in an inference's kind of errors and notices, and a solution that has its covariance."""
        notices = [*self.notices, *inference.notices]
        return replace(self, solution=solution, errors=inference.kind, notices=notices)

    def without_inference(self) -> Estimates:
        """Remove every standard error and test. Prediction intervals then come from held-out errors."""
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
    """A method with its options, bound to some rows.

    A method must say what it costs (`seconds`) and how to `solve` it. It overrides `fit` to report more
    than its errors, and `grid` to be tuned. The rest are shortcuts and special cases.
    """

    solution_type: type[Solution]
    default_degree = 1
    budget_shares = 1.0
    """How many times the usual cost a leaderboard allows it."""
    tuning_rows = math.inf
    """The most held-out rows of a fold that tuning predicts."""
    grid_step = 3.0
    """The factor by which a grid is continued past its edge."""
    steps_at_once = 4
    """How many such steps are tried at a time."""

    def __init__(self, data: Dataset, spec: Spec) -> None:
        self.data = data
        self.spec = spec
        self.method = method_of(spec)
        self.parameters = spec.parameters

    def on(self, data: Dataset) -> Estimator:
        """Bind the same method and options to other rows."""
        return estimator_for(data, self.spec)

    def using(self, **options: Any) -> Estimator:
        """Change some options, which must leave the terms as they are."""
        return estimator_for(self.data, self.spec.changed(**options))

    @classmethod
    def tunable(cls, spec: Spec) -> list[str]:
        """List the options that are left to cross-validation."""
        return [name for name in TUNABLE if spec.value(name) is None and objection(spec, name) is None]

    @classmethod
    def params(cls, spec: Spec) -> Params:
        """Give the values of the options that define the model, by their public names."""
        values = {
            name: spec.value(name)
            for name, option in OPTIONS.items()
            if option.reported and objection(spec, name) is None
        }
        if "degree" in values:
            values["degree"] = spec.parameters.degree or cls.default_degree
        return {public_name(name): value for name, value in values.items() if value is not None}

    @classmethod
    def adapted(cls, design: Design) -> Design:
        """Make any change that the method needs to the usual design."""
        return design

    @classmethod
    def for_design(cls, design: Design) -> type[Estimator]:
        """Choose the class that fits these terms, which may be another."""
        return cls

    @classmethod
    def works_from_summary(cls, spec: Spec) -> bool:
        """Whether the rows' summary is all that a fit needs."""
        return False

    @abstractmethod
    def seconds(self) -> float:
        """Estimate what one fit costs, with its tuning, so that a leaderboard can skip it."""

    def cheaper_forms(self) -> list[Estimator]:
        """List approximations of it, best first, for a leaderboard that cannot afford it."""
        return []

    def prepared(self) -> Estimator:
        """Add any terms that the method chooses for itself. This comes before tuning."""
        return self

    @abstractmethod
    def solve(self) -> Solution:
        """Fit just enough to predict, as cross-validation needs."""

    def fit(self) -> Estimates:
        """Make the final fit, with all that its report shows."""
        return self.scored(Estimates(self.solve(), "exact"))

    def fit_groups(self, name: str, levels: Sequence[str]) -> dict[str, GroupEstimates]:
        """Make the final fits of those groups of rows that are cheaper to fit together than one by one."""
        return {}

    def grid(self) -> list[Params]:
        """List values to try for the tunable options, simplest model first."""
        return []

    def beyond(self, name: str, edge: float, direction: int) -> list[Any]:
        """List values of an option that lie above (direction 1) or below (-1) its grid's edge."""
        powers = [direction * step for step in range(1, self.steps_at_once + 1)]
        return [float(f"{edge * self.grid_step**power:.3g}") for power in powers]

    def tuning_folds(self, count: int) -> int:
        """Say how many of the folds tuning can afford."""
        return count

    def path(self, grid: Sequence[Params]) -> Path:
        """Fit every point of the grid. Override this to share work between them."""
        solutions = [self.using(**point).solve() for point in grid]
        return lambda rows: np.array([solution.predict(rows) for solution in solutions])

    def left_out_path(self, grid: Sequence[Params]) -> Path | None:
        """Predict each of the rows as a fit to the others would, if a closed form can."""
        return None

    def slopes_along(self, grid: Sequence[Params]) -> Array:
        """Compute a penalised method's coefficients at each point, as (columns, points)."""
        raise NotImplementedError

    def likelihood(self, largest: Estimator) -> Likelihood | None:
        """Compute the unpenalised likelihood, if the method has one, for comparing sets of terms.

        `largest` has all the terms that are compared.
        """
        return None

    def score_tests(self, largest: Estimator, columns: Array, /) -> Array | None:
        """Estimate what each column of `largest` would add to this model, which has `columns` of them."""
        return None

    def infer(self, evidence: Evidence) -> Inference:
        """Compute the standard errors that were asked for, or else those that the model calls for."""
        return infer(evidence, choose(evidence, self.spec.inference))

    def scored(self, estimates: Estimates) -> Estimates:
        """Add the errors on the training rows to the metrics, keeping any that are already there."""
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
    """Bind a method to all the training rows, with the design that it needs."""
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
