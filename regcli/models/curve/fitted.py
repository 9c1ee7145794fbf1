"""A fitted curve, which predicts, gives intervals by the delta method, and is saved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from regcli.core.report import Expression
from regcli.design.curve_formula import NAMED_CURVES, substituted
from regcli.design.design import Design
from regcli.models.covariance import Covariance, Interval
from regcli.models.curve.function import Columns, CurveFunction
from regcli.models.curve.origins import spelt_axis
from regcli.models.solution import Equations, Solution
from regcli.numerics.arrays import Array, Batch


@dataclass(frozen=True, eq=False)
class FittedCurve(Solution):
    expression: Expression
    parameters: tuple[str, ...]
    values: Array
    scales: dict[str, float]
    """For each column of the design's matrix, this has its name and the factor that restores its units."""
    name: str | None = None
    """Only the built-in curves, such as "decay", have one."""
    covariance: Covariance | None = None
    sigma: float | None = None

    @cached_property
    def function(self) -> CurveFunction:
        return CurveFunction(self.expression, self.parameters)

    def columns_of(self, rows: Batch) -> Columns:
        """Give the rows' columns by name, in the units that the curve is written in."""
        columns = zip(self.scales, rows.x.T, strict=True)
        return {name: column * self.scales[name] for name, column in columns}

    def predict(self, rows: Batch) -> Array:
        return np.array(self.function.at(self.columns_of(rows), self.values))

    def gradient(self, rows: Batch) -> Array:
        """Give the derivatives of each row's prediction by the parameters, as (rows, parameters)."""
        return self.function.jacobian(self.columns_of(rows), self.values)

    @property
    def uncertainty(self) -> Covariance | None:
        return self.covariance

    def has_interval(self, kind: Interval) -> bool:
        return self.covariance is not None

    def interval(self, rows: Batch, kind: Interval, level: float, noise: Array) -> Array:
        assert self.covariance is not None
        new_row_sd = (self.sigma or 0) * noise if kind == "prediction" else None
        gradient = self.gradient(rows)
        return self.covariance.interval(self.predict(rows), lambda root: gradient @ root, level, new_row_sd)

    def equations(self, design: Design) -> Equations:
        estimates = zip(self.parameters, self.values.tolist(), strict=True)
        numbers: dict[str, Expression] = {name: ["number", value] for name, value in estimates}
        curve = substituted(self.expression, "parameter", numbers)
        output: Expression = ["exp", ["predictor", 0]] if design.log_target else ["predictor", 0]
        no_coefficients = np.zeros((len(design.names), 0))
        return Equations(
            [design.fitted_target], no_coefficients, [output], None, not design.log_target, curve
        )

    def meaning(self, design: Design) -> str:
        if self.name is None:
            columns = ", ".join(self.scales)
            return f"Its parameters are {', '.join(self.parameters)}, and it uses {columns} from the data."
        meanings = NAMED_CURVES[self.name].meanings.items()
        axis = spelt_axis(self.expression, design)
        return " ".join(f"{name}: {text.format(x=axis, y=design.fitted_target)}." for name, text in meanings)

    def without_inference(self) -> Self:
        return replace(self, covariance=None, sigma=None)
