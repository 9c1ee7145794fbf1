"""What a method implements, and what it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from regcli.compute.arrays import Array
from regcli.core.report import Json, Notice
from regcli.data.dataset import Dataset
from regcli.options.registry import method_of
from regcli.options.request import TUNABLE, objection
from regcli.options.spec import Spec
from regcli.results.serialise import pack, unpack
from regcli.solvers.iteration import Run
from regcli.stats.metrics import AUC_ROWS, Errors

Params = dict[str, Any]
Path = Callable[[Array], Array]
"""From rows of terms to a row of predictions for each point of a grid."""


@dataclass(frozen=True, eq=False)
class Solution(ABC):
    """What predicts. Its fields are arrays and JSON values, and are what a model file holds."""

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """A number for each row or, for classes, a row of probabilities for each class."""

    def error_scale(self, predictions: Array) -> Array:
        """How the size of errors varies with the prediction."""
        return np.ones_like(predictions)

    def lacking_terms(self, x: Array) -> Array:
        """For each row, the number of a dropped term that its prediction would need, or 0 if none."""
        return np.zeros(len(x), dtype=np.intp)

    def to_json(self) -> Json:
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {
            name: pack(value) if isinstance(value, np.ndarray) else value for name, value in values.items()
        }

    @classmethod
    def from_json(cls, saved: Json) -> Self:
        return cls(
            **{
                name: unpack(value) if isinstance(value, list | dict) else value
                for name, value in saved.items()
            }
        )


@dataclass
class Fit:
    """A solution, with what is reported about it."""

    solution: Solution
    solver: str
    metrics: Json = field(default_factory=dict)
    coefficients: list[Json] = field(default_factory=list)
    params: Params = field(default_factory=dict)
    """Beyond the options."""
    kept: Array | None = None
    """Which terms were not dropped as dependent."""
    errors: Json = field(default_factory=dict)
    """The report's fields that say what kind the standard errors are, if there are any."""
    confusion: Array | None = None
    run: Run | None = None
    optimum: float | None = None
    notices: list[Notice] = field(default_factory=list)


class Estimator(ABC):
    solution_type: type[Solution]
    tuning_rows = math.inf
    """The most held-out rows of a fold that tuning predicts."""
    grid_step, steps_at_once = 3.0, 4
    """How a grid is continued past its edge: by this factor, so many times."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.spec = data, data.spec

    @classmethod
    def tunable(cls, spec: Spec) -> list[str]:
        """The options that are left to cross-validation."""
        return [name for name in TUNABLE if getattr(spec, name) is None and objection(spec, name) is None]

    @classmethod
    def works_from_summary(cls, spec: Spec) -> bool:
        return False

    @abstractmethod
    def seconds(self) -> float:
        """Roughly what one fit costs, with its tuning, so that a leaderboard can skip it."""

    @abstractmethod
    def solve(self) -> Solution:
        """Just enough to predict, as cross-validation needs."""

    def explain(self) -> Fit:
        """The final fit, with all that its report shows."""
        return self.scored(Fit(self.solve(), "exact"))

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
        solutions = [type(self)(self.data.using(replace(self.spec, **point))).solve() for point in grid]
        return lambda x: np.array([solution.predict(x) for solution in solutions])

    def scored(self, fit: Fit) -> Fit:
        errors = self.training_errors(fit.solution)
        return replace(fit, metrics=errors.metrics() | fit.metrics, confusion=errors.confusion)

    def training_errors(self, solution: Solution) -> Errors:
        scores = self.data.count * max(self.data.classes - 1, 1) <= AUC_ROWS
        quantile = self.spec.judged_quantile
        return self.data.reduce(lambda batch: Errors.of(solution.predict(batch.x), batch, scores, quantile))


def estimator_for(data: Dataset) -> Estimator:
    estimator: Estimator = method_of(data.spec).estimator()(data)
    return estimator
